package rollout_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/rollout"
	"example.com/why-pending/internal/testcluster"
)

func cores(n string) string {
	return "containers: [{name: main, resources: {requests: {cpu: " + n + "}}}]"
}

func unavailable(n int) string {
	return fmt.Sprintf("strategy: {rollingUpdate: {maxUnavailable: %d}}", n)
}

func TestSettle(t *testing.T) {
	dropAffinity := func(t *corev1.PodTemplateSpec) { t.Spec.Affinity = nil }
	newImage := func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = "new" }
	web, apart := testcluster.Web, testcluster.OnePerNode
	const quota = "\n---\n{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: shop, name: q}, spec: {hard: {pods: %d}}, status: {used: {pods: 2}}}"
	tests := []struct {
		name, cluster string
		edit          func(*corev1.PodTemplateSpec)
		want          string
	}{
		{"a Pending pod that fits is placed", web("Deployment", cores("2"), "", "n1", ""), nil, "2 new, 0 old"},
		{"one that does not stays", web("Deployment", cores("3"), "", "n1", "n2", ""), nil, "2 new, 0 old, stuck"},
		{"old pods still repel new ones", web("Deployment", apart, "", "n1", "n2", ""), dropAffinity, "0 new, 3 old, stuck"},
		{"the Pending pod uses up maxUnavailable", web("Deployment", apart, unavailable(1), "n1", "n2", ""), dropAffinity, "0 new, 2 old, stuck"},
		{"one more lets the rollout through", web("Deployment", apart, unavailable(2), "n1", "n2", ""), dropAffinity, "3 new, 0 old"},
		{"Recreate stops every old pod", web("Deployment", apart, "strategy: {type: Recreate}", "n1", "n2", ""), dropAffinity, "3 new, 0 old"},
		{"a surge needs room", web("Deployment", cores("3"), "", "n1", "n2"), newImage, "0 new, 2 old, stuck"},
		{"a surge needs quota", web("Deployment", cores("1"), "", "n1", "n2") + fmt.Sprintf(quota, 2), newImage, "0 new, 2 old, refused"},
		{"old pods give their quota back", web("Deployment", cores("1"), "", "n1", "n2") + fmt.Sprintf(quota, 3), newImage, "2 new, 0 old"},
		{"a StatefulSet does not roll past a Pending pod", web("StatefulSet", apart, "", "n1", "n2", ""), dropAffinity, "0 new, 3 old, stuck"},
		{"a StatefulSet replaces in place", web("StatefulSet", cores("3"), "", "n1", "n2"), newImage, "2 new, 0 old"},
		{"a partition keeps old pods", web("StatefulSet", cores("3"), "updateStrategy: {rollingUpdate: {partition: 1}}", "n1", "n2"), newImage, "1 new, 1 old, in doubt"},
		{"a paused Deployment", web("Deployment", cores("1"), "paused: true", "n1"), newImage, "1 new, 0 old, in doubt"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := testcluster.Load(t, testcluster.Node("n1"), testcluster.Node("n2"), tt.cluster)
			pod, world := s.Pod("shop", "web-0"), s.Fork()
			if tt.edit != nil {
				plan, err := change.Apply(s, change.Change{Steps: []change.Step{change.Pods{Of: pod, Edit: tt.edit}}})
				if err != nil {
					t.Fatal(err)
				}
				world = plan.World
			}
			sim := rollout.New(s, world, nil)
			result := sim.Settle(s.WorkloadOf(pod))
			got := fmt.Sprintf("%d new, %d old", result.New, result.Old)
			switch {
			case result.Refusal != nil:
				got += ", refused"
			case result.Stuck != nil:
				got += ", stuck"
			case sim.Doubt != "":
				got += ", in doubt"
			}
			if got != tt.want {
				t.Errorf("got %s, want %s", got, tt.want)
			}
		})
	}
}

func TestWhereTheFirstOfAGroupLandsIsInDoubtIfItMatters(t *testing.T) {
	const together = ", affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"
	other := "{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: other}, spec: {nodeName: n1, " + cores("2") + "}}"
	// n1 has 2 cores free, and n2 has 4.
	for cpu, want := range map[string]bool{"1": false, "2": true, "3": false} {
		s := testcluster.Load(t, testcluster.Node("n1"), testcluster.Node("n2"), other, testcluster.Web("Deployment", cores(cpu)+together, "", "", ""))
		sim := rollout.New(s, s.Fork(), nil)
		if sim.Settle(s.Deployments.Get("shop", "web")); (sim.Doubt != "") != want {
			t.Errorf("two replicas of %s cores: the doubt is %q", cpu, sim.Doubt)
		}
	}
}

func TestAFailedSurgeDoesNotChangeTheOrderOfNodes(t *testing.T) {
	for _, strategy := range []string{"strategy: {type: Recreate}", unavailable(2)} {
		full := "{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: other}, spec: {nodeName: n1, " + cores("4") + "}}"
		s := testcluster.Load(t, testcluster.Node("n1"), testcluster.Node("n2"), testcluster.Node("n3"), full, testcluster.Web("Deployment", cores("3"), strategy, "n2", "n3"))
		newImage := func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = "new" }
		plan, err := change.Apply(s, change.Change{Steps: []change.Step{change.Pods{Of: s.Pod("shop", "web-0"), Edit: newImage}}})
		if err != nil {
			t.Fatal(err)
		}
		if placed := rollout.New(s, plan.World, nil).Settle(s.Deployments.Get("shop", "web")).Placed; len(placed) != 2 || placed[0].NodeName != "n2" {
			t.Errorf("%s: %d are placed, and the first is not on n2", strategy, len(placed))
		}
	}
}

func TestOnlyLowerPriorityIsPreempted(t *testing.T) {
	for spec, want := range map[string]int{"priority: 10": 0, "priority: 11": 1, "priority: 11, preemptionPolicy: Never": 0} {
		s := testcluster.Load(t, testcluster.Node("n1"), testcluster.Web("Deployment", cores("3")+", priority: 10", "", "n1"),
			"{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: p}, spec: {"+cores("2")+", "+spec+"}}")
		sim := rollout.New(s, s.Fork(), nil)
		if result := sim.Settle(s.Pod("shop", "p")); sim.Preempted != want || len(result.Placed) != want {
			t.Errorf("%s: %d evicted and %d placed, want %d", spec, sim.Preempted, len(result.Placed), want)
		}
	}
}

func TestFenceposts(t *testing.T) {
	for _, tt := range []struct {
		replicas           int
		strategy           string
		surge, unavailable int
	}{{3, "", 1, 0}, {4, "", 1, 1}, {5, "", 2, 1}, {3, "strategy: {rollingUpdate: {maxSurge: 0}}", 0, 1}, {2, unavailable(9), 1, 2}} {
		s := testcluster.Load(t, testcluster.Web("Deployment", cores("1"), tt.strategy, make([]string, tt.replicas)...))
		if surge, unavailable := rollout.Fenceposts(s.Deployments.Get("shop", "web")); surge != tt.surge || unavailable != tt.unavailable {
			t.Errorf("%+v: got %d and %d", tt, surge, unavailable)
		}
	}
}
