package bigcluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// The scheduler's words for why a node is refused.
const (
	tainted    = "node(s) had untolerated taint(s)"
	unselected = "node(s) didn't match Pod's node affinity/selector"
	repelled   = "node(s) didn't match pod anti-affinity rules"

	notTriggered = "pod didn't trigger scale-up: 4 " + tainted + ", 1 max node group size reached, "
)

// plantRunning fills the nodes that the questions are about, and returns the
// StatefulSet that has a pod in every zone and wants a fourth.
func (g *generator) plantRunning() *workload {
	edge, olap, stores := g.pool("edge"), g.pool("olap"), g.pool("memory").nodes[:3]
	gateway := &workload{namespace: "edge", name: "gateway", request: size{500, 1024}, hosts: edge.nodes[:1], spec: corev1.PodSpec{Tolerations: edge.tolerations()}}
	g.deployment(gateway)
	g.budget(gateway, 0)
	g.fill(gateway.hosts, size{2400, 3000}, unconstrained)

	cube := &workload{namespace: "olap", name: "cube", request: size{1000, 24576}, hosts: olap.nodes[:1], planted: true, spec: corev1.PodSpec{Tolerations: olap.tolerations()}}
	g.deployment(cube)
	g.fill(cube.hosts, size{2400, 3000}, unconstrained)

	ledger := &workload{namespace: "ledger", name: "ledger", request: size{250, 32768}, hosts: stores, pending: 1, spec: corev1.PodSpec{Affinity: apart("ledger", corev1.LabelTopologyZone)}}
	beside := size{6000, 16000}
	if g.Underused {
		ledger.request, beside = size{250, 16384}, size{2400, 8000}
	}
	g.statefulSet(ledger)
	g.fill(stores, beside, g.constrain)
	return ledger
}

// tooMuchCPU is more than any node in use has free, and less than a new node of 16 cores has.
func (g *generator) tooMuchCPU() int64 {
	if g.Underused {
		return 12000
	}
	return 5100
}

func (g *generator) plantPending(ledger *workload) {
	groups := "6 Insufficient memory, 9 " + repelled
	if g.Underused {
		groups = "15 " + repelled
	}
	g.wait(ledger, 41*time.Minute, "NotTriggerScaleUp", notTriggered+groups)
	for _, w := range []*workload{
		{namespace: "payments", name: "settlement", request: size{100, 128}},
		{namespace: "search", name: "indexer", request: size{g.tooMuchCPU(), 8192}},
	} {
		w.pending, w.planted, w.spec.NodeSelector = 1, true, map[string]string{poolLabel: w.namespace}
		g.deployment(w)
		g.wait(w, 20*time.Minute, "NotTriggerScaleUp", notTriggered+"15 "+unselected)
	}
}

// burst emits the pods for which a pool is growing.
func (g *generator) burst() {
	pods, p := g.Nodes/5, g.pool("apps00")
	perNode := int((p.machine.allocatable.cpu - 250) / g.tooMuchCPU())
	p.adding = (pods + perNode - 1) / perNode
	growth := fmt.Sprintf("pod triggered scale-up: [{%s %d->%d (max: %d)}]", scaleSet(p.name), len(p.nodes), len(p.nodes)+p.adding, p.maximum())

	workloads, step := 10, 512
	if g.DistinctPending {
		workloads, step = pods, 1
	}
	for i := range workloads {
		w := &workload{
			namespace: "render", name: fmt.Sprintf("render-%d", i),
			request: size{g.tooMuchCPU(), int64(4096 + step*i)}, pending: (pods - i + workloads - 1) / workloads,
		}
		g.deployment(w)
		g.wait(w, 40*time.Second, "TriggeredScaleUp", growth)
	}
}

// wait emits the workload's pending pods, with the scheduler's event and the autoscaler's.
func (g *generator) wait(w *workload, age time.Duration, autoscalerReason, autoscalerMessage string) {
	message := g.schedulerMessage(w)
	for range w.pending {
		pod := g.pod(w, "", age, corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message, LastTransitionTime: g.ago(age),
		}}})
		g.event(pod, corev1.DefaultSchedulerName, "FailedScheduling", message, min(age, 200*time.Second))
		g.event(pod, "cluster-autoscaler", autoscalerReason, autoscalerMessage, 30*time.Second)
	}
}

func (g *generator) schedulerMessage(w *workload) string {
	counts := map[string]int{}
	for _, n := range g.nodes {
		for _, reason := range w.refusals(n) {
			counts[reason]++
		}
	}
	var parts []string
	for reason, count := range counts {
		parts = append(parts, fmt.Sprint(count, " ", reason))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s.", len(g.nodes), strings.Join(parts, ", "))
}

// refusals returns what the first filter to refuse the node says. It knows
// only the pending pods here, none of which tolerates a node's taint.
func (w *workload) refusals(n *node) []string {
	if len(n.pool.taints) > 0 {
		return []string{tainted}
	}
	if name, ok := w.spec.NodeSelector[poolLabel]; ok && name != n.pool.name {
		return []string{unselected}
	}
	var reasons []string
	if w.request.cpu > n.free.cpu {
		reasons = append(reasons, "Insufficient cpu")
	}
	if w.request.memory > n.free.memory {
		reasons = append(reasons, "Insufficient memory")
	}
	if reasons == nil && w.spec.Affinity != nil {
		return []string{repelled}
	}
	return reasons
}

const (
	nodeClassYAML = `
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
spec: {imageFamily: Ubuntu2204, osDiskSizeGB: 128}
status: {conditions: [{type: Ready, status: "True", reason: Ready}]}`

	nodePoolYAML = `
apiVersion: karpenter.sh/v1
kind: NodePool
spec:
  disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 0s, budgets: [{nodes: 10%%}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}
      taints: [{key: team, value: %s, effect: NoSchedule}]
      requirements:
      - {key: kubernetes.io/os, operator: In, values: [linux]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
      - {key: topology.kubernetes.io/zone, operator: In, values: [%s, %s, %s]}
status: {conditions: [{type: Ready, status: "True", reason: Ready}]}`
)

func (g *generator) nodePools() {
	if g.NodePools == 0 {
		return
	}
	g.custom("default", nodeClassYAML)
	for i := range g.NodePools {
		g.custom(team(i), fmt.Sprintf(nodePoolYAML, team(i), zone(0), zone(1), zone(2)))
	}
	w := &workload{
		namespace: "genomics", name: "assembler", request: size{4_000_000, 8192}, pending: 1, planted: true,
		spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "team", Operator: corev1.TolerationOpExists}}},
	}
	g.deployment(w)
	g.wait(w, 10*time.Minute, "NotTriggerScaleUp", notTriggered+"15 Insufficient cpu")
}

func (g *generator) custom(name, manifest string) {
	object := &unstructured.Unstructured{}
	must(object, yaml.Unmarshal([]byte(manifest), object))
	meta := g.meta("", name, 90*day, nil)
	object.SetName(name)
	object.SetUID(meta.UID)
	object.SetCreationTimestamp(meta.CreationTimestamp)
	g.emit(object)
}
