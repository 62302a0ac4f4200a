package disruption

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/internal/snapshot"
)

// A trait is one way in which an island differs from the plain one. Most come in pairs, one on each side of a rule.
type trait func(*island)

func podAnnotation(key, value string) trait {
	return func(is *island) { is.web.template.Annotations[key] = value }
}

func pdb(rule string) trait { return func(is *island) { is.addBudget(rule) } }

func nodeBudget(nodes string, reasons ...string) trait {
	return func(is *island) {
		d := &is.pool.Spec.Disruption
		d.Budgets = append(d.Budgets, snapshot.NodeBudget{Nodes: intstr.FromString(nodes), Reasons: reasons})
	}
}

// window is a budget of 0 for three hours from so many hours ago.
func window(hoursAgo int) trait {
	return func(is *island) {
		d, start := &is.pool.Spec.Disruption, ago(time.Duration(hoursAgo)*time.Hour)
		d.Budgets = append(d.Budgets, snapshot.NodeBudget{Nodes: intstr.FromString("0"), Schedule: fmt.Sprintf("%d %d * * *", start.Minute(), start.Hour()), Duration: "3h"})
	}
}

func consolidateAfter(d string) trait {
	return func(is *island) { is.pool.Spec.Disruption.ConsolidateAfter = d }
}

func onlyTypes(names ...string) trait {
	return func(is *island) {
		spec := &is.pool.Spec.Template.Spec
		spec.Requirements = append(spec.Requirements[:1:1], snapshot.Requirement{Key: corev1.LabelInstanceTypeStable, Operator: "In", Values: names})
	}
}

// room leaves the second node so many millicores more than the first node's pods need.
func room(spare int64) trait {
	return func(is *island) {
		for _, a := range is.apps {
			for _, m := range a.on {
				if m == is.node && !a.finished {
					spare += a.template.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
				}
			}
		}
		is.fill(max(0, spare))
	}
}

func both(first, second trait) trait { return func(is *island) { first(is); second(is) } }

var hostApart = corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: lab.Selector("web")}

// The traits in groups, which are applied in this order. An island has at most one of each group.
var groups = []map[string]trait{
	{
		"empty":                             func(is *island) { is.web.on = []*machine{is.far, is.far} },
		"two replicas":                      func(is *island) { is.web.on = []*machine{is.node, is.node, is.far} },
		"a large pod":                       func(is *island) { is.addApp("large", "1500m", is.node) },
		"a pod that just fits a small node": func(is *island) { is.addApp("large", "1400m", is.node) },
		"a bare pod":                        func(is *island) { is.addApp("shell", "10m", is.node).bare = true },
		"a finished pod that opts out": func(is *island) {
			a := is.addApp("job", "3", is.node)
			a.bare, a.finished, a.template.Annotations[doNotDisrupt] = true, true, "true"
		},
	},
	{
		"node opts out":           func(is *island) { delete(is.node.Labels, gateKey) },
		"pod opts out":            podAnnotation(doNotDisrupt, "true"),
		"pod opts out with false": podAnnotation(doNotDisrupt, "false"),
		"pod opts out for a day":  podAnnotation(doNotDisrupt, "24h"),
		"pod opted out for 1ms":   podAnnotation(doNotDisrupt, "1ms"),
		"not safe to evict":       podAnnotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
		"local storage": func(is *island) {
			is.web.template.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		},
		"a startup taint": func(is *island) {
			taint := corev1.Taint{Key: "lab.invalid/agent", Effect: corev1.TaintEffectNoSchedule}
			is.node.Spec.Taints, is.node.claim.Spec.StartupTaints = append(is.node.Spec.Taints, taint), []corev1.Taint{taint}
			is.node.claim.Status.Conditions[2].Status = metav1.ConditionUnknown
			delete(is.node.Labels, "karpenter.sh/initialized")
		},
	},
	{
		"minAvailable 1": pdb("min 1"), "minAvailable 2": pdb("min 2"), "minAvailable 50%": pdb("min 50%"), "minAvailable 67%": pdb("min 67%"),
		"maxUnavailable 0": pdb("max 0"), "maxUnavailable 1%": pdb("max 1%"), "two PDBs": both(pdb("max 1"), pdb("min 1")),
		"maxUnavailable 1 with a sick replica": both(pdb("max 1"), func(is *island) { is.web.unready = 1 }),
		"AlwaysAllow with all replicas sick": func(is *island) {
			is.addBudget("min 1").Spec.UnhealthyPodEvictionPolicy, is.web.unready = new(policyv1.AlwaysAllow), len(is.web.on)
		},
		"a PDB on pods that tolerate the drain": both(pdb("max 0"), func(is *island) {
			spec := &is.web.template.Spec
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: "karpenter.sh/disrupted", Operator: corev1.TolerationOpExists})
		}),
	},
	{
		"WhenEmpty": func(is *island) { is.pool.Spec.Disruption.ConsolidationPolicy = "WhenEmpty" },
		"Never":     consolidateAfter("Never"), "consolidateAfter runs": consolidateAfter("5h"), "consolidateAfter has run out": consolidateAfter("1h"),
		"the destination's consolidateAfter runs": both(consolidateAfter("1h"), func(is *island) { is.far.quiet = 0 }),
	},
	{
		"budget 0": both(nodeBudget("100%"), nodeBudget("0")), "budget 1%": nodeBudget("1%"), "budget 0 for Empty": nodeBudget("0", "Empty"),
		"budget 0 for Underutilized": nodeBudget("0", "Underutilized"), "budget 0 for Drifted": nodeBudget("0", "Drifted"),
		"inside a window": window(1), "after a window": window(4),
		"an unready sibling":                unreadySibling,
		"an unready sibling and budget 34%": both(unreadySibling, nodeBudget("34%")),
	},
	{
		"no smaller type":             onlyTypes("medium", "large"),
		"drifted":                     onlyTypes("small", "large"),
		"drifted with a grace period": both(onlyTypes("small", "large"), func(is *island) { is.node.claim.Spec.TerminationGracePeriod = "5s" }),
	},
	{
		"exactly enough room": func(is *island) { room(0)(is) }, "a millicore short": func(is *island) { room(-1)(is) }, "no room": func(is *island) { is.fill(0) },
		"anti-affinity": func(is *island) {
			is.web.template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{hostApart}}}
		},
		"preferred anti-affinity": func(is *island) {
			is.web.template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: hostApart}},
			}}
		},
		"spread by host": func(is *island) {
			is.web.template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: lab.Selector("web"),
			}}
		},
		"a label set by hand": func(is *island) {
			is.node.Labels["licence"] = "yes"
			is.addApp("server", "10m", is.node).template.Spec.NodeSelector["licence"] = "yes"
		},
	},
}

func unreadySibling(is *island) {
	m := is.addMachine()
	m.Status.Conditions[0].Status = corev1.ConditionFalse
	m.Spec.Taints = append(m.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
}

// A recipe names an island's traits.
type recipe []string

func randomRecipe(random *rand.Rand) recipe {
	var r recipe
	for i, group := range groups {
		// Placement decides only where nothing else blocks, so it gets more draws.
		if names := slices.Sorted(maps.Keys(group)); random.Float64() < 0.3 || i == len(groups)-1 && random.Float64() < 0.4 {
			r = append(r, names[random.IntN(len(names))])
		}
	}
	return r
}

func (r recipe) island(name, capacityType string) *island {
	is, applied := newIsland(name, capacityType), 0
	for _, group := range groups {
		for _, wanted := range r {
			if trait := group[wanted]; trait != nil {
				trait(is)
				applied++
			}
		}
	}
	if applied != len(r) {
		panic(fmt.Sprintf("unknown trait in %q", r))
	}
	return is
}
