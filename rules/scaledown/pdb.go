package scaledown

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/drain"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// checkPDBs reports each budget, or set of overlapping budgets, that refusing returns for one of the pods.
func (q *inquiry) checkPDBs(pods []*snapshot.Pod, refusing func(*snapshot.Pod) []*drain.Budget) {
	type refusal struct {
		budgets []*drain.Budget
		pods    []*snapshot.Pod
	}
	var refusals []refusal
	for _, p := range pods {
		if !q.s.KnowsIn(snapshot.KindBudget, p.Namespace) {
			q.lack(rankPDB, blind, q.unread(snapshot.KindBudget))
		}
		budgets := refusing(p)
		if len(budgets) == 0 {
			continue
		}
		if i := slices.IndexFunc(refusals, func(r refusal) bool { return slices.Equal(r.budgets, budgets) }); i >= 0 {
			refusals[i].pods = append(refusals[i].pods, p)
		} else {
			refusals = append(refusals, refusal{budgets, []*snapshot.Pod{p}})
		}
	}
	for _, r := range refusals {
		if len(r.budgets) > 1 {
			q.add(overlapping(r.budgets, r.pods))
		} else {
			q.add(q.exhausted(r.budgets[0], r.pods))
		}
	}
}

func overlapping(budgets []*drain.Budget, pods []*snapshot.Pod) *blocker {
	var names []string
	for _, b := range budgets {
		names = append(names, b.Name)
	}
	// The widest is the likeliest to cover the pod by accident.
	widest := slices.MaxFunc(budgets, func(a, b *drain.Budget) int {
		return cmp.Or(cmp.Compare(a.Expected, b.Expected), cmp.Compare(len(b.Query.Selector.String()), len(a.Query.Selector.String())))
	})
	b := newBlocker(rules.PDBBlocks, rankPDB, "overlapping PDBs "+words.List(names, 3), fmt.Sprintf(
		"PodDisruptionBudgets %s %s select %s. The API server evicts no pod that has more than one budget, whatever they allow.",
		words.List(names, 4), words.Pick(len(names)-1, "both", "all"), podNames(pods))).about(widest.PodDisruptionBudget)
	for _, budget := range budgets {
		b.cite(budget.PodDisruptionBudget, "selects %s and allows %s", cmp.Or(budget.Query.Selector.String(), "every pod"), words.Count(budget.Allowed, "disruption"))
	}
	return b.fix(separate(widest, budgets, pods[0])...)
}

// A shortage is a budget that allows nothing, and the reason that its pods show.
type shortage struct {
	*drain.Budget
	// sick are its pods that are not ready, and workloads those of all its pods.
	sick      []*snapshot.Pod
	workloads []*snapshot.Workload
}

func (c *cluster) shortageOf(b *drain.Budget) *shortage {
	return once(c, b, func() *shortage {
		sh := &shortage{Budget: b}
		for p := range c.s.PodsMatching(b.Query) {
			if !p.Ready && !p.Terminating() {
				sh.sick = append(sh.sick, p)
			}
			if w := c.s.WorkloadOf(p); !slices.Contains(sh.workloads, w) {
				sh.workloads = append(sh.workloads, w)
			}
		}
		return sh
	})
}

func (q *inquiry) exhausted(budget *drain.Budget, pods []*snapshot.Pod) *blocker {
	unseen := !q.s.KnowsPods(budget.Query)
	if unseen {
		q.wants.Pods(budget.Query)
	}
	sh := q.shortageOf(budget)
	b := newBlocker(rules.PDBBlocks, rankPDB, "PDB "+budget.Key()+" allows no eviction",
		fmt.Sprintf("PodDisruptionBudget %s allows no eviction of %s: %s.", budget.Key(), podNames(pods), sh.arithmetic()))
	b.about(budget.PodDisruptionBudget).likelyIf(budget.Counted && unseen).cite(budget.PodDisruptionBudget,
		"has %s: %d healthy of %d, %d needed, %d may go", budget.Rule(), budget.Healthy, budget.Expected, budget.Desired, budget.Allowed)
	for _, p := range sh.sick[:min(len(sh.sick), 3)] {
		b.cite(p, "%s", ailment(p))
	}
	if slices.ContainsFunc(pods, func(p *snapshot.Pod) bool { return p.Annotations[annotationSafeToEvict] == "true" }) {
		b.note(`safe-to-evict: "true" does not get round a budget: the drain starts, and the API server refuses the eviction.`)
	}
	return b.fix(q.relieve(sh, pods)...)
}

// arithmetic says in a clause why the budget allows nothing.
func (sh *shortage) arithmetic() string {
	switch {
	case sh.Broken() != "":
		return "its pods cannot be counted (" + words.Clip(sh.Broken(), 100) + ")"
	case sh.Expected == 0:
		return sh.Rule() + " needs a controller with replicas, and its pods have none"
	case sh.Never():
		return fmt.Sprintf("%s with %s can never allow one", sh.Rule(), words.Count(sh.Expected, "replica"))
	}
	figures := fmt.Sprintf("%s, and %d of %d %s healthy", sh.Rule(), sh.Healthy, sh.Expected, words.Pick(sh.Healthy, "is", "are"))
	switch {
	case len(sh.sick) > 0:
		return fmt.Sprintf("%s, because %s %s", figures, sh.sick[0].Name, ailment(sh.sick[0]))
	case sh.Healthy > sh.Desired:
		return figures + ", but an eviction is already under way"
	}
	return figures
}

// ailment says why a pod is not ready. It reads on from the pod's name.
func ailment(p *snapshot.Pod) string {
	if p.NodeName == "" {
		return "is Pending with no node"
	}
	if p.Status != nil {
		for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			if w := c.State.Waiting; w != nil && w.Reason != "" && w.Reason != "PodInitializing" {
				return "is in " + w.Reason
			}
		}
	}
	if p.Phase == corev1.PodPending {
		return "is still starting"
	}
	return "is not ready"
}

// noteSlowDrain says where a budget lets the node's pods go only in turns. That slows a drain and blocks none.
func (q *inquiry) noteSlowDrain(pods []*snapshot.Pod) {
	counts := map[*drain.Budget]int{}
	for _, p := range pods {
		for _, b := range q.budgets.Of(p) {
			if counts[b]++; b.Allowed > 0 && counts[b] > b.Allowed {
				q.passed[podRules] = fmt.Sprintf("PDB %s lets its %d pods here go %d at a time", b.Key(), counts[b], b.Allowed)
			}
		}
	}
}
