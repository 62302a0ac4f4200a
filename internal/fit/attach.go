package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
	"k8s.io/klog/v2"

	"example.com/why-pending/internal/snapshot"
)

var translator = csitranslation.New()

// An attachment is a volume as a driver's limit counts it. One with no driver does not count.
type attachment struct{ driver, handle string }

func volumeAttachment(pv *corev1.PersistentVolume) attachment {
	if pv.Spec.CSI == nil {
		if pv = translated(pv); pv == nil {
			return attachment{}
		}
	}
	return attachment{pv.Spec.CSI.Driver, pv.Spec.CSI.VolumeHandle}
}

// translated returns the CSI form of an in-tree volume, or nil if it has none.
func translated(pv *corev1.PersistentVolume) *corev1.PersistentVolume {
	if !translator.IsPVMigratable(pv) {
		return nil
	}
	csi, err := translator.TranslateInTreePVToCSI(klog.Logger{}, pv)
	if err != nil || csi.Spec.CSI == nil {
		return nil
	}
	return csi
}

func inlineAttachment(v *corev1.Volume, namespace string) attachment {
	if !translator.IsInlineMigratable(v) {
		return attachment{}
	}
	pv, err := translator.TranslateInTreeInlineVolumeToCSI(klog.Logger{}, v, namespace)
	if err != nil {
		return attachment{}
	}
	return volumeAttachment(pv)
}

// driverOf returns the CSI driver that serves a class.
func driverOf(class *storagev1.StorageClass) string {
	if driver, err := translator.GetCSINameFromInTreeName(class.Provisioner); err == nil {
		return driver
	}
	return class.Provisioner
}

// claimAttachment counts a claim that has no volume yet as one volume of its class's driver.
func claimAttachment(s *snapshot.Snapshot, claim *corev1.PersistentVolumeClaim) attachment {
	if pv := s.Volumes.Get("", claim.Spec.VolumeName); pv != nil {
		return volumeAttachment(pv)
	}
	if class := s.StorageClasses.Get("", volume.GetPersistentVolumeClaimClass(claim)); class != nil {
		return attachment{driverOf(class), "claim " + claim.Namespace + "/" + claim.Name}
	}
	return attachment{}
}

func driverOn(s *snapshot.Snapshot, t *trial, driver string) *storagev1.CSINodeDriver {
	if csiNode := s.CSINodes.Get("", t.node.Name); csiNode != nil && !t.imagined() {
		for i := range csiNode.Spec.Drivers {
			if d := &csiNode.Spec.Drivers[i]; d.Name == driver {
				return d
			}
		}
	}
	return nil
}

func limitOf(d *storagev1.CSINodeDriver) (int, bool) {
	if d == nil || d.Allocatable == nil || d.Allocatable.Count == nil {
		return 0, false
	}
	return int(*d.Allocatable.Count), true
}

// isLimited reports whether some node has, or had, a limit for the driver.
func isLimited(s *snapshot.Snapshot, driver string) bool {
	limits := func(csiNode *storagev1.CSINode) bool {
		return slices.ContainsFunc(csiNode.Spec.Drivers, func(d storagev1.CSINodeDriver) bool {
			_, ok := limitOf(&d)
			return ok && d.Name == driver
		})
	}
	type key struct{ driver string }
	return snapshot.Memo(s, key{driver}, func(built *snapshot.Snapshot) bool { return slices.ContainsFunc(built.CSINodes.All(), limits) }) ||
		s.CSINodes.EditedAny(limits)
}

// attach notes one of the pod's own volumes.
func (c *Check) attach(a attachment) {
	if a.driver == "" || a.driver == volume.NotSupportedProvisioner || slices.Contains(c.storage.attaching, a) {
		return
	}
	c.knowsAll(NodeVolumeLimits, snapshot.KindCSINode)
	if !isLimited(c.s, a.driver) {
		return
	}
	c.knowsAll(NodeVolumeLimits, snapshot.KindVolumeClaim)
	c.knowsAll(NodeVolumeLimits, snapshot.KindVolume)
	if since(c.s, 32) {
		c.knowsAll(NodeVolumeLimits, snapshot.KindVolumeAttachment)
	}
	c.storage.attaching = append(c.storage.attaching, a)
	slices.SortStableFunc(c.storage.attaching, func(a, b attachment) int { return cmp.Compare(a.driver, b.driver) })
}

// inUse returns the volumes of the node's other pods.
func (c *Check) inUse(t *trial) map[attachment]bool {
	used := map[attachment]bool{}
	for _, p := range c.neighbours(t) {
		for i := range p.Spec.Volumes {
			v := &p.Spec.Volumes[i]
			if name := claimName(p, v); name == "" {
				used[inlineAttachment(v, p.Namespace)] = true
			} else if claim := c.s.VolumeClaims.Get(p.Namespace, name); claim != nil {
				used[claimAttachment(c.s, claim)] = true
			}
		}
	}
	return used
}

// leftovers returns the volumes that VolumeAttachments tie to a node, which count from 1.32 even if no pod there uses them.
// Those of pods that a fork has removed would be detached, and are left out.
func (c *Check) leftovers(t *trial) []attachment {
	if !since(c.s, 32) || c.s.VolumeAttachments.Len() == 0 {
		return nil
	}
	type key struct{}
	byNode := snapshot.Memo(c.s, key{}, func(built *snapshot.Snapshot) map[string][]*storagev1.VolumeAttachment {
		byNode := map[string][]*storagev1.VolumeAttachment{}
		for _, va := range built.VolumeAttachments.All() {
			if va.Spec.Source.PersistentVolumeName != nil {
				byNode[va.Spec.NodeName] = append(byNode[va.Spec.NodeName], va)
			}
		}
		return byNode
	})
	var left []attachment
	for _, va := range byNode[t.node.Name] {
		pv := c.s.Volumes.Get("", *va.Spec.Source.PersistentVolumeName)
		if pv != nil && pv.Spec.CSI != nil && c.s.VolumeAttachments.Get("", va.Name) != nil && !c.wasInUse(pv, t.node.Name) {
			left = append(left, attachment{va.Spec.Attacher, pv.Spec.CSI.VolumeHandle})
		}
	}
	return left
}

// wasInUse reports whether the volume was used on the node by a pod that has left it.
func (c *Check) wasInUse(pv *corev1.PersistentVolume, node string) bool {
	ref := pv.Spec.ClaimRef
	return ref != nil && slices.ContainsFunc(usersOf(c.s, ref.Namespace, ref.Name), func(p *snapshot.Pod) bool {
		return p.NodeName == node && (p == c.own || c.s.Pod(p.Namespace, p.Name) != p)
	})
}

func (c *Check) checkLimits(t *trial) bool {
	for i, first := range c.storage.attaching {
		limit, limited := limitOf(driverOn(c.s, t, first.driver))
		if !limited || i > 0 && c.storage.attaching[i-1].driver == first.driver {
			continue
		}
		f := c.against(t, first.driver, limit)
		if !f.exceeded() && len(t.guests) > 0 && !t.settled {
			// A volume that the pod shares with a nominated one is new if that one does not come.
			f = c.against(&trial{node: t.node}, first.driver, limit)
		}
		if f.exceeded() && !fail(t, f) {
			return false
		}
	}
	return true
}

// against counts a driver's volumes on the node, and those that the pod would add.
func (c *Check) against(t *trial, driver string, limit int) VolumeLimit {
	f, used := VolumeLimit{Driver: driver, Limit: limit}, c.inUse(t)
	for _, a := range c.storage.attaching {
		if a.driver == driver && !used[a] {
			f.Need++
		}
	}
	// The scheduler counts a leftover beside the pod's own need of the same volume.
	for _, a := range c.leftovers(t) {
		used[a] = true
	}
	for a := range used {
		if a.driver == driver {
			f.Attached++
		}
	}
	return f
}

func (f VolumeLimit) exceeded() bool { return f.Need > 0 && f.Attached+f.Need > f.Limit }
