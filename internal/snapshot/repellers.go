package snapshot

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// A repellerIndex has the workloads whose templates have required anti-affinity, and their places in that list under
// a label that a term needs. The zero label has those with a term that needs no particular one.
type repellerIndex struct {
	workloads []*Workload
	byLabel   map[label][]int
}

func indexRepellers(built *Snapshot) repellerIndex {
	index := repellerIndex{byLabel: map[label][]int{}}
	for _, kind := range [...]Kind{KindDeployment, KindStatefulSet, KindDaemonSet, KindReplicaSet, KindJob} {
		for _, w := range built.Workloads(kind).All() {
			if len(w.Template.Spec.Repels) > 0 && max(w.Replicas, w.Current) > 0 {
				index.add(w)
			}
		}
	}
	return index
}

func (index *repellerIndex) add(w *Workload) {
	for _, term := range w.Template.Spec.Repels {
		// The rarest label so far keeps the lists short where many terms share a common one.
		var under label
		for i, l := range neededLabels(term.Pods) {
			if i == 0 || len(index.byLabel[l]) < len(index.byLabel[under]) {
				under = l
			}
		}
		index.byLabel[under] = append(index.byLabel[under], len(index.workloads))
	}
	index.workloads = append(index.workloads, w)
}

// Repellers returns the built workloads that have or want pods, and whose templates have required anti-affinity
// against a pod of that namespace and those labels.
func (s *Snapshot) Repellers(namespace string, set labels.Set) []*Workload {
	type key struct{}
	index := Memo(s, key{}, indexRepellers)
	places := slices.Clone(index.byLabel[label{}])
	for k, v := range set {
		places = append(places, index.byLabel[label{k, v}]...)
	}
	slices.Sort(places)
	var found []*Workload
	for _, i := range slices.Compact(places) {
		w := index.workloads[i]
		if slices.ContainsFunc(w.Template.Spec.Repels, func(t Term) bool { return s.Selects(&t, w.Namespace, namespace, set) }) {
			found = append(found, w)
		}
	}
	return found
}
