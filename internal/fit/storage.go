package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"example.com/why-pending/internal/admit"
	"example.com/why-pending/internal/snapshot"
)

// storage is the state of a pod's volumes. It is nil for a pod with none that a filter looks at.
type storage struct {
	// disks are the inline volumes that two pods on a node may not share.
	disks []*corev1.Volume
	// exclusive has the ReadWriteOncePod claims. By is nil unless a bound pod holds one.
	exclusive []VolumeInUse
	bound     []*boundClaim
	// waiting has the claims that wait for a consumer, the smallest first.
	waiting []*waitingClaim
	// attaching has the volumes whose driver has a limit on some node.
	attaching []attachment
	// made has the claims that do not exist and that a controller would make.
	made []*corev1.PersistentVolumeClaim
}

func (c *Check) prepareStorage() {
	for i := range c.pod.Spec.Volumes {
		v := &c.pod.Spec.Volumes[i]
		if v.EmptyDir != nil || v.HostPath != nil {
			continue
		}
		if c.storage == nil {
			c.storage = &storage{}
		}
		if claimName(c.pod, v) == "" {
			if v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.ISCSI != nil || v.RBD != nil {
				c.storage.disks = append(c.storage.disks, v)
			}
			c.attach(inlineAttachment(v, c.pod.Namespace))
		} else if claim := c.findClaim(v); claim != nil {
			c.prepareClaim(v, claim)
		}
	}
	if c.storage != nil {
		c.stumbleOnMissingHost()
		slices.SortStableFunc(c.storage.waiting, func(a, b *waitingClaim) int {
			return a.claim.Spec.Resources.Requests.Storage().Cmp(*b.claim.Spec.Resources.Requests.Storage())
		})
	}
}

// claimName returns the claim behind a volume, or "".
func claimName(p *snapshot.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return p.Name + "-" + v.Name
	}
	return ""
}

func claimRef(namespace, name string) snapshot.Ref {
	return snapshot.Ref{Kind: snapshot.KindVolumeClaim, Namespace: namespace, Name: name}
}

// findClaim returns nil if the claim cannot be used or was not read, and records which.
func (c *Check) findClaim(v *corev1.Volume) *corev1.PersistentVolumeClaim {
	ref := claimRef(c.pod.Namespace, claimName(c.pod, v))
	claim := c.s.VolumeClaims.Get(ref.Namespace, ref.Name)
	foreign := claim != nil && v.Ephemeral != nil && !c.owns(claim)
	switch {
	case (claim == nil || foreign) && v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil && !c.exists():
		return c.makeClaim(ref, &v.Ephemeral.VolumeClaimTemplate.Spec, c.ownership())
	case claim == nil && !c.absent(VolumeBinding, ref):
	case claim == nil:
		if template := c.statefulTemplate(ref.Name); template != nil {
			return c.makeClaim(ref, &template.Spec, nil)
		}
		c.refuse(ClaimMissing, ref, "")
	case claim.Status.Phase == corev1.ClaimLost:
		c.refuse(ClaimLost, ref, claim.Spec.VolumeName)
	case claim.DeletionTimestamp != nil:
		c.refuse(ClaimDeleting, ref, "")
	case foreign:
		c.refuse(ClaimMissing, ref, "")
	default:
		return claim
	}
	return nil
}

// owns reports whether the pod controls an object. A manifest may give neither a UID.
func (c *Check) owns(obj metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(obj)
	return owner != nil && owner.Name == c.pod.Name && (owner.UID == c.pod.UID || owner.UID == "" || c.pod.UID == "")
}

func (c *Check) ownership() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: string(snapshot.KindPod), Name: c.pod.Name, UID: c.pod.UID, Controller: new(true)}}
}

// statefulTemplate returns the template from which a StatefulSet would make a claim before it made this pod.
func (c *Check) statefulTemplate(name string) *corev1.PersistentVolumeClaim {
	owner := c.pod.Owner
	if owner == nil || owner.Kind != snapshot.KindStatefulSet || c.exists() {
		return nil
	}
	if set := c.s.StatefulSets.Get(c.pod.Namespace, owner.Name); set != nil && set.Stateful != nil {
		for i := range set.Stateful.Claims {
			if template := &set.Stateful.Claims[i]; admit.ClaimName(template, c.pod.Name) == name {
				return template
			}
		}
	}
	return nil
}

// makeClaim returns nil if the claim would be bound at once, to a volume of which nothing can be known yet.
func (c *Check) makeClaim(ref snapshot.Ref, spec *corev1.PersistentVolumeClaimSpec, owners []metav1.OwnerReference) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{Spec: *spec, Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}}
	claim.Namespace, claim.Name, claim.OwnerReferences = ref.Namespace, ref.Name, owners
	if spec.StorageClassName == nil {
		if class := DefaultClass(c.s); class != nil {
			claim.Spec.StorageClassName = &class.Name
		} else if !c.knowsAll(VolumeBinding, snapshot.KindStorageClass) {
			return nil
		}
	}
	c.storage.made = append(c.storage.made, claim)
	class := c.s.StorageClasses.Get("", volume.GetPersistentVolumeClaimClass(claim))
	if class != nil && waits(class) {
		return claim
	}
	if class != nil && provisions(class) || c.offersFor(claim).any() {
		return nil
	}
	return claim
}

// DefaultClass returns the StorageClass that a new claim gets if it names none, or nil. Of several defaults the newest wins.
func DefaultClass(s *snapshot.Snapshot) *storagev1.StorageClass {
	var newest *storagev1.StorageClass
	for _, class := range s.StorageClasses.All() {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" &&
			(newest == nil || class.CreationTimestamp.After(newest.CreationTimestamp.Time)) {
			newest = class
		}
	}
	return newest
}

func waits(class *storagev1.StorageClass) bool {
	return class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

func provisions(class *storagev1.StorageClass) bool {
	return class.Provisioner != "" && class.Provisioner != volume.NotSupportedProvisioner
}

// isBound follows the scheduler, which goes by an annotation. The phase implies it, and serves where a file left it out.
func isBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && (metav1.HasAnnotation(claim.ObjectMeta, volume.AnnBindCompleted) || claim.Status.Phase == corev1.ClaimBound)
}

func (c *Check) prepareClaim(v *corev1.Volume, claim *corev1.PersistentVolumeClaim) {
	ref := claimRef(claim.Namespace, claim.Name)
	if v.Ephemeral == nil && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
		c.prepareExclusive(v, claim)
	}
	c.attach(claimAttachment(c.s, claim))
	if isBound(claim) {
		if pv := c.s.Volumes.Get("", claim.Spec.VolumeName); pv != nil {
			b := &boundClaim{claim: claim, reach: newReach(c.s, pv)}
			if v.Ephemeral == nil { // VolumeZone overlooks ephemeral volumes.
				b.zones = zoneLabels(pv)
			}
			if triesOnlyNamedHosts(c.s) {
				b.hosts = namedHosts(affinityOf(pv))
			}
			c.storage.bound = append(c.storage.bound, b)
		} else if c.absent(VolumeBinding, snapshot.Ref{Kind: snapshot.KindVolume, Name: claim.Spec.VolumeName}) {
			c.refuse(ClaimLost, ref, claim.Spec.VolumeName)
		}
		return
	}
	name := volume.GetPersistentVolumeClaimClass(claim)
	class := c.s.StorageClasses.Get("", name)
	switch {
	case claim.Spec.VolumeName == "" && class != nil && waits(class):
		c.storage.waiting = append(c.storage.waiting, c.newWaitingClaim(claim, class))
	case claim.Spec.VolumeName != "" || name == "" || class != nil || c.absent(VolumeBinding, snapshot.Ref{Kind: snapshot.KindStorageClass, Name: name}):
		c.refuse(ClaimUnbound, ref, "")
	}
}

func (c *Check) checkStorage(t *trial) bool {
	return c.storage == nil || c.checkDisks(t) && c.checkExclusive(t) && c.checkLimits(t) &&
		c.checkBound(t) && c.checkWaiting(t, nil) && c.checkZones(t)
}
