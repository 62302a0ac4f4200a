package paste_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"example.com/why-pending/internal/gather/files"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
)

// printed returns the fields of an object that kubectl describe prints and a rule reads.
func printed(obj snapshot.Object) any {
	spec := func(s *snapshot.Spec) any {
		tolerations := slices.Clone(s.Tolerations)
		for i := range tolerations {
			if tolerations[i].Operator == corev1.TolerationOpEqual {
				tolerations[i].Operator = ""
			}
		}
		var more []string
		for _, c := range s.TopologySpreadConstraints {
			more = append(more, c.TopologyKey+string(c.WhenUnsatisfiable)+snapshot.Selector(c.LabelSelector).String())
		}
		for _, v := range s.Volumes {
			more = append(more, v.Name+v.PersistentVolumeClaim.String())
		}
		for _, c := range s.Containers {
			for _, p := range c.Ports {
				more = append(more, (&corev1.ContainerPort{HostPort: p.HostPort}).String())
			}
		}
		slices.Sort(more)
		slices.SortStableFunc(tolerations, func(a, b corev1.Toleration) int { return strings.Compare(a.Key, b.Key) })
		return []any{s.Requests, s.NodeSelector, tolerations, s.PriorityClassName, more}
	}
	switch o := obj.(type) {
	case *snapshot.Pod:
		if o.Annotations[snapshot.PartialAnnotation] == snapshot.Named {
			return nil
		}
		return []any{o.Labels, o.NodeName, o.Phase, o.Ready, o.Priority(), o.Owner.Kind, o.Owner.Name, spec(o.Spec)}
	case *snapshot.Node:
		return []any{o.Labels, o.Allocatable, o.Spec, o.Ready(), o.Status.NodeInfo}
	case *snapshot.Workload:
		return []any{o.Replicas, o.Current, snapshot.Selector(o.Selector).String(), o.Template.Labels, spec(o.Template.Spec), o.Rollout}
	case *corev1.PersistentVolumeClaim:
		return []any{o.Spec.VolumeName, o.Spec.StorageClassName, o.Status.Phase}
	case *corev1.PersistentVolume:
		return []any{o.Spec.NodeAffinity, o.Spec.CSI, o.Spec.ClaimRef.Name}
	case *policyv1.PodDisruptionBudget:
		return []any{o.Spec.MinAvailable, o.Spec.MaxUnavailable, snapshot.Selector(o.Spec.Selector).String(), o.Status.DisruptionsAllowed, o.Status.ExpectedPods}
	case *snapshot.NodePool:
		return []any{o.APIVersion, o.Spec, o.Status}
	case *snapshot.NodeClaim:
		return []any{o.Labels, o.Spec, o.Status}
	}
	return nil
}

// Each file is what kubectl 1.34.3 printed for describe and get events, with the case of that name in a real API server.
func TestDescriptionsAgreeWithTheObjects(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt.gz")
	compared := map[snapshot.Kind]int{}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".txt.gz")
		saved, err := files.Read(t.Context(), []files.Input{{Name: path}}, time.Time{})
		if err != nil || len(saved.Warnings) > 0 {
			t.Fatalf("%s: %v, %+v", name, err, saved)
		}
		whole, pasted := testcluster.Case(t, name), saved.Snapshot()
		for obj := range pasted.Objects() {
			ref := snapshot.RefOf(obj)
			actual, ok := whole.Find(ref)
			if !ok && ref.Kind != snapshot.KindEvent {
				t.Errorf("%s: there is no %s", name, ref)
			}
			if got := printed(obj); ok && got != nil {
				compared[ref.Kind]++
				// The times were moved when the case was loaded.
				if diff := cmp.Diff(printed(actual), got, cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(time.Time{})); diff != "" {
					t.Errorf("%s: %s (-real +pasted):\n%s", name, ref, diff)
				}
			}
		}
		for _, n := range whole.Nodes.All() {
			if diff := cmp.Diff(used(whole, n.Name), used(pasted, n.Name)); diff != "" || !pasted.KnowsPodsOn(n) {
				t.Errorf("%s: the room on %s is unknown or differs (-real +pasted):\n%s", name, n.Name, diff)
			}
		}
		for _, e := range whole.Events() {
			same := func(p *snapshot.Event) bool { return p.Reason == e.Reason && p.Message == strings.TrimSpace(e.Message) }
			if !slices.ContainsFunc(pasted.EventsOn(e.About, ""), same) {
				t.Errorf("%s: %s lacks its event %q", name, e.About, e.Message)
			}
		}
	}
	if len(compared) != 10 {
		t.Errorf("compared %v, want ten kinds", compared)
	}
}

func used(s *snapshot.Snapshot, node string) snapshot.Resources {
	sum := snapshot.Resources{}
	for p := range s.Pods() {
		for name, amount := range p.Requests {
			if p.NodeName == node && !p.Finished() && amount > 0 {
				sum[name] += amount
			}
		}
	}
	return sum
}
