package fit

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"

	"example.com/why-pending/internal/snapshot"
)

// A market indexes the built volumes of one class, each list from the smallest up.
type market struct {
	// byHost has the free volumes that are tied to one hostname, and anywhere the other free ones.
	byHost   map[string][]*corev1.PersistentVolume
	anywhere []*corev1.PersistentVolume
	// reserved has the rest, by their claim.
	reserved map[snapshot.Ref][]*corev1.PersistentVolume
}

func bySize(a, b *corev1.PersistentVolume) int {
	return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
}

func marketOf(s *snapshot.Snapshot, class string) *market {
	type key struct{ class string }
	return snapshot.Memo(s, key{class}, func(built *snapshot.Snapshot) *market {
		m := &market{byHost: map[string][]*corev1.PersistentVolume{}, reserved: map[snapshot.Ref][]*corev1.PersistentVolume{}}
		all := slices.DeleteFunc(slices.Clone(built.Volumes.All()), func(pv *corev1.PersistentVolume) bool { return volume.GetPersistentVolumeClass(pv) != class })
		slices.SortFunc(all, bySize)
		for _, pv := range all {
			if ref := pv.Spec.ClaimRef; ref != nil {
				claim := claimRef(ref.Namespace, ref.Name)
				m.reserved[claim] = append(m.reserved[claim], pv)
			} else if host, ok := onlyHost(pv); ok {
				m.byHost[host] = append(m.byHost[host], pv)
			} else {
				m.anywhere = append(m.anywhere, pv)
			}
		}
		return m
	})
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

// offers are the volumes that a claim may be bound to.
type offers struct {
	s     *snapshot.Snapshot
	claim *corev1.PersistentVolumeClaim
	// byHost is the market's, so not all of it suits the claim. All of others does, from the smallest up.
	byHost map[string][]*corev1.PersistentVolume
	others func() []*reach
}

func (c *Check) offersFor(claim *corev1.PersistentVolumeClaim) *offers {
	o := &offers{s: c.s, claim: claim}
	m := marketOf(c.s, volume.GetPersistentVolumeClaimClass(claim))
	reserved := slices.Clip(m.reserved[claimRef(claim.Namespace, claim.Name)])
	var put []*corev1.PersistentVolume
	for _, pv := range c.s.Volumes.Edits() {
		switch {
		case pv == nil:
		case pv.Spec.ClaimRef == nil:
			put = append(put, pv)
		case volume.IsVolumeBoundToClaim(pv, claim):
			reserved = append(reserved, pv)
		}
	}
	if own := o.suiting(reserved); len(own) > 0 {
		// A volume reserved for the claim is the only one that it may have.
		o.others = func() []*reach { return own[:1] }
		return o
	}
	o.byHost, o.others = m.byHost, sync.OnceValue(func() []*reach { return o.suiting(slices.Concat(m.anywhere, put)) })
	return o
}

func (o *offers) suiting(volumes []*corev1.PersistentVolume) []*reach {
	var suiting []*reach
	for _, pv := range volumes {
		if o.suits(pv) {
			suiting = append(suiting, newReach(o.s, pv))
		}
	}
	slices.SortFunc(suiting, func(a, b *reach) int { return bySize(a.volume, b.volume) })
	return suiting
}

// suits reports whether the volume is still there, and would do for the claim on a node that can reach it.
func (o *offers) suits(pv *corev1.PersistentVolume) bool {
	if o.s.Volumes.Get("", pv.Name) != pv || volume.GetPersistentVolumeClass(pv) != volume.GetPersistentVolumeClaimClass(o.claim) {
		return false
	}
	unplaced := *pv
	unplaced.Spec.NodeAffinity = nil
	// An error is a selector that does not parse, which nothing matches.
	match, _ := volume.FindMatchingVolume(o.claim, []*corev1.PersistentVolume{&unplaced}, anyNode, nil, true, true)
	return match != nil
}

var anyNode = &corev1.Node{}

// any reports whether some volume would do on some node.
func (o *offers) any() bool {
	for _, volumes := range o.byHost {
		if slices.ContainsFunc(volumes, o.suits) {
			return true
		}
	}
	return len(o.others()) > 0
}

// smallest returns the smallest volume that the node can reach and that is not taken, or nil.
func (o *offers) smallest(node *snapshot.Node, taken []*corev1.PersistentVolume) *corev1.PersistentVolume {
	var best *corev1.PersistentVolume
	for _, pv := range o.byHost[node.Labels[corev1.LabelHostname]] {
		if !slices.Contains(taken, pv) && o.suits(pv) && newReach(o.s, pv).affinity.matches(node) {
			best = pv
			break
		}
	}
	for _, r := range o.others() {
		if best != nil && bySize(best, r.volume) < 0 {
			break
		}
		if !slices.Contains(taken, r.volume) && r.affinity.matches(node) {
			return r.volume
		}
	}
	return best
}

// capacities index the CSIStorageCapacities of one class by a label that each needs of a node, if it needs any.
type capacities struct {
	byLabel map[string]map[string][]capacity
	others  []capacity
}

type capacity struct {
	nodes   labels.Selector
	largest int64
}

func capacitiesOf(s *snapshot.Snapshot, class string) *capacities {
	index := func(s *snapshot.Snapshot) *capacities {
		cs := &capacities{byLabel: map[string]map[string][]capacity{}}
		for _, published := range s.StorageCapacities.All() {
			if largest := cmp.Or(published.MaximumVolumeSize, published.Capacity); published.StorageClassName == class && largest != nil {
				cs.add(capacity{snapshot.Selector(published.NodeTopology), largest.Value()})
			}
		}
		return cs
	}
	if s.StorageCapacities.Edited() {
		return index(s)
	}
	type key struct{ class string }
	return snapshot.Memo(s, key{class}, index)
}

// add files a capacity under the label that the fewest others share so far.
func (cs *capacities) add(c capacity) {
	var key, value string
	requirements, _ := c.nodes.Requirements()
	for _, r := range requirements {
		if exact, ok := c.nodes.RequiresExactMatch(r.Key()); ok && (key == "" || len(cs.byLabel[r.Key()][exact]) < len(cs.byLabel[key][value])) {
			key, value = r.Key(), exact
		}
	}
	if key == "" {
		cs.others = append(cs.others, c)
		return
	}
	if cs.byLabel[key] == nil {
		cs.byLabel[key] = map[string][]capacity{}
	}
	cs.byLabel[key][value] = append(cs.byLabel[key][value], c)
}

// hold reports whether a volume of that size can be made for the node.
func (cs *capacities) hold(size int64, node *snapshot.Node) bool {
	holds := func(c capacity) bool { return c.largest >= size && c.nodes.Matches(labels.Set(node.Labels)) }
	for key, byValue := range cs.byLabel {
		if slices.ContainsFunc(byValue[node.Labels[key]], holds) {
			return true
		}
	}
	return slices.ContainsFunc(cs.others, holds)
}
