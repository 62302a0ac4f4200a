package pending

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/fit"
	"example.com/why-pending/internal/fleet"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
	"example.com/why-pending/rules"
)

// multiplied returns the cluster with more nodes like each of its own, which hold some of its pods and a filler of some size.
func multiplied(s *snapshot.Snapshot, random *rand.Rand) *snapshot.Snapshot {
	var b snapshot.Builder
	for obj := range s.Objects() {
		b.Add(snapshot.Wire(obj))
	}
	for _, n := range s.Nodes.All() {
		for i := range 5 {
			twin := n.DeepCopy()
			twin.Name = fmt.Sprintf("%s-%d", n.Name, i)
			if twin.Labels[corev1.LabelHostname] != "" {
				twin.Labels[corev1.LabelHostname] = twin.Name
			}
			b.Add(twin)
			for _, p := range s.PodsOn(n.Name) {
				if p.Daemon() || random.IntN(40) > 0 {
					again := p.Object().DeepCopy()
					again.Name, again.Spec.NodeName = fmt.Sprintf("%s-%d", p.Name, i), twin.Name
					b.Add(again)
				}
			}
			filler := &corev1.Pod{Spec: corev1.PodSpec{NodeName: twin.Name, Containers: make([]corev1.Container, 1)}}
			filler.Status.Phase = corev1.PodRunning
			filler.Namespace, filler.Name = "filler", twin.Name
			filler.Spec.Containers[0].Resources.Requests = snapshot.Resources{"cpu": random.Int64N(300), "memory": random.Int64N(1 << 30)}.List()
			b.Add(filler)
		}
	}
	for kind, coverage := range s.Coverages() {
		b.Cover(kind, coverage)
	}
	return b.Build(s.Context)
}

func TestSamplesGiveTheAnswerOfAllNodes(t *testing.T) {
	type result struct {
		Reports []rules.Report
		Wanted  []string
	}
	answer := func(s *snapshot.Snapshot, sampled bool) result {
		c := &cluster{s: s, base: s, many: sampled, opts: Options{Wants: &snapshot.Wants{}}}
		reports := diagnose(c.inquiries(Waiting(s, "", nil)))
		nodes, _, _ := c.opts.Wants.List()
		return result{reports, slices.Sorted(slices.Values(nodes))}
	}
	spared := 0
	for i, question := range testcluster.Questions(t, "*") {
		if question.Command != "why-pending" || testing.Short() && i%10 != 0 {
			continue
		}
		random := rand.New(rand.NewPCG(uint64(i), 0))
		whole := multiplied(question.Snapshot(t), random)
		for name, s := range map[string]*snapshot.Snapshot{"every pod read": whole, "no node's pods read": unreadRoom(whole)} {
			if diff := cmp.Diff(answer(s, false), answer(s, true)); diff != "" {
				t.Errorf("%s, %s (-all nodes +samples):\n%s", question.Name, name, diff)
			}
		}
		for _, p := range whole.Unscheduled() {
			q := (&cluster{s: whole, many: true}).about(p)
			q.fleet, q.check = fleet.Of(whole), fit.Prepare(whole, p)
			q.survey()
			for _, v := range q.views {
				spared += countNodes(v.sites) - len(v.sites)
			}
		}
	}
	if spared == 0 {
		t.Error("no sample stood for another node")
	}
}

// unreadRoom returns the cluster as the first stages of a large one give it: with only the pods that have no node.
func unreadRoom(s *snapshot.Snapshot) *snapshot.Snapshot {
	var b snapshot.Builder
	for obj := range s.Objects() {
		if p, ok := obj.(*snapshot.Pod); !ok || p.NodeName == "" {
			b.Add(snapshot.Wire(obj))
		}
	}
	for kind, coverage := range s.Coverages() {
		if kind != snapshot.KindPod {
			b.Cover(kind, coverage)
		}
	}
	return b.Build(s.Context)
}
