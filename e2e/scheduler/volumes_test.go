package scheduler

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
)

const (
	// diskDriver and ebsDriver have attach limits, and lvmDriver publishes its capacity.
	diskDriver = "disk.example.com"
	ebsDriver  = "ebs.csi.aws.com"
	lvmDriver  = "lvm.example.com"
	ebsPlugin  = "kubernetes.io/aws-ebs"
)

func (g *generator) addDrivers() {
	g.add(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: lvmDriver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}})
	for _, node := range g.nodes {
		if g.percent(8) {
			continue
		}
		csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
		if g.percent(70) {
			csiNode.Annotations = map[string]string{corev1.MigratedPluginsAnnotationKey: "kubernetes.io/gce-pd," + ebsPlugin}
		}
		for _, name := range []string{diskDriver, ebsDriver} {
			driver := storagev1.CSINodeDriver{Name: name, NodeID: node.Name}
			if g.percent(90) {
				driver.Allocatable = &storagev1.VolumeNodeResources{Count: new(pick[int32](g, 0, 1, 2, 2, 3, 3, 4))}
			}
			csiNode.Spec.Drivers = append(csiNode.Spec.Drivers, driver)
		}
		g.add(csiNode)
		g.addAttachments(node.Name)
	}
}

// addAttachments attaches a volume that no pod uses, and one that some pod may.
func (g *generator) addAttachments(node string) {
	attach := func(name string) {
		g.add(&storagev1.VolumeAttachment{ObjectMeta: g.meta("", "attachment"), Spec: storagev1.VolumeAttachmentSpec{
			Attacher: diskDriver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name},
		}})
	}
	if g.percent(20) {
		attach(g.volume(diskDriver).Name)
	}
	if len(g.claims) > 0 && g.percent(40) {
		attach(pick(g, g.claims...).Spec.VolumeName)
	}
}

// volume adds a free volume of a CSI driver or of ebsPlugin.
func (g *generator) volume(driver string) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{ObjectMeta: g.meta("", "volume"), Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable}}
	pv.Spec.AccessModes, pv.Spec.VolumeMode = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, new(corev1.PersistentVolumeFilesystem)
	pv.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: *gibibytes(10)}
	if driver == ebsPlugin {
		pv.Spec.AWSElasticBlockStore = &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-" + pv.Name}
	} else {
		pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: pv.Name}
	}
	g.add(pv)
	return pv
}

func (g *generator) mount(pod *corev1.Pod, source corev1.VolumeSource) string {
	name := g.meta("", "data").Name
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	return name
}

func (g *generator) mountClaim(pod *corev1.Pod, name string) {
	g.mount(pod, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

// claim adds an unbound claim and mounts it, by name or as an ephemeral volume.
func (g *generator) claim(pod *corev1.Pod, ephemeral bool) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: g.meta(pod.Namespace, "claim"), Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}}
	claim.Spec.AccessModes, claim.Spec.VolumeMode = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, new(corev1.PersistentVolumeFilesystem)
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *gibibytes(10)}
	if ephemeral {
		template := &corev1.PersistentVolumeClaimTemplate{Spec: *claim.Spec.DeepCopy()}
		claim.Name = pod.Name + "-" + g.mount(pod, corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}})
		claim.OwnerReferences = ownedBy(pod)
	} else {
		g.mountClaim(pod, claim.Name)
	}
	g.add(claim)
	return claim
}

func ownedBy(pod *corev1.Pod) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
}

func reserve(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

func markBound(claim *corev1.PersistentVolumeClaim, name string) {
	claim.Spec.VolumeName, claim.Status.Phase = name, corev1.ClaimBound
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnBindCompleted, "yes")
}

func (g *generator) boundClaim(pod *corev1.Pod, driver string) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	claim, pv := g.claim(pod, g.percent(12)), g.volume(driver)
	reserve(pv, claim)
	pv.Status.Phase = corev1.VolumeBound
	markBound(claim, pv.Name)
	return claim, pv
}

func (g *generator) limitedDriver() string {
	return pick(g, diskDriver, diskDriver, diskDriver, diskDriver, ebsDriver, ebsPlugin)
}

func (g *generator) inlineDisk(pod *corev1.Pod) {
	readOnly, id := g.percent(50), pick(g, "a", "a", "b")
	g.mount(pod, pick(g,
		corev1.VolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-" + id, ReadOnly: readOnly}},
		corev1.VolumeSource{GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{PDName: id, ReadOnly: readOnly}},
		corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{TargetPortal: "192.0.2.9", IQN: "iqn.2020-01.com.example:" + id, ReadOnly: readOnly}},
		corev1.VolumeSource{RBD: &corev1.RBDVolumeSource{CephMonitors: some(g, 2, "192.0.2.7", "192.0.2.8"), RBDPool: "rbd", RBDImage: id, ReadOnly: readOnly}},
	))
}

func (g *generator) residentVolume(pod *corev1.Pod) {
	if g.percent(35) {
		g.inlineDisk(pod)
		return
	}
	claim, _ := g.boundClaim(pod, g.limitedDriver())
	if g.percent(40) {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	}
	g.claims = append(g.claims, claim)
}

// contestedVolume mounts what another pod may have.
func (g *generator) contestedVolume(pod *corev1.Pod) {
	var held []corev1.VolumeSource
	for _, p := range g.rivals() {
		for _, v := range p.Spec.Volumes {
			if v.Ephemeral == nil && (v.PersistentVolumeClaim == nil || p.Namespace == pod.Namespace) {
				held = append(held, v.VolumeSource)
			}
		}
	}
	if len(held) > 0 {
		g.mount(pod, pick(g, held...))
	}
	if len(held) == 0 || g.percent(20) {
		g.inlineDisk(pod)
	}
}

func (g *generator) manyVolumes(pod *corev1.Pod) {
	driver := g.limitedDriver()
	for range 1 + g.IntN(3) {
		if claim, _ := g.boundClaim(pod, driver); g.percent(10) && claim.OwnerReferences == nil {
			g.mountClaim(pod, claim.Name) // It counts once.
		}
	}
}

func (g *generator) volumeAffinity() *corev1.VolumeNodeAffinity {
	host := func() corev1.NodeSelectorRequirement {
		return in(corev1.LabelHostname, pick(g, g.nodes...).Labels[corev1.LabelHostname])
	}
	required := selecting(pick(g, host(), in(corev1.LabelTopologyZone, pick(g, zones...)), g.nodeRequirement()))
	if g.percent(20) {
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, selecting(pick(g, host(), g.nodeRequirement())).NodeSelectorTerms...)
	}
	return &corev1.VolumeNodeAffinity{Required: required}
}

// placedVolumes mounts bound volumes that only some nodes can reach.
func (g *generator) placedVolumes(pod *corev1.Pod) {
	for range pick(g, 1, 1, 2) {
		_, pv := g.boundClaim(pod, pick(g, lvmDriver, lvmDriver, lvmDriver, ebsPlugin))
		if g.percent(45) {
			pv.Spec.NodeAffinity = g.volumeAffinity()
		}
		if pv.Spec.NodeAffinity == nil || g.percent(20) {
			pv.Labels = map[string]string{
				pick(g, corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone): strings.Join(some(g, pick(g, 1, 1, 2), zones...), "__"),
			}
			if g.percent(30) {
				pv.Labels[pick(g, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion)] = pick(g, "r1", "r2")
			}
		}
	}
}

func (g *generator) class(provisioner string, mode storagev1.VolumeBindingMode) *storagev1.StorageClass {
	class := &storagev1.StorageClass{ObjectMeta: g.meta("", "class"), Provisioner: provisioner, VolumeBindingMode: &mode}
	g.add(class)
	return class
}

// waitingVolumes mounts claims of a class of the pod's own that waits for it, with free volumes that nearly suit.
func (g *generator) waitingVolumes(pod *corev1.Pod) {
	class := g.class(pick(g, volume.NotSupportedProvisioner, volume.NotSupportedProvisioner, lvmDriver, lvmDriver, g.limitedDriver()), storagev1.VolumeBindingWaitForFirstConsumer)
	for range pick(g, 0, 0, 1, 2) {
		class.AllowedTopologies = append(class.AllowedTopologies, corev1.TopologySelectorTerm{MatchLabelExpressions: some(g, 2,
			corev1.TopologySelectorLabelRequirement{Key: corev1.LabelTopologyZone, Values: some(g, 2, zones...)},
			corev1.TopologySelectorLabelRequirement{Key: "disk", Values: []string{"ssd"}},
		)})
	}
	if class.Provisioner == lvmDriver {
		g.capacities(class.Name)
	}
	var claim *corev1.PersistentVolumeClaim
	for _, size := range some(g, 2, int64(9), 10, 11) {
		claim = g.claim(pod, g.percent(12))
		claim.Spec.StorageClassName, claim.Spec.Resources.Requests[corev1.ResourceStorage] = &class.Name, *gibibytes(size)
		if g.percent(10) {
			claim.Annotations = map[string]string{volume.AnnSelectedNode: pick(g, g.nodes...).Name}
		} else if g.percent(10) {
			claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"speed": "fast"}}
		}
	}
	for i := range g.IntN(5) {
		if pv := g.offer(class.Name); i == 0 && g.percent(15) {
			reserve(pv, claim)
		}
	}
}

func (g *generator) capacities(class string) {
	for range g.IntN(4) {
		capacity := &storagev1.CSIStorageCapacity{ObjectMeta: g.meta("mail", "capacity"), StorageClassName: class, Capacity: gibibytes(g.near(10))}
		capacity.NodeTopology = pick(g, nil, &metav1.LabelSelector{},
			&metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelTopologyZone: pick(g, zones...)}},
			&metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelHostname: pick(g, g.nodes...).Name}})
		if g.percent(30) {
			capacity.MaximumVolumeSize = gibibytes(g.near(10))
		}
		g.add(capacity)
	}
}

// offer adds a free volume. No two are the same size, since the scheduler breaks a tie by chance.
func (g *generator) offer(class string) *corev1.PersistentVolume {
	pv := g.volume(lvmDriver)
	pv.Spec.StorageClassName, pv.Labels = class, map[string]string{"speed": pick(g, "fast", "slow")}
	size := g.near(10) << 30
	for _, other := range g.made {
		if other, ok := other.(*corev1.PersistentVolume); ok && other != pv && other.Spec.StorageClassName == class && other.Spec.Capacity.Storage().Value() >= size &&
			other.Spec.Capacity.Storage().Value() < size+1<<20 {
			size = other.Spec.Capacity.Storage().Value() + 1
		}
	}
	set(&pv.Spec.Capacity, corev1.ResourceStorage, size)
	if g.percent(80) {
		pv.Spec.NodeAffinity = g.volumeAffinity()
	}
	switch g.IntN(20) {
	case 0:
		pv.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}
	case 1:
		pv.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
	case 2:
		pv.Status.Phase = corev1.VolumeReleased
	case 3:
		pv.DeletionTimestamp = &longAgo
	case 4:
		pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "mail", Name: "another"}
	}
	return pv
}

// unusableClaim mounts a claim for which no node is tried.
func (g *generator) unusableClaim(pod *corev1.Pod) {
	switch g.IntN(8) {
	case 0:
		g.mountClaim(pod, "absent")
	case 1:
		claim, _ := g.boundClaim(pod, lvmDriver)
		claim.DeletionTimestamp = &longAgo
	case 2:
		claim := g.claim(pod, false)
		markBound(claim, "absent")
		claim.Status.Phase = pick(g, corev1.ClaimLost, corev1.ClaimBound)
	case 3:
		g.claim(pod, false).Spec.StorageClassName = pick(g, nil, new("absent"))
	case 4:
		g.claim(pod, false).Spec.StorageClassName = &g.class(lvmDriver, storagev1.VolumeBindingImmediate).Name
	case 5:
		claim := g.claim(pod, false)
		claim.Spec.StorageClassName = &g.class(lvmDriver, storagev1.VolumeBindingWaitForFirstConsumer).Name
		claim.Spec.VolumeName = g.volume(lvmDriver).Name
	case 6:
		g.claim(pod, true).OwnerReferences[0].UID = "an-older-pod"
	case 7:
		g.claim(pod, true).Name += "-misnamed"
	}
}
