package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"

	"example.com/why-pending/internal/snapshot"
)

// A waitingClaim is an unbound claim of a WaitForFirstConsumer class.
type waitingClaim struct {
	claim *corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	// selected is the node that the scheduler has already chosen, if any.
	selected string
	offers   offers
	topology *placement
	// roomy selects the nodes with enough storage. It matters only if the driver publishes its capacity.
	roomy   []labels.Selector
	tracked bool
	// unsure is set if volumes that were not read might serve.
	unsure bool
}

// offers are the free volumes that suit a claim on some node.
type offers struct {
	// all is sorted by size. The other fields index it.
	all      []*reach
	byHost   map[string][]int
	anywhere []int
}

func (c *Check) newWaitingClaim(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *waitingClaim {
	w := &waitingClaim{claim: claim, class: class, selected: claim.Annotations[volume.AnnSelectedNode], topology: allowedTopologies(class)}
	if provisions(class) {
		c.prepareCapacity(w)
	}
	if w.selected == "" {
		w.offers = c.offersFor(claim)
		// Where provisioning cannot fail, it makes no difference which volumes are free.
		w.unsure = (!provisions(class) || w.topology != nil || w.tracked) && !c.knowsAll(VolumeBinding, snapshot.KindVolume)
	}
	return w
}

func allowedTopologies(class *storagev1.StorageClass) *placement {
	if len(class.AllowedTopologies) == 0 {
		return nil
	}
	selector := &corev1.NodeSelector{}
	for _, allowed := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, r := range allowed.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, in(r.Key, r.Values...))
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	return newPlacement(nil, selector)
}

func (c *Check) prepareCapacity(w *waitingClaim) {
	size, sized := w.claim.Spec.Resources.Requests[corev1.ResourceStorage]
	driver := c.s.CSIDrivers.Get("", w.class.Provisioner)
	if driver == nil {
		c.absent(VolumeBinding, snapshot.Ref{Kind: snapshot.KindCSIDriver, Name: w.class.Provisioner})
		return
	}
	w.tracked = sized && driver.Spec.StorageCapacity != nil && *driver.Spec.StorageCapacity && c.knowsAll(VolumeBinding, snapshot.KindStorageCapacity)
	if !w.tracked {
		return
	}
	for _, capacity := range c.s.StorageCapacities.All() {
		if largest := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity); capacity.StorageClassName == w.class.Name && largest != nil && largest.Value() >= size.Value() {
			w.roomy = append(w.roomy, snapshot.Selector(capacity.NodeTopology))
		}
	}
}

func (c *Check) offersFor(claim *corev1.PersistentVolumeClaim) offers {
	o := offers{byHost: map[string][]int{}}
	class := volume.GetPersistentVolumeClaimClass(claim)
	for _, pv := range c.s.Volumes.All() {
		if pv.Spec.ClaimRef != nil && !volume.IsVolumeBoundToClaim(pv, claim) || volume.GetPersistentVolumeClass(pv) != class {
			continue
		}
		unplaced := *pv
		unplaced.Spec.NodeAffinity = nil
		// An error is a selector that does not parse, which nothing matches.
		if match, _ := volume.FindMatchingVolume(claim, []*corev1.PersistentVolume{&unplaced}, &corev1.Node{}, nil, true, true); match == nil {
			continue
		}
		if pv.Spec.ClaimRef != nil {
			// A volume reserved for the claim is the only one that it may have.
			o.all = []*reach{newReach(c.s, pv)}
			break
		}
		o.all = append(o.all, newReach(c.s, pv))
	}
	slices.SortStableFunc(o.all, func(a, b *reach) int { return a.volume.Spec.Capacity.Storage().Cmp(*b.volume.Spec.Capacity.Storage()) })
	for i, r := range o.all {
		if host, ok := onlyHost(r.volume); ok {
			o.byHost[host] = append(o.byHost[host], i)
		} else {
			o.anywhere = append(o.anywhere, i)
		}
	}
	return o
}

// onlyHost returns the hostname to which a local volume is tied.
func onlyHost(pv *corev1.PersistentVolume) (string, bool) {
	if required := affinityOf(pv); required != nil && len(required.NodeSelectorTerms) == 1 {
		for _, r := range required.NodeSelectorTerms[0].MatchExpressions {
			if r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
				return r.Values[0], true
			}
		}
	}
	return "", false
}

// smallest returns the smallest volume that the node can reach and that is not taken, or nil.
func (o *offers) smallest(node *snapshot.Node, taken []*corev1.PersistentVolume) *corev1.PersistentVolume {
	best := len(o.all)
	for _, list := range [...][]int{o.byHost[node.Labels[corev1.LabelHostname]], o.anywhere} {
		for _, i := range list {
			if i < best && !slices.Contains(taken, o.all[i].volume) && o.all[i].affinity.matches(node) {
				best = i
			}
		}
	}
	if best == len(o.all) {
		return nil
	}
	return o.all[best].volume
}

// checkWaiting calls serve, if given, for each claim that gets a volume: a free one, or nil for a new one.
// As in the scheduler, claims that have a node already come first, and the rest choose from the smallest up.
func (c *Check) checkWaiting(t *trial, serve func(*waitingClaim, *corev1.PersistentVolume)) bool {
	var unserved []*waitingClaim
	var taken []*corev1.PersistentVolume
	for _, w := range c.storage.waiting {
		if w.selected == t.node.Name && w.selected != "" {
			unserved = append(unserved, w)
		} else if w.selected != "" && !fail(t, NoVolume{Claim: w.claim, Why: SelectedElsewhere}) {
			return false
		}
	}
	for _, w := range c.storage.waiting {
		if w.selected != "" {
			continue
		}
		if pv := w.offers.smallest(t.node, taken); pv == nil {
			unserved = append(unserved, w)
		} else if taken = append(taken, pv); serve != nil {
			serve(w, pv)
		}
	}
	for _, w := range unserved {
		if f, failed := w.provision(t); failed && !w.unsure && !fail(t, f) {
			return false
		} else if !failed && serve != nil {
			serve(w, nil)
		}
	}
	return true
}

func (w *waitingClaim) provision(t *trial) (f NoVolume, failed bool) {
	f.Claim = w.claim
	switch {
	case !provisions(w.class):
		f.Why = NoneMatches
	case !w.topology.matches(t.node):
		f.Why, f.Unmet = OutsideTopology, w.topology.unmet(t.node)
	case w.tracked && !slices.ContainsFunc(w.roomy, func(s labels.Selector) bool { return s.Matches(labels.Set(t.node.Labels)) }):
		f.Why = NoCapacity
	default:
		return f, false
	}
	return f, true
}

func (c *Check) assumeVolumes(node *snapshot.Node) {
	if c.storage == nil {
		return
	}
	for _, claim := range c.storage.made {
		if slices.ContainsFunc(c.storage.waiting, func(w *waitingClaim) bool { return w.claim == claim }) {
			c.s.Put(claim)
		}
	}
	t := &trial{node: node}
	c.checkWaiting(t, func(w *waitingClaim, pv *corev1.PersistentVolume) {
		if pv == nil {
			pv = c.provisioned(w, t)
		}
		claim, bound := w.claim.DeepCopy(), pv.DeepCopy()
		bound.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
		bound.Status.Phase = corev1.VolumeBound
		claim.Spec.VolumeName, claim.Status.Phase = bound.Name, corev1.ClaimBound
		c.s.Put(bound)
		c.s.Put(claim)
	})
}

// provisioned returns the volume that a driver would make for a node. It is tied to the node's values of the driver's
// topology keys; where those are unknown, to its zone, unless it is to be shared between nodes.
func (c *Check) provisioned(w *waitingClaim, t *trial) *corev1.PersistentVolume {
	name, driver := "new-volume-"+w.claim.Namespace+"-"+w.claim.Name, driverOf(w.class)
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		StorageClassName: w.class.Name, AccessModes: w.claim.Spec.AccessModes, Capacity: w.claim.Spec.Resources.Requests,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}},
	}}
	var keys []string
	if d := driverOn(c.s, t, driver); d != nil {
		keys = d.TopologyKeys
	} else if !slices.Contains(w.claim.Spec.AccessModes, corev1.ReadWriteMany) {
		keys = []string{corev1.LabelTopologyZone}
	}
	var term corev1.NodeSelectorTerm
	for _, key := range keys {
		if value, ok := t.node.Labels[key]; ok {
			term.MatchExpressions = append(term.MatchExpressions, in(key, value))
		}
	}
	if len(term.MatchExpressions) > 0 {
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: oneTerm(term)}
	}
	return pv
}
