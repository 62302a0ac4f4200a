package karpenter

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/finding"
	"example.com/why-pending/internal/pool/karpenter/allow"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// A mistake is something in a NodePool that the API server refuses.
type mistake struct {
	// what reads on from the pool's name, and fix is an imperative.
	what, fix string
}

// Lint returns the mistakes in a NodePool of the controller's snapshot. Those of class Intrinsic keep it from being
// applied or from ever launching a node; the rest are warnings.
func (c *Controller) Lint(np *snapshot.NodePool) []finding.Finding {
	p := c.Pool(np.Name)
	if p == nil {
		return nil
	}
	var found []finding.Finding
	add := func(id rules.ID, class finding.Class, f finding.Finding) {
		f.ID, f.Class = id, class
		found = append(found, f)
	}
	for _, m := range c.mistakes(np) {
		add(rules.NodePoolNotReady, finding.Intrinsic, p.invalid(m))
	}
	if f := p.classMissing(); f != nil && p.template().NodeClassRef.Name != "" {
		add(rules.NodePoolNotReady, finding.Intrinsic, *f)
	} else if f := p.classUnready(); f != nil {
		add(rules.NodePoolNotReady, finding.Warning, *f)
	}
	switch st := p.stock(); {
	case len(st.all) == 0 || p.flavor.Cloud() == "" && !p.complete():
	case len(st.own) == 0:
		keys := p.clash(p.labels)
		f := p.finding(certainIf(p.conclusive(p.labels, keys) && len(p.strangers(p.labels)) == 0 || p.complete()), "no machine type matches",
			fmt.Sprintf("%s allows no machine type at all: %s.", p.title(), p.whyNone(p.labels, keys)))
		f.Changes = []change.Change{change.Advice(fmt.Sprintf("Loosen %s in %s", words.Either(keys, 3), p.title()), "")}
		class := finding.Intrinsic
		if f.Confidence != rules.Certain {
			class = finding.Warning
		}
		add(rules.NoInstanceType, class, f)
	case len(within(st.own, p.usage.limits)) == 0:
		f := p.finding(rules.Certain, "limits admit no machine", fmt.Sprintf("The limits of %s are too low for even one machine, so it launches nothing.", p.title()))
		f.Changes = []change.Change{change.Advice("Raise spec.limits in "+p.title()+", unless it is meant to be switched off", "")}
		add(rules.NodePoolLimitReached, finding.Warning, f)
	}
	return found
}

func (p *Pool) invalid(m mistake) finding.Finding {
	f := p.finding(rules.Certain, "invalid", fmt.Sprintf("%s %s, so the API server refuses it.", p.title(), m.what))
	f.Changes = []change.Change{change.Advice(m.fix+" in "+p.title(), "")}
	return f
}

type mistakes []mistake

func (all *mistakes) when(wrong bool, what, fix string) {
	if wrong {
		*all = append(*all, mistake{what, fix})
	}
}

// mistakes follows the validation in the CustomResourceDefinition of the pool's version.
func (c *Controller) mistakes(np *snapshot.NodePool) []mistake {
	var all mistakes
	spec := &np.Spec
	if isBeta(np) {
		all.ofBeta(spec)
	} else {
		all.ofV1(spec)
	}
	all.when(spec.Template.Spec.NodeClassRef.Name == "", "has no nodeClassRef.name", "Name a node class under template.spec.nodeClassRef")
	all.when(spec.Weight < 0 || spec.Weight > 100, fmt.Sprintf("has weight %d, outside 1 to 100", spec.Weight), "Set a weight from 1 to 100")
	all.when(spec.Replicas != nil && spec.Weight != 0, "has both replicas and weight", "Remove weight")
	for _, b := range spec.Disruption.Budgets {
		all.when((b.Schedule == "") != (b.Duration == ""), "has a budget with only one of schedule and duration", "Give the budget both a schedule and a duration")
	}
	keys := slices.Sorted(maps.Keys(spec.Template.Metadata.Labels))
	for _, r := range spec.Template.Spec.Requirements {
		keys = append(keys, r.Key)
		all.ofRequirement(r)
	}
	for _, key := range keys {
		all.when(key == LabelNodePool || c.restricted(allow.Canonical(key)), "sets the restricted label "+key, "Remove "+key)
	}
	return all
}

func (all *mistakes) ofV1(spec *snapshot.NodePoolSpec) {
	d, ref := &spec.Disruption, spec.Template.Spec.NodeClassRef
	policies := []string{"", "WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"}
	all.when(d.ConsolidationPolicy == "WhenUnderutilized", "has consolidationPolicy WhenUnderutilized, which karpenter.sh/v1 calls WhenEmptyOrUnderutilized",
		"Set consolidationPolicy to WhenEmptyOrUnderutilized")
	all.when(d.ConsolidationPolicy != "WhenUnderutilized" && !slices.Contains(policies, d.ConsolidationPolicy),
		"has the unknown consolidationPolicy "+d.ConsolidationPolicy, "Set consolidationPolicy to WhenEmpty or WhenEmptyOrUnderutilized")
	all.when(d.ExpireAfter != "", "has disruption.expireAfter, which karpenter.sh/v1 has under template.spec", "Move expireAfter to spec.template.spec")
	all.when(d.ConsolidateAfter == "" && (d.ConsolidationPolicy != "" || d.Budgets != nil),
		"has spec.disruption without consolidateAfter, which karpenter.sh/v1 requires", "Set disruption.consolidateAfter")
	all.when(spec.Template.Spec.Kubelet != nil, "has template.spec.kubelet, which karpenter.sh/v1 has in the node class", "Move kubelet to the node class, and remove it")
	all.when(ref.Name != "" && (ref.Group == "" || ref.Kind == "" || ref.APIVersion != ""),
		"has a nodeClassRef that is not group, kind and name, as karpenter.sh/v1 requires", "Give nodeClassRef a group and a kind, and no apiVersion,")
}

func (all *mistakes) ofBeta(spec *snapshot.NodePoolSpec) {
	d := &spec.Disruption
	all.when(!slices.Contains([]string{"", "WhenEmpty", "WhenUnderutilized"}, d.ConsolidationPolicy),
		"has consolidationPolicy "+d.ConsolidationPolicy+", which karpenter.sh/v1beta1 does not know", "Set consolidationPolicy to WhenEmpty or WhenUnderutilized")
	all.when(d.ConsolidationPolicy == "WhenEmpty" && d.ConsolidateAfter == "", "has consolidationPolicy WhenEmpty without consolidateAfter", "Set disruption.consolidateAfter")
	all.when(d.ConsolidationPolicy != "WhenEmpty" && d.ConsolidateAfter != "" && d.ConsolidateAfter != "Never",
		"has consolidateAfter, which karpenter.sh/v1beta1 allows only with WhenEmpty", "Remove disruption.consolidateAfter")
	all.when(spec.Template.Spec.ExpireAfter != "", "has template.spec.expireAfter, which karpenter.sh/v1beta1 has under disruption", "Move expireAfter to spec.disruption")
}

func (all *mistakes) ofRequirement(r snapshot.Requirement) {
	on := " on " + r.Key
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		all.when(len(r.Values) == 0, "has an In requirement"+on+" with no values", "List values for "+r.Key)
		all.when(r.MinValues != nil && len(r.Values) > 0 && *r.MinValues > len(r.Values), "has a minValues"+on+" above the number of its values", "Lower minValues for "+r.Key)
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt, allow.OpGte, allow.OpLte:
		all.when(len(r.Values) != 1 || !isCount(r.Values[0]), fmt.Sprintf("has a %s requirement%s that is not one whole number", r.Operator, on), "Give "+r.Key+" one whole number")
	case corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
	default:
		all.when(true, fmt.Sprintf("has the unknown operator %q%s", r.Operator, on), "Correct the operator for "+r.Key)
	}
}

func isCount(text string) bool {
	n, err := strconv.Atoi(text)
	return err == nil && n >= 0
}
