package property

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
	"example.com/why-pending/rules"
	"example.com/why-pending/rules/pending"
	"example.com/why-pending/rules/scaledown"
)

// TestMain makes every run draw the same cases, unless -rapid.seed names others.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// A world is a case taken apart, so that it can be built again in another way.
type world struct {
	question testcluster.Question
	subject  snapshot.Ref
	objects  []snapshot.Object
	coverage map[snapshot.Kind]snapshot.Coverage
	context  snapshot.Context
}

var kindsByPrefix = map[string]snapshot.Kind{
	"deployment": snapshot.KindDeployment, "statefulset": snapshot.KindStatefulSet, "daemonset": snapshot.KindDaemonSet, "job": snapshot.KindJob,
}

func worlds(t *testing.T) (all []world) {
	for i, q := range testcluster.Questions(t, "*") {
		if testing.Short() && i%10 != 0 {
			continue
		}
		s := q.Snapshot(t)
		subject := snapshot.Ref{Kind: snapshot.KindPod, Namespace: q.Namespace(), Name: q.Subject()}
		if prefix, name, ok := strings.Cut(q.Subject(), "/"); ok {
			subject.Kind, subject.Name = kindsByPrefix[prefix], name
		}
		if q.Command == "why-not-scaled-down" {
			subject = snapshot.Ref{Kind: snapshot.KindNode, Name: q.Subject()}
		}
		all = append(all, world{q, subject, slices.Collect(s.Objects()), s.Coverages(), s.Context})
	}
	return all
}

func draw(t *rapid.T, all []world) world {
	w := all[rapid.IntRange(0, len(all)-1).Draw(t, "case")]
	t.Log(w.question.Name)
	w.objects, w.coverage = slices.Clone(w.objects), maps.Clone(w.coverage)
	return w
}

// diagnose builds the world, with more objects, and answers its question.
func (w world) diagnose(more ...metav1.Object) rules.Report {
	var b snapshot.Builder
	for _, obj := range w.objects {
		b.Add(snapshot.Wire(obj))
	}
	for _, obj := range more {
		b.Add(obj)
	}
	for kind, coverage := range w.coverage {
		b.Cover(kind, coverage)
	}
	s := b.Build(w.context)
	subject, _ := s.Find(w.subject)
	if node, ok := subject.(*snapshot.Node); ok {
		return scaledown.Diagnose(s, []*snapshot.Node{node}, scaledown.Options{})[0]
	}
	return pending.Diagnose(s, []snapshot.Object{subject}, pending.Options{})[0]
}

// forbid takes a kind away, as missing rights would. The subject stays.
func (w *world) forbid(kind snapshot.Kind) {
	w.objects = slices.DeleteFunc(slices.Clone(w.objects), func(obj snapshot.Object) bool {
		return snapshot.KindOf(obj) == kind && snapshot.RefOf(obj) != w.subject
	})
	w.coverage = maps.Clone(w.coverage)
	w.coverage[kind] = snapshot.Coverage{Why: snapshot.Forbidden}
}

// confine takes away what a person with the rights of the subject's namespace alone cannot read.
func (w *world) confine() {
	home := w.subject.Namespace
	w.objects = slices.DeleteFunc(w.objects, func(obj snapshot.Object) bool {
		return snapshot.KindOf(obj).API().Namespaced && obj.GetNamespace() != home
	})
	for _, api := range snapshot.APIs() {
		if api.Namespaced && w.coverage[api.Kind].All {
			w.coverage[api.Kind] = snapshot.Coverage{Namespaces: []string{home}, Why: snapshot.Forbidden}
		} else if api.Namespaced {
			w.coverage[api.Kind] = snapshot.Coverage{Why: snapshot.Forbidden}
		}
	}
}

// overconfident returns a complaint if a report names another cause than the case's with certainty or, of a node, without saying what it lacked.
func (w world) overconfident(r rules.Report) string {
	switch {
	case slices.Contains(w.question.Causes, r.Cause.ID):
		return ""
	case r.Cause.Confidence != rules.Certain && w.subject.Kind == snapshot.KindNode && len(r.Missing)+len(r.Assumed) == 0:
		return fmt.Sprintf("%s: %s is wrong, and the report lacks nothing: %s", w.question.Name, r.Cause.ID, r.Cause.Summary)
	case r.Cause.Confidence != rules.Certain:
		return ""
	}
	return fmt.Sprintf("%s: %s is called certain, and the cause is %s: %s", w.question.Name, r.Cause.ID, w.question.Causes[0], r.Cause.Summary)
}

func TestProperties(t *testing.T) {
	all := worlds(t)
	t.Run("the order of objects does not change the report", rapid.MakeCheck(func(t *rapid.T) {
		w := draw(t, all)
		want := w.diagnose()
		w.objects = rapid.Permutation(w.objects).Draw(t, "order")
		if diff := cmp.Diff(want, w.diagnose()); diff != "" {
			t.Fatalf("report (-want +got):\n%s", diff)
		}
	}))
	t.Run("an unrelated pool, namespace or budget does not change the cause", rapid.MakeCheck(func(t *rapid.T) {
		w := draw(t, all)
		if got, want := w.diagnose(unrelated(t, w)...).Cause, w.diagnose().Cause; got.ID != want.ID {
			t.Fatalf("cause = %s (%s), want %s", got.ID, got.Summary, want.ID)
		}
	}))
	t.Run("less evidence never gives another cause called certain", rapid.MakeCheck(func(t *rapid.T) {
		w := draw(t, all)
		if rapid.Bool().Draw(t, "confined") {
			w.confine()
		}
		if rapid.Bool().Draw(t, "no log") {
			w.context.Log = nil
		}
		for _, kind := range rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(w.coverage))), 0, 12).Draw(t, "forbidden") {
			w.forbid(kind)
		}
		if complaint := w.overconfident(w.diagnose()); complaint != "" {
			t.Fatal(complaint)
		}
	}))
	t.Run("nor does the loss of any one kind, of the log, or of the other namespaces", func(t *testing.T) {
		for _, whole := range all {
			kinds := map[snapshot.Kind]bool{}
			for _, obj := range whole.objects {
				kinds[snapshot.KindOf(obj)] = true
			}
			try := func(lost string, lose func(*world)) {
				w := whole
				w.objects, w.coverage = slices.Clone(w.objects), maps.Clone(w.coverage)
				lose(&w)
				if complaint := w.overconfident(w.diagnose()); complaint != "" {
					t.Errorf("without %s: %s", lost, complaint)
				}
			}
			for _, kind := range slices.Sorted(maps.Keys(kinds)) {
				try(string(kind), func(w *world) { w.forbid(kind) })
			}
			try("the log", func(w *world) { w.context.Log = nil })
			try("other namespaces", (*world).confine)
		}
	})
}

// unrelated draws a namespace with a budget and a pod of its own, and perhaps a node that is kept for that pod.
func unrelated(t *rapid.T, w world) []metav1.Object {
	name := rapid.SampledFrom([]string{"aaa", "mmm", "zzz"}).Draw(t, "name") + "-unrelated"
	own := map[string]string{"team": name}
	objects := []metav1.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}},
		&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: rapid.SampledFrom([]string{name, "default", "shop"}).Draw(t, "budget's namespace")},
			Spec:       policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt(0)), Selector: &metav1.LabelSelector{MatchLabels: own}},
		},
	}
	// Any node at all bears on an empty cluster, and on the limits and the health that count nodes.
	countsNodes := slices.ContainsFunc(w.question.Causes, func(id rules.ID) bool {
		return id == rules.NoNodes || id == rules.ClusterLimitReached || id == rules.AutoscalerUnhealthy
	})
	if countsNodes || !rapid.Bool().Draw(t, "pool") {
		return objects
	}
	size := corev1.ResourceList{
		corev1.ResourceCPU: *resource.NewQuantity(rapid.Int64Range(1, 96).Draw(t, "cpu"), resource.DecimalSI), corev1.ResourcePods: resource.MustParse("110"),
		corev1.ResourceMemory: *resource.NewQuantity(rapid.Int64Range(1, 768).Draw(t, "GiB")<<30, resource.BinarySI),
	}
	born := metav1.NewTime(w.context.Now.AddDate(0, -1, 0))
	return append(objects, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: born, Labels: map[string]string{corev1.LabelHostname: name, "team": name}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "team", Value: name, Effect: corev1.TaintEffectNoSchedule}}},
		Status:     corev1.NodeStatus{Capacity: size, Allocatable: size, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: born}}},
	})
}
