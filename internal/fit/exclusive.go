package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/why-pending/internal/snapshot"
)

func usesClaim(p *snapshot.Pod, namespace, name string) bool {
	return p.Namespace == namespace && slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == name
	})
}

// usersOf returns the built pods that hold a node and name a claim.
func usersOf(s *snapshot.Snapshot, namespace, name string) []*snapshot.Pod {
	type key struct{ namespace string }
	return snapshot.Memo(s, key{namespace}, func(built *snapshot.Snapshot) map[string][]*snapshot.Pod {
		users := map[string][]*snapshot.Pod{}
		for p := range built.PodsIn(namespace) {
			for i := range p.Spec.Volumes {
				if source := p.Spec.Volumes[i].PersistentVolumeClaim; source != nil && holdsNode(p) {
					users[source.ClaimName] = append(users[source.ClaimName], p)
				}
			}
		}
		return users
	})[name]
}

func (c *Check) prepareExclusive(v *corev1.Volume, claim *corev1.PersistentVolumeClaim) {
	use := VolumeInUse{Claim: claim.Name, Volume: v.Name}
	for _, pods := range [...][]*snapshot.Pod{usersOf(c.s, claim.Namespace, claim.Name), c.s.PodsPut()} {
		for _, p := range pods {
			if p != c.own && holdsNode(p) && usesClaim(p, claim.Namespace, claim.Name) && c.s.Pod(p.Namespace, p.Name) == p && earlier(p, use.By) {
				use.By = p
			}
		}
	}
	// A pod that runs with the claim is its only user.
	if built := c.s.Built().Pod(c.pod.Namespace, c.pod.Name); use.By == nil && (built == nil || !holdsNode(built)) {
		c.knowsPods(VolumeRestrictions, snapshot.PodQuery{Namespace: claim.Namespace, Selector: labels.Everything()})
	}
	c.storage.exclusive = append(c.storage.exclusive, use)
}

func (c *Check) checkExclusive(t *trial) bool {
	// The scheduler skips this filter, and so overlooks nominated pods, unless there is an inline disk or a bound user.
	heedsGuests := t.fresh || len(c.storage.disks) > 0
	for _, use := range c.storage.exclusive {
		for _, p := range t.guests {
			if heedsGuests && use.By == nil && usesClaim(p, c.pod.Namespace, use.Claim) {
				use.By = p
			}
		}
		if use.By != nil && !fail(t, use) {
			return false
		}
	}
	return true
}

func (c *Check) checkDisks(t *trial) bool {
	for _, disk := range c.storage.disks {
		for _, p := range c.neighbours(t) {
			if slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return disksClash(&disk.VolumeSource, &v.VolumeSource) }) {
				if !fail(t, VolumeInUse{Volume: disk.Name, By: p}) {
					return false
				}
				break
			}
		}
	}
	return true
}

// disksClash reports whether two inline volumes are one disk that cannot be shared. All but EBS can be if both only read.
func disksClash(a, b *corev1.VolumeSource) bool {
	if x, y := a.AWSElasticBlockStore, b.AWSElasticBlockStore; x != nil && y != nil {
		return x.VolumeID == y.VolumeID
	}
	if x, y := a.GCEPersistentDisk, b.GCEPersistentDisk; x != nil && y != nil {
		return x.PDName == y.PDName && (!x.ReadOnly || !y.ReadOnly)
	}
	if x, y := a.ISCSI, b.ISCSI; x != nil && y != nil {
		return x.IQN == y.IQN && (!x.ReadOnly || !y.ReadOnly)
	}
	x, y := a.RBD, b.RBD
	return x != nil && y != nil && x.RBDPool == y.RBDPool && x.RBDImage == y.RBDImage && (!x.ReadOnly || !y.ReadOnly) &&
		slices.ContainsFunc(x.CephMonitors, func(monitor string) bool { return slices.Contains(y.CephMonitors, monitor) })
}
