package drain

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
)

func node(name, cpu string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s}},
status: {allocatable: {cpu: %q, memory: 1Gi, pods: "10"}, conditions: [{type: Ready, status: "True"}]}}`, name, cpu)
}

// pod is of app=web. more is further fields of its spec.
func pod(name, node, cpu, ready, more string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: %s, labels: {app: web, name: %[1]s},
ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]},
spec: {nodeName: %s, containers: [{name: main, resources: {requests: {cpu: %q}}}], %s},
status: {phase: Running, conditions: [{type: Ready, status: %q}]}}`, name, node, cpu, more, ready)
}

func budget(name, spec, status string) string {
	return fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: shop, name: %s},
spec: {selector: {matchLabels: {app: web}}, %s}, status: {%s}}`, name, spec, status)
}

// web is a ReplicaSet of three, of which the last is not ready.
var web = []string{
	`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {namespace: shop, name: web}, spec: {replicas: 3}}`,
	pod("one", "a", "1", "True", ""), pod("two", "a", "1", "True", ""), pod("sick", "a", "1", "False", ""),
}

func TestRefusing(t *testing.T) {
	tests := []struct {
		name    string
		budgets []string
		want    []string
	}{
		{name: "no budget"},
		{name: "one to spare", budgets: []string{budget("a", "minAvailable: 1", "")}},
		{name: "none to spare, but the unready pod may go", budgets: []string{budget("a", "minAvailable: 2", "")}, want: []string{"one"}},
		{name: "too few are healthy", budgets: []string{budget("a", "minAvailable: 3", "")}, want: []string{"one", "sick"}},
		{name: "AlwaysAllow", budgets: []string{budget("a", "minAvailable: 3, unhealthyPodEvictionPolicy: AlwaysAllow", "")}, want: []string{"one"}},
		{name: "33% of three rounds up to one", budgets: []string{budget("a", "maxUnavailable: 33%", "")}, want: []string{"one"}},
		{name: "34% rounds up to two", budgets: []string{budget("a", "maxUnavailable: 34%", "")}},
		{name: "the status is believed", budgets: []string{budget("a", "minAvailable: 3", "expectedPods: 9, currentHealthy: 8, desiredHealthy: 3, disruptionsAllowed: 5")}},
		{name: "two budgets", budgets: []string{budget("a", "minAvailable: 0", ""), budget("b", "minAvailable: 0", "")}, want: []string{"one", "sick"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := testcluster.Load(t, slices.Concat(web, tt.budgets)...)
			var got []string
			for _, name := range []string{"one", "sick"} {
				if NewBudgets(s).Refusing(s.Pod("shop", name)) != nil {
					got = append(got, name)
				}
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("refused (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAForkMovesTheStatus(t *testing.T) {
	// The status counts six pods more than were read.
	s := testcluster.Load(t, append(slices.Clip(web), budget("a", "minAvailable: 8", "expectedPods: 9, currentHealthy: 8, desiredHealthy: 8"))...)
	fork := s.Fork()
	fork.Bind(s.Pod("shop", "sick"), "a")
	before, after := NewBudgets(s).Of(s.Pod("shop", "one"))[0], NewBudgets(fork).Of(s.Pod("shop", "one"))[0]
	if before.Allowed != 0 || after.Healthy != 9 || after.Allowed != 1 {
		t.Errorf("%d allowed before, and %d with %d healthy after; want 0, 1 and 9", before.Allowed, after.Allowed, after.Healthy)
	}
}

func TestSimulate(t *testing.T) {
	const (
		follows = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {name: small}}}]}}"
		shuns   = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"
	)
	tests := []struct {
		name    string
		objects []string
		// big is further fields of the larger pod.
		big, avoid string
		left       []string
		crowded    bool
	}{
		{name: "an exact fit", objects: []string{node("b", "3")}},
		{name: "the pods take each other's room", objects: []string{node("b", "2999m")}, left: []string{"small"}, crowded: true},
		{name: "the largest goes first", objects: []string{node("b", "2"), node("c", "1")}},
		{name: "room in pieces", objects: []string{node("b", "1500m"), node("c", "1500m")}, left: []string{"big"}},
		{name: "an avoided node", objects: []string{node("b", "3")}, avoid: "b", left: []string{"big", "small"}},
		{name: "a pod follows one that moves later", objects: []string{node("b", "3")}, big: follows},
		{name: "a moved pod repels the next", objects: []string{node("b", "3")}, big: shuns, left: []string{"small"}, crowded: true},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := testcluster.Load(t, append(tt.objects, node("a", "8"), pod("big", "a", "2", "True", tt.big), pod("small", "a", "1", "True", ""))...)
			o := NewDestinations(s, nil).Simulate(Request{Node: s.Node("a"), Pods: s.PodsOn("a"), Avoid: func(n *snapshot.Node) bool { return n.Name == tt.avoid }})
			var left []string
			for _, p := range o.Left {
				left = append(left, p.Name)
			}
			if diff := cmp.Diff(tt.left, left); diff != "" {
				t.Fatalf("left (-want +got):\n%s", diff)
			}
			if len(left) > 0 && o.Why(o.Left[0]).Crowded != tt.crowded {
				t.Errorf("crowded is not %v", tt.crowded)
			}
		})
	}
}
