package scaledown

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// The annotations by which people opt out, and Cluster Autoscaler's taints.
const (
	annotationDisabled     = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	annotationSafeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	annotationSafeVolumes  = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	annotationDaemonPod    = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	annotationDoNotDisrupt = "karpenter.sh/do-not-disrupt"
	// These two work up to Karpenter 0.37.
	annotationDoNotEvict       = "karpenter.sh/do-not-evict"
	annotationDoNotConsolidate = "karpenter.sh/do-not-consolidate"

	taintCandidate   = "DeletionCandidateOfClusterAutoscaler"
	taintToBeDeleted = "ToBeDeletedByClusterAutoscaler"
)

// readPods records what is not known of the node's pods. from is the lowest rank that a pod could give.
func (q *inquiry) readPods(from rank) {
	switch {
	case !q.s.KnowsPodsOn(q.node):
		if !q.survey {
			q.wants.PodsOn(q.node.Name)
		}
		m := q.unread(snapshot.KindPod)
		m.What = "the node's pods"
		q.lack(from, blind, m)
	case slices.ContainsFunc(q.pods, (*snapshot.Pod).Partial):
		q.lack(from, blind, rules.Missing{
			What: "the specs of the node's pods", Why: "kubectl describe leaves them out", How: "run against the cluster, or on a file from --save",
		})
	}
}

// podsKnown reports whether the node's pods were read in full.
func (q *inquiry) podsKnown() bool {
	return q.s.KnowsPodsOn(q.node) && !slices.ContainsFunc(q.pods, (*snapshot.Pod).Partial)
}

// A holding is the pods of one workload that hold the node for one reason, or a single pod that has no workload.
type holding struct {
	workload *snapshot.Workload
	pods     []*snapshot.Pod
}

// holdings groups pods by workload, in the order of each one's first pod.
func (c *cluster) holdings(pods []*snapshot.Pod) []holding {
	var all []holding
	for _, p := range pods {
		w := c.s.WorkloadOf(p)
		if i := slices.IndexFunc(all, func(h holding) bool { return w != nil && h.workload == w }); i >= 0 {
			all[i].pods = append(all[i].pods, p)
		} else {
			all = append(all, holding{w, []*snapshot.Pod{p}})
		}
	}
	return all
}

// object returns what a person would change.
func (h holding) object() snapshot.Object {
	if h.workload != nil {
		return h.workload
	}
	return h.pods[0]
}

// subject begins a sentence: "Pod shop/a", "Pods shop/a and b".
func (h holding) subject() string { return words.Pick(len(h.pods), "Pod ", "Pods ") + podNames(h.pods) }

func (h holding) verb(one, many string) string { return words.Pick(len(h.pods), one, many) }

// brief names the holding in a row of the chain.
func (h holding) brief() string { return h.object().GetName() }

// podNames lists pods, with the namespace wherever it changes.
func podNames(pods []*snapshot.Pod) string {
	names := make([]string, len(pods))
	for i, p := range pods {
		if names[i] = p.Name; i == 0 || p.Namespace != pods[i-1].Namespace {
			names[i] = p.Key()
		}
	}
	return words.List(names, 2)
}

func nodeNames(nodes []*snapshot.Node) string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	return words.List(names, 2)
}

// title names a workload: "Deployment shop/web".
func title(w *snapshot.Workload) string { return string(w.Kind) + " " + w.Key() }

// setAnnotation sets an annotation, or removes it if value is empty.
func setAnnotation(annotations *map[string]string, key, value string) {
	if value == "" {
		delete(*annotations, key)
		return
	}
	if *annotations == nil {
		*annotations = map[string]string{}
	}
	(*annotations)[key] = value
}

// annotate returns the ways to set an annotation, or to remove it if value is empty: on the running pods,
// which restarts nothing, and on their template, which lasts. action ends in "on" or "from".
func (h holding) annotate(key, value, action, risk string) []change.Change {
	now := change.Change{Summary: action + " " + words.Pick(len(h.pods), "pod ", "pods ") + podNames(h.pods), Tradeoff: risk}
	for _, p := range h.pods {
		now.Steps = append(now.Steps, change.Patch(p, func(pod *corev1.Pod) { setAnnotation(&pod.Annotations, key, value) }))
	}
	w := h.workload
	if w == nil || w.Kind == snapshot.KindJob || w.Template.Annotations[key] == value {
		return []change.Change{now}
	}
	now.Tradeoff += " The next pod will hold its node in the same way."
	return []change.Change{now, {
		Summary: action + " the template of " + title(w), Tradeoff: risk + " This restarts its pods, and lasts.",
		Steps: []change.Step{change.Pods{Of: h.pods[0], Edit: func(t *corev1.PodTemplateSpec) { setAnnotation(&t.Annotations, key, value) }}},
	}}
}

// letFinish is the fix that keeps the protection of a Job's pods. For any other pods it returns nothing.
func (h holding) letFinish() []change.Change {
	if owner := h.pods[0].Owner; owner != nil && owner.Kind == snapshot.KindJob {
		return []change.Change{change.Advice("Let Job "+h.pods[0].Namespace+"/"+owner.Name+" finish", "The node stays until then.")}
	}
	return nil
}

// nodeOptOut reports an annotation that keeps the node itself.
func (q *inquiry) nodeOptOut(id rules.ID, key string) *blocker {
	b := newBlocker(id, rankNodeOptOut, "the node is annotated to stay",
		"The node has the annotation "+key+`: "true", so `+cmp.Or(q.autoscaler, "the autoscaler")+" leaves it alone.")
	return b.about(q.node).cite(q.node, `has %s: "true"`, key).fix(change.Change{
		Summary:  "Remove " + key + " from the node",
		Tradeoff: "Someone set it to keep this node, perhaps to debug it or for what is on its disk. Ask first.",
		Steps:    []change.Step{change.Patch(q.node, func(n *corev1.Node) { delete(n.Annotations, key) })},
	})
}
