package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (g *generator) tolerations(pod *corev1.Pod) {
	for range g.IntN(4) {
		t := corev1.Toleration{Key: pick(g, "dedicated", "spot", "dedicated", "spot", corev1.TaintNodeUnschedulable, "")}
		if t.Key == "" || g.percent(50) {
			t.Operator = corev1.TolerationOpExists
		} else {
			t.Operator, t.Value = pick(g, "", corev1.TolerationOpEqual), pick(g, "", "a", "b")
		}
		if g.percent(50) {
			t.Effect = g.effect()
		}
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, t)
	}
}

func (g *generator) nodeSelector(pod *corev1.Pod) {
	pod.Spec.NodeSelector = map[string]string{}
	for _, key := range some(g, 2, "disk", "rack", "cores", corev1.LabelTopologyZone) {
		pod.Spec.NodeSelector[key] = pick(g, g.nodes...).Labels[key]
	}
}

func affinityOf(pod *corev1.Pod) *corev1.Affinity {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	return pod.Spec.Affinity
}

func in(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func selecting(requirements ...corev1.NodeSelectorRequirement) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}}}
}

func (g *generator) nodeRequirement() corev1.NodeSelectorRequirement {
	return pick(g,
		in(corev1.LabelTopologyZone, some(g, 2, zones...)...),
		corev1.NodeSelectorRequirement{Key: "disk", Operator: corev1.NodeSelectorOpNotIn, Values: some(g, 2, "ssd", "hdd")},
		corev1.NodeSelectorRequirement{Key: pick(g, "disk", "rack"), Operator: pick(g, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)},
		corev1.NodeSelectorRequirement{Key: "cores", Operator: pick(g, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt), Values: some(g, 1, "2", "3", "4", "8")},
	)
}

func (g *generator) nodeAffinity(pod *corev1.Pod) {
	required := &corev1.NodeSelector{}
	byName := g.percent(30)
	for range 1 + g.IntN(2) {
		var term corev1.NodeSelectorTerm
		for range pick(g, 0, 1, 1, 1, 2, 2) {
			term.MatchExpressions = append(term.MatchExpressions, g.nodeRequirement())
		}
		for i := 0; byName && i < 2 && g.percent(85-70*i); i++ {
			name := in(metav1.ObjectNameField, pick(g, g.nodes...).Name)
			if g.percent(15) {
				name.Operator = corev1.NodeSelectorOpNotIn
			}
			term.MatchFields = append(term.MatchFields, name)
		}
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, term)
	}
	affinityOf(pod).NodeAffinity = &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution:  required,
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: selecting(g.nodeRequirement()).NodeSelectorTerms[0]}},
	}
}

var topologyKeys = []string{corev1.LabelHostname, corev1.LabelTopologyZone, "rack", corev1.LabelTopologyRegion}

func (g *generator) podSelector(pod *corev1.Pod) *metav1.LabelSelector {
	expression := func(key string, op metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: op, Values: values}}}
	}
	if g.percent(55) {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": pick(g, pod.Labels["app"], pick(g, apps...))}}
	}
	return pick(g, nil, &metav1.LabelSelector{},
		expression("app", metav1.LabelSelectorOpIn, some(g, 3, apps...)...), expression("app", metav1.LabelSelectorOpIn, some(g, 3, apps...)...),
		expression("app", metav1.LabelSelectorOpNotIn, pick(g, apps...)), expression("app", metav1.LabelSelectorOpExists),
		expression("app", metav1.LabelSelectorOpDoesNotExist))
}

func (g *generator) podTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	var terms []corev1.PodAffinityTerm
	for range pick(g, 1, 1, 2) {
		term := corev1.PodAffinityTerm{TopologyKey: pick(g, topologyKeys...), LabelSelector: g.podSelector(pod)}
		if g.percent(25) {
			term.Namespaces = some(g, 2, namespaces...)
		}
		if g.percent(25) {
			term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: pick(g,
				nil, map[string]string{"team": "red"}, map[string]string{"team": "blue"}, map[string]string{corev1.LabelMetadataName: "shop"})}
		}
		if term.LabelSelector != nil && g.percent(20) {
			*pick(g, &term.MatchLabelKeys, &term.MismatchLabelKeys) = []string{"rev"}
		}
		terms = append(terms, term)
	}
	return terms
}

func (g *generator) affinity(pod *corev1.Pod) {
	affinityOf(pod).PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: g.podTerms(pod)}
}

func (g *generator) antiAffinity(pod *corev1.Pod) {
	affinityOf(pod).PodAntiAffinity = &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution:  g.podTerms(pod),
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: g.podTerms(pod)[0]}},
	}
}

func (g *generator) spread(pod *corev1.Pod) {
	policy := func() *corev1.NodeInclusionPolicy {
		return pick(g, nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore))
	}
	for _, key := range some(g, 2, topologyKeys...) {
		c := corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: pick[int32](g, 1, 1, 1, 2), WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: g.podSelector(pod), NodeAffinityPolicy: policy(), NodeTaintsPolicy: policy(),
		}
		if pod.Spec.NodeSelector != nil && g.percent(60) {
			c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
		}
		if g.percent(40) {
			c.LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpExists}}}
		}
		if g.percent(10) {
			c.WhenUnsatisfiable = corev1.ScheduleAnyway
		} else if g.percent(40) {
			c.MinDomains = new(int32(1 + g.IntN(len(g.nodes)+1)))
		}
		if c.LabelSelector != nil && g.percent(25) {
			c.MatchLabelKeys = some(g, 2, "rev", "absent")
		}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, c)
	}
}
