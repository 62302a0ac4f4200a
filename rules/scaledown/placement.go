package scaledown

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/drain"
	"example.com/why-pending/internal/fit"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// accept records a simulation: where the pods went, and what it lacked. It reports whether every pod's fate is known.
func (q *inquiry) accept(o *drain.Outcome, count int) bool {
	// Where a blocker settles the cause already, the simulation is worth a few nodes' pods and no more.
	most := 0
	if q.blocked(rankBudget) {
		most = 30
	}
	if len(o.Left) == 0 || q.claim != nil {
		o.Ask(q.wants, most)
	}
	for _, unread := range o.Unread {
		m, w := q.unread(unread.Kind), shaky
		if unread.Kind == snapshot.KindPod {
			m.What = "the pods on other nodes"
			if unread.Query == nil {
				w = slight
			}
		}
		q.lack(rankNoPlace, w, m)
	}
	switch {
	case !q.s.KnowsAll(snapshot.KindNode) && len(o.Left) > 0:
		q.lack(rankNoPlace, blind, q.unread(snapshot.KindNode))
		return false
	case len(o.Undecided) > 0:
		m := q.unread(snapshot.KindPod)
		m.What = "the pods on other nodes"
		q.lack(rankNoPlace, blind, m)
		return len(o.Left) > 0 && q.claim == nil
	case len(o.Left) == 0:
		q.moved = o.To
		where := words.Count(len(o.To), "other node")
		if len(o.To) == 1 {
			where = o.To[0].Name
		}
		q.passed[placement] = fmt.Sprintf("its %s on %s", words.Pick(count, "pod fits", fmt.Sprintf("%d pods fit", count)), where)
	}
	return true
}

// noPlace explains a pod that a simulation has left.
func (q *inquiry) noPlace(o *drain.Outcome, p *snapshot.Pod, why drain.Refusal) *blocker {
	h := q.holdings([]*snapshot.Pod{p})[0]
	b := newBlocker(rules.NoPlaceToMove, rankNoPlace, p.Name+" fits no other node", "Pod "+p.Key()+" fits no other node").about(h.object())
	switch {
	case len(why.Everywhere) > 0:
		b.Summary += fmt.Sprintf(": a new pod could not use %s.", why.Everywhere[0].Object)
		return b.fix(change.Advice("Restore "+why.Everywhere[0].Object.String(), "Until then the pod cannot start again anywhere."))
	case len(why.Nodes) == 0:
		b.Summary += ": the cluster has none."
		return b.fix(change.Advice("Keep the node, or stop "+podNames(h.pods), "The pod needs a node to run on."))
	}
	closest := why.Nodes[0]
	b.Summary += ". The obstacle on the closest: " + obstacles(closest) + "."
	citeRefusals(b, why.Nodes)
	if why.Crowded {
		b.likelyIf(true).note("Alone it would fit, but not beside the node's other pods. Another order of placing them might succeed.")
	} else if note := inPieces(why); note != "" {
		b.note("%s", note)
	}
	if len(o.Left) > 1 {
		others := slices.DeleteFunc(slices.Clone(o.Left), func(left *snapshot.Pod) bool { return left == p })
		b.note("No other node has a place for %s either.", podNames(others))
	}
	return b.likelyIf(len(closest.Failures) == 0 || len(o.Unread) > 0 && len(p.Spec.Attracts)+len(p.Spec.TopologySpreadConstraints) > 0).fix(untie(h, closest)...)
}

// citeRefusals cites the closest nodes, one for all those that refuse in the same words.
func citeRefusals(b *blocker, nodes []drain.RefusingNode) {
	const most = 3
	var distinct []drain.RefusingNode
	counts := map[string]int{}
	for _, n := range nodes {
		why := obstacles(n)
		if counts[why]++; counts[why] == 1 && len(distinct) < most {
			distinct = append(distinct, n)
		}
	}
	for _, n := range distinct {
		if why := obstacles(n); counts[why] > 1 {
			b.cite(n.Node, "and %d more refuse it: %s", counts[why]-1, why)
		} else {
			b.cite(n.Node, "refuses it: %s", why)
		}
	}
}

func obstacles(n drain.RefusingNode) string {
	if len(n.Failures) == 0 {
		return "being removed, or not initialized"
	}
	var all []string
	repelled := false
	for _, f := range n.Failures {
		// Replicas that keep apart repel each other both ways.
		r, repels := f.(fit.Repelled)
		if !repels || !r.Theirs || !repelled {
			all = append(all, fit.Describe(f))
		}
		repelled = repelled || repels
	}
	return words.List(all, 2)
}

// inPieces says so if the nodes that lack only one resource have enough of it between them.
func inPieces(why drain.Refusal) string {
	var first fit.Shortfall
	var free int64
	for _, n := range why.Nodes {
		if len(n.Failures) != 1 {
			continue
		}
		if short, ok := n.Failures[0].(fit.Shortfall); ok && (first.Need == 0 || short.Resource == first.Resource) {
			first, free = short, free+max(short.Free, 0)
		}
	}
	if first.Need == 0 || free < first.Need || len(why.Nodes) < why.Admitting {
		return ""
	}
	return fmt.Sprintf("The other nodes have %s %s free between them, but in pieces.", words.Amount(first.Resource, free), first.Resource)
}

// untie returns the ways to clear the first obstacle on the closest node.
func untie(h holding, closest drain.RefusingNode) []change.Change {
	keep := change.Advice("Keep the node, or move "+h.brief()+" to a pool of smaller nodes", "")
	if len(closest.Failures) == 0 {
		return []change.Change{keep}
	}
	pod := h.pods[0]
	edit := func(summary, tradeoff string, edit func(*corev1.PodSpec)) change.Change {
		return change.Change{Summary: summary, Tradeoff: tradeoff, Steps: []change.Step{
			change.Pods{Of: pod, Edit: func(t *corev1.PodTemplateSpec) { edit(&t.Spec) }},
		}}
	}
	name := snapshot.KindOf(h.object())
	subject := fmt.Sprintf("%s %s/%s", name, pod.Namespace, h.brief())
	switch f := closest.Failures[0].(type) {
	case fit.Cordoned:
		if closest.Node.Taint(taintToBeDeleted) == nil {
			return []change.Change{uncordon(closest.Node), keep}
		}
	case fit.Shortfall:
		if lower := roundDown(f.Resource, f.Free); lower >= f.Need/2 && lower > 0 && !snapshot.IsExtended(f.Resource) && f.Resource != corev1.ResourcePods {
			return []change.Change{edit(
				fmt.Sprintf("Lower the %s request of %s from %s to %s", f.Resource, subject, words.Amount(f.Resource, f.Need), words.Amount(f.Resource, lower)),
				"Only if it uses no more than that: check with kubectl top. Its pods restart.",
				func(spec *corev1.PodSpec) { lowerRequest(spec, f.Resource, f.Need-lower) }), keep}
		}
	case fit.Mismatch:
		if unmet := f.Unmet[0]; unmet.Term < 0 {
			drop := edit(fmt.Sprintf("Drop %s from the nodeSelector of %s", unmet.Key, subject), "Its pods restart, and may then run on any node.",
				func(spec *corev1.PodSpec) { delete(spec.NodeSelector, unmet.Key) })
			return append(copyLabel(closest.Node, unmet), drop)
		}
	case fit.Skewed:
		return []change.Change{edit(fmt.Sprintf("Make the spread of %s over %s a preference", subject, f.Spread.Constraint.TopologyKey),
			"Its pods restart, and may then be spread unevenly.", func(spec *corev1.PodSpec) {
				if f.Spread.Index < len(spec.TopologySpreadConstraints) {
					c := &spec.TopologySpreadConstraints[f.Spread.Index]
					c.WhenUnsatisfiable, c.MinDomains = corev1.ScheduleAnyway, nil
				}
			}), keep}
	case fit.Repelled:
		if !f.Theirs {
			return []change.Change{edit("Make the anti-affinity of "+subject+" a preference",
				"Its pods restart. Two may then share a "+f.Term.TopologyKey+" and fail together.", preferApart), keep}
		}
	case fit.VolumeElsewhere:
		return []change.Change{change.Advice(
			fmt.Sprintf("Keep the node, or restore claim %s/%s from a snapshot where other nodes are", f.Claim.Namespace, f.Claim.Name),
			"A volume cannot leave its zone or node. Moving the data means downtime for "+pod.Name+".")}
	}
	return []change.Change{keep}
}

func uncordon(node *snapshot.Node) change.Change {
	return change.Change{
		Summary: "Uncordon " + node.Name, Tradeoff: "Someone cordoned it, perhaps for maintenance. Ask first.",
		Steps: []change.Step{change.Kubectl{
			Args: []string{"uncordon", node.Name}, Undo: []string{"cordon", node.Name},
			Effect: func(fork *snapshot.Snapshot) {
				open := *fork.Node(node.Name)
				open.Spec.Unschedulable = false
				open.Spec.Taints = slices.DeleteFunc(slices.Clone(open.Spec.Taints), func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
				fork.Put(&open)
			},
		}},
	}
}

// copyLabel offers to put a label of the user's own on another node.
func copyLabel(to *snapshot.Node, unmet fit.Unmet) []change.Change {
	if _, has := to.Labels[unmet.Key]; has || strings.Contains(unmet.Key, "/") {
		return nil
	}
	return []change.Change{{
		Summary:  fmt.Sprintf("Label node %s with %s=%s", to.Name, unmet.Key, unmet.Values[0]),
		Tradeoff: "Only if that node has what the label stands for. The pod then holds that node instead.",
		Steps:    []change.Step{change.Patch(to, func(n *corev1.Node) { n.Labels[unmet.Key] = unmet.Values[0] })},
	}}
}

func preferApart(spec *corev1.PodSpec) {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return
	}
	anti := spec.Affinity.PodAntiAffinity
	for _, term := range anti.RequiredDuringSchedulingIgnoredDuringExecution {
		anti.PreferredDuringSchedulingIgnoredDuringExecution = append(anti.PreferredDuringSchedulingIgnoredDuringExecution,
			corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term})
	}
	anti.RequiredDuringSchedulingIgnoredDuringExecution = nil
}

// requestStep returns the amount in which a person would write a request.
func requestStep(name corev1.ResourceName) int64 {
	if snapshot.InBytes(name) {
		return 64 << 20
	}
	return 50
}

func roundDown(name corev1.ResourceName, amount int64) int64 {
	return amount / requestStep(name) * requestStep(name)
}

// lowerRequest takes an amount off the container that asks for most, if it asks for more than that.
func lowerRequest(spec *corev1.PodSpec, name corev1.ResourceName, by int64) {
	var largest *corev1.Container
	var most int64
	for i := range spec.Containers {
		if amount := snapshot.Amount(name, spec.Containers[i].Resources.Requests[name]); amount > most {
			largest, most = &spec.Containers[i], amount
		}
	}
	if most > by {
		largest.Resources.Requests[name] = snapshot.Quantity(name, most-by)
	}
}
