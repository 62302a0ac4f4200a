package paste

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/rules"
)

// inferPods adds the pods that events and logs show to be waiting, and the workloads that cannot create theirs.
func (a *adder) inferPods(s *snapshot.Snapshot) {
	if ref, ok := a.settled[snapshot.KindPod]; ok && ref.Name == snapshot.UnnamedPod && a.rebuilt[ref] == nil && len(s.EventsOn(ref, "")) > 0 {
		a.put(a.namedPod(ref))
	}
	if len(a.known(snapshot.KindPod, isWaiting)) > 0 {
		return
	}
	lacking := func(ref snapshot.Ref) bool {
		return a.rebuilt[ref] == nil && !s.Knows(ref.Kind, ref.Namespace, ref.Name)
	}
	before := len(a.order)
	for _, ref := range subjects(s) {
		switch events := s.EventsOn(ref, ""); {
		case !lacking(ref):
		case ref.Kind == snapshot.KindPod && showWaiting(events):
			a.put(a.namedPod(ref))
		case events[len(events)-1].Reason == "FailedCreate":
			if w := stalled(ref); w != nil {
				a.put(w)
			}
		}
	}
	if len(a.order) > before || s.Coverage(snapshot.KindPod).All || len(s.Coverage(snapshot.KindPod).Namespaces) > 0 {
		return
	}
	trouble := false
	for _, e := range s.LogEntries() {
		if !bearsOn(e.Fact, signal.WhyPending) {
			continue
		}
		trouble = true
		if ref, named := podOf(e.Fact); named && lacking(a.qualify(ref)) {
			a.put(a.namedPod(a.qualify(ref)))
		}
	}
	if trouble && len(a.order) == before {
		a.put(a.namedPod(a.only(snapshot.Ref{Kind: snapshot.KindPod})))
	}
}

// addListed adds the Pending pods of a table, if the input tells more of none.
func (a *adder) addListed() {
	if len(a.known(snapshot.KindPod, isWaiting)) > 0 {
		return
	}
	for _, ref := range a.listed {
		a.put(a.namedPod(a.qualify(ref)))
	}
}

// inferNodes adds the nodes of which an autoscaler says why they stay, if the input has no node.
func (a *adder) inferNodes(s *snapshot.Snapshot) {
	if s.KnowsAll(snapshot.KindNode) || len(a.known(snapshot.KindNode, func(metav1.Object) bool { return true })) > 0 {
		return
	}
	add := func(name string) {
		a.put(&corev1.Node{ObjectMeta: partialMeta(snapshot.Ref{Name: name}, snapshot.Named)})
	}
	before := len(a.order)
	for _, e := range s.Events() {
		if e.About.Kind != snapshot.KindNode {
			continue
		}
		if c, ok := signal.Classify(e.Message); ok && c.Question != signal.WhyPending {
			add(e.About.Name)
		}
	}
	trouble := false
	for _, e := range s.LogEntries() {
		if bearsOn(e.Fact, signal.WhyNotScaledDown) {
			if trouble = true; e.Node != "" {
				add(e.Node)
			}
		}
	}
	if trouble && len(a.order) == before {
		add(snapshot.UnnamedNode)
	}
}

// subjects returns the objects that have events.
func subjects(s *snapshot.Snapshot) []snapshot.Ref {
	var refs []snapshot.Ref
	seen := map[snapshot.Ref]bool{}
	for _, e := range s.Events() {
		if !seen[e.About] {
			seen[e.About], refs = true, append(refs, e.About)
		}
	}
	return refs
}

// bearsOn reports whether a fact leaves open some answer to a question.
func bearsOn(f signal.Fact, q signal.Question) bool {
	causes := signal.Classification{Causes: f.Causes}.For(q)
	return slices.ContainsFunc(causes, func(id rules.ID) bool { return id != rules.Unknown })
}

// podOf returns the pod that a fact names.
func podOf(f signal.Fact) (snapshot.Ref, bool) {
	ref := snapshot.Ref{Kind: snapshot.KindPod, Name: f.Pod}
	if namespace, name, ok := strings.Cut(f.Pod, "/"); ok {
		ref.Namespace, ref.Name = namespace, name
	}
	return ref, ref.Name != ""
}

// showWaiting reports whether a pod's events, oldest first, end before it has started.
func showWaiting(events []*snapshot.Event) bool {
	waiting := false
	for _, e := range events {
		switch e.Reason {
		case "Started", "Killing", "Evicted", "Preempted", "Unhealthy":
			if !strings.HasPrefix(e.FieldPath, "spec.initContainers") {
				return false
			}
		case "Scheduled":
			waiting = false
		case "Pulling":
			waiting = true
		case reasonRefused, "NotTriggerScaleUp", "TriggeredScaleUp", "FailedScaleUp", "Nominated":
			waiting = waiting || nodeOf(events) == ""
		default:
			failure, failed := signal.ParseKubelet(e.Reason, e.Message)
			waiting = waiting || failed && failure.Problem != signal.CrashLoop || e.Reason == "" && e.Warning
		}
	}
	return waiting
}

func nodeOf(events []*snapshot.Event) string {
	for _, e := range slices.Backward(events) {
		if m := assignedRE().FindStringSubmatch(e.Message); m != nil {
			return m[3]
		}
	}
	return ""
}

// onlyWorkload returns the input's workload, if it has one and no more.
func (a *adder) onlyWorkload() *snapshot.Workload {
	all := slices.Concat(a.whole.Deployments.All(), a.whole.StatefulSets.All(), a.whole.DaemonSets.All(), a.whole.Jobs.All())
	if len(all) != 1 {
		return nil
	}
	return all[0]
}

// namedPod makes a pod of which nothing is known but its name, or not even that. If the input is one workload's
// manifest and the pod can be one of its own, it is.
func (a *adder) namedPod(ref snapshot.Ref) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: partialMeta(ref, snapshot.Named), Spec: corev1.PodSpec{SchedulerName: corev1.DefaultSchedulerName}}
	p.Status.Phase = corev1.PodPending
	if w := a.onlyWorkload(); w != nil && (ref.Name == snapshot.UnnamedPod || strings.HasPrefix(ref.Name, w.Name+"-")) {
		p.Labels, p.Spec = w.Template.Labels, *w.Template.Spec.DeepCopy()
		p.Annotations[snapshot.PartialAnnotation] = snapshot.Described
		p.Spec.SchedulerName = cmp.Or(p.Spec.SchedulerName, corev1.DefaultSchedulerName)
	}
	return p
}

// stalled makes a workload that wants a pod and has none. It returns nil for a kind that creates no pods.
func stalled(ref snapshot.Ref) metav1.Object {
	meta := partialMeta(ref, snapshot.Named)
	switch ref.Kind {
	case snapshot.KindReplicaSet:
		return &appsv1.ReplicaSet{ObjectMeta: meta}
	case snapshot.KindStatefulSet:
		return &appsv1.StatefulSet{ObjectMeta: meta}
	case snapshot.KindDaemonSet:
		return &appsv1.DaemonSet{ObjectMeta: meta, Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 1}}
	case snapshot.KindJob:
		return job(meta, block{{text: "Parallelism: 1"}}, corev1.PodTemplateSpec{}, nil)
	}
	return nil
}

// complete gives a pod what its events tell and its description does not: its age, its node, and the scheduler's verdict.
func complete(p *corev1.Pod, events []*snapshot.Event) {
	for _, e := range events {
		if !e.First.IsZero() && (p.CreationTimestamp.IsZero() || e.First.Before(p.CreationTimestamp.Time)) {
			p.CreationTimestamp = metav1.NewTime(e.First)
		}
	}
	if started := p.Status.StartTime; started != nil && (p.CreationTimestamp.IsZero() || started.Before(&p.CreationTimestamp)) {
		p.CreationTimestamp = *started
	}
	if !isWhole(p) {
		p.Spec.NodeName = cmp.Or(p.Spec.NodeName, nodeOf(events))
	}
	if p.Spec.NodeName != "" {
		return
	}
	for _, e := range slices.Backward(events) {
		if _, ok := signal.ParseScheduling(e.Message); ok && e.Reason == reasonRefused {
			p.Status.Conditions = []corev1.PodCondition{{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
				Message: e.Message, LastTransitionTime: p.CreationTimestamp,
			}}
			return
		}
	}
}
