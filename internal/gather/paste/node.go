package paste

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/lazy"
	"example.com/why-pending/internal/snapshot"
)

// A resident is a pod in the table of a node's description.
type resident struct {
	namespace, name string
	requests        corev1.ResourceList
	age             time.Duration
}

const momentPattern = `\w{3}, \d\d \w{3} \d{4} [\d:]{8} [+-]\d{4}`

var (
	taintRE     = lazy.MustCompile(`^([\w./-]+)(?:=([\w.-]*))?:(NoSchedule|PreferNoSchedule|NoExecute)$`)
	conditionRE = lazy.MustCompile(`^(\S+) +(True|False|Unknown) +(` + momentPattern + `) +(` + momentPattern + `) *(\S*) *(.*)$`)
	residentRE  = lazy.MustCompile(`^(\S+) +(\S+) +(\S+) \(-?\d+%\) +\S+ \(-?\d+%\) +(\S+) \(-?\d+%\) +\S+ \(-?\d+%\) *(\S*)$`)
)

func (r *reader) node(meta metav1.ObjectMeta, b block) described {
	n := &corev1.Node{ObjectMeta: meta}
	n.Spec = corev1.NodeSpec{ProviderID: b.value("ProviderID"), Unschedulable: b.value("Unschedulable") == "true"}
	n.Status = corev1.NodeStatus{Capacity: b.get("Capacity").resources(), Allocatable: b.get("Allocatable").resources()}
	n.Status.NodeInfo.KubeletVersion = b.get("System Info").body.value("Kubelet Version")
	if !b.has("Labels") || n.Status.Allocatable.Pods().IsZero() {
		n.Annotations[snapshot.PartialAnnotation] = snapshot.Named
	}
	for _, item := range b.get("Taints").items() {
		if m := taintRE().FindStringSubmatch(item); m != nil {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: m[1], Value: m[2], Effect: corev1.TaintEffect(m[3])})
		}
	}
	r.see(moment(b.get("Lease").body.value("RenewTime")))
	for _, l := range b.get("Conditions").body {
		if m := conditionRE().FindStringSubmatch(l.text); m != nil {
			heard, changed := moment(m[3]), moment(m[4])
			r.see(heard)
			r.see(changed)
			n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{
				Type: corev1.NodeConditionType(m[1]), Status: corev1.ConditionStatus(m[2]), Reason: m[5], Message: m[6],
				LastHeartbeatTime: metav1.NewTime(heard), LastTransitionTime: metav1.NewTime(changed),
			})
		}
	}
	table := b.get("Non-terminated Pods")
	pods := residents(table.body, b.get("Allocated resources").body)
	return described{object: n, residents: pods, allResidents: table.key != "" && len(pods) == int(number(strings.TrimPrefix(table.value, "(")))}
}

// drainingFor returns how long Karpenter has been draining a node, or nil. describe does not print that a node is being deleted.
func drainingFor(b block, events []event) *time.Duration {
	tainted := slices.ContainsFunc(b.get("Taints").items(), func(taint string) bool { return strings.HasPrefix(taint, "karpenter.sh/disrupt") })
	var longest *time.Duration
	for _, e := range events {
		if tainted && e.reason == "FailedDraining" && (longest == nil || e.first > *longest) {
			longest = &e.first
		}
	}
	return longest
}

// residents reads the table of pods. It gives only CPU and memory by pod, so the totals of the other resources
// are put on one pod, which keeps the node's room right.
func residents(table, totals block) []resident {
	var pods []resident
	holder := 0
	for _, l := range table {
		m := residentRE().FindStringSubmatch(l.text)
		if m == nil {
			continue
		}
		cpu, _ := quantity(m[3])
		memory, _ := quantity(m[4])
		old, _ := age(m[5])
		pods = append(pods, resident{m[1], m[2], corev1.ResourceList{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory}, old})
		if memory.Cmp(pods[holder].requests[corev1.ResourceMemory]) > 0 {
			holder = len(pods) - 1
		}
	}
	for _, l := range totals {
		if words := strings.Fields(l.text); len(pods) > 0 && len(words) > 2 && words[0] != "cpu" && words[0] != "memory" {
			if q, ok := quantity(words[1]); ok && !q.IsZero() {
				pods[holder].requests[corev1.ResourceName(words[0])] = q
			}
		}
	}
	return pods
}

func (r resident) pod(node string, now time.Time) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: partialMeta(snapshot.Ref{Namespace: r.namespace, Name: r.name}, snapshot.Named)}
	if kind, name := r.controller(node); kind != "" {
		p.OwnerReferences = controlledBy(string(kind), name)
	}
	if r.age > 0 {
		p.CreationTimestamp = metav1.NewTime(now.Add(-r.age))
	}
	p.Spec = corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: r.requests}}}}
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	return p
}
