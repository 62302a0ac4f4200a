package fixes

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/internal/gather/files"
	"example.com/why-pending/internal/testcluster"
	"example.com/why-pending/rules"
)

// TestRecordedCases loads the clusters without an autoscaler, which were not built with these fixes in mind, and lets the real controllers take over.
func TestRecordedCases(t *testing.T) {
	if !*all {
		t.Skip("needs -all")
	}
	b := newBench(t)
	for _, q := range testcluster.Questions(t, "sched-*") {
		s := q.Snapshot(t)
		target := subject{namespace: q.Namespace(), kind: "pod", name: q.Subject()}
		if kind, name, ok := strings.Cut(q.Subject(), "/"); ok {
			target.kind, target.name = kind, name
		} else if pod := s.Pod(target.namespace, target.name); pod.NodeName != "" {
			continue // the pretend kubelet would start it
		} else if w := s.WorkloadOf(pod); w != nil {
			target.kind, target.name = strings.ToLower(string(w.Kind)), w.Name
		}
		// This server has no webhook, and does not look up ServiceAccounts.
		if q.Causes[0].Verdict() != rules.Blocked || strings.Contains(q.Name, "webhook") || strings.Contains(q.Name, "service-account") {
			continue
		}
		t.Run(q.Name, func(t *testing.T) {
			b.tryFixes(t, true, func(t *testing.T) (subject, rules.Report) {
				b.start(t, lab.Options{}, objectsOf(t, q)...)
				return target, b.awaitCause(t, target, q.Causes...)
			})
		})
	}
}

// objectsOf returns a case's objects, with its times moved to now.
func objectsOf(t *testing.T, q testcluster.Question) []lab.Object {
	t.Helper()
	reader, err := files.Text(files.Input{Name: q.Cluster})
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	text, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	objects, err := lab.Decode(text, time.Since(q.At).Truncate(time.Second))
	if err != nil {
		t.Fatal(err)
	}
	for i, object := range objects {
		if object.GetObjectKind().GroupVersionKind().Kind == "Node" {
			objects[i] = withoutCordonTaint(t, object.(*unstructured.Unstructured))
		}
	}
	return objects
}

// withoutCordonTaint leaves a cordon to spec.unschedulable alone, since the controller that would take its taint off does not run here.
func withoutCordonTaint(t *testing.T, saved *unstructured.Unstructured) *corev1.Node {
	t.Helper()
	var node corev1.Node
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(saved.Object, &node); err != nil {
		t.Fatal(err)
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable })
	return &node
}
