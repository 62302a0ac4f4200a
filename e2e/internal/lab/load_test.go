package lab

import (
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const savedFile = "testdata/saved.yaml"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLoad(t *testing.T) {
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			c := Start(t, Options{Version: version})
			c.Create(t, Node("earlier", "1", "1Gi", nil))
			t.Run("objects read back as saved, and alone", func(t *testing.T) { readBack(t, c) })
			t.Run("times move", func(t *testing.T) { shifted(t, c) })
			t.Run("a wipe leaves nothing", func(t *testing.T) { wiped(t, c) })
			t.Run("the server can be used again", func(t *testing.T) { readBack(t, c) })
		})
	}
}

func readBack(t *testing.T, c *Cluster) {
	must(t, c.LoadFile(t.Context(), savedFile, time.Time{}))
	saved, err := os.ReadFile(savedFile)
	must(t, err)
	objects, err := Decode(saved, 0)
	must(t, err)
	if len(objects) != 3 {
		t.Fatalf("decoded %d objects, want 3", len(objects))
	}
	for _, object := range objects {
		want := object.(*unstructured.Unstructured)
		got, err := c.Dynamic.Resource(resourceOf(want.GroupVersionKind())).Namespace(want.GetNamespace()).
			Get(t.Context(), want.GetName(), metav1.GetOptions{ResourceVersion: "0"})
		must(t, err)
		got.SetResourceVersion("")
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", want.GetKind(), diff)
		}
	}
	if got := c.Admin.Kubectl(t, "get", "nodes,nodeclaims", "-o", "name").OK(t); got != "" {
		t.Errorf("the cluster also holds %s", got)
	}
}

func shifted(t *testing.T, c *Cluster) {
	earliest := time.Now().Add(-time.Hour - time.Second)
	must(t, c.LoadFile(t.Context(), savedFile, time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)))
	budget, err := c.Client.PolicyV1().PodDisruptionBudgets("default").Get(t.Context(), "cart", metav1.GetOptions{})
	must(t, err)
	if created := budget.CreationTimestamp.Time; created.Before(earliest) || time.Since(created) < time.Hour {
		t.Errorf("created at %s, want an hour ago", created)
	}
}

func wiped(t *testing.T, c *Cluster) {
	must(t, c.Wipe(t.Context()))
	cached := metav1.GetOptions{ResourceVersion: "0"}
	if _, err := c.Client.PolicyV1().PodDisruptionBudgets("default").Get(t.Context(), "cart", cached); !apierrors.IsNotFound(err) {
		t.Errorf("getting the budget: %v, want NotFound", err)
	}
	if _, err := c.Dynamic.Resource(NodePools).List(t.Context(), metav1.ListOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("listing NodePools: %v, want NotFound", err)
	}
	namespace, err := c.Client.CoreV1().Namespaces().Get(t.Context(), "default", cached)
	must(t, err)
	if team, ok := namespace.Labels["team"]; ok {
		t.Errorf("namespace default still has team=%s", team)
	}
}

func TestShift(t *testing.T) {
	tests := []struct{ name, text, want string }{
		{"RFC 3339 keeps its fraction", `"2026-06-01T23:30:00.250000Z"`, `"2026-06-02T00:30:00.250000Z"`},
		{"the autoscaler's status", `time: 2026-06-01 12:00:00.1 +0000 UTC`, `time: 2026-06-01 13:00:00.1 +0000 UTC`},
		{"a klog header", "I0601 23:30:00.000001 1 a.go:1] x", "I0602 00:30:00.000001 1 a.go:1] x"},
		{"the autoscaler's taint", `{"key":"ToBeDeletedByClusterAutoscaler","value":"1780000000"}`, `{"key":"ToBeDeletedByClusterAutoscaler","value":"1780003600"}`},
		{"another taint stays", `{"key":"build","value":"1780000000"}`, `{"key":"build","value":"1780000000"}`},
		{"what is no date stays", "2026-13-01T12:00:00Z", "2026-13-01T12:00:00Z"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := string(Shift([]byte(tt.text), time.Hour)); got != tt.want {
				t.Errorf("Shift() = %s, want %s", got, tt.want)
			}
		})
	}
}
