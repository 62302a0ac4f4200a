package bigcluster

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/e2e/internal/lab"
)

var hardest = Options{Nodes: MinNodes, Underused: true, Constrained: true, NodePools: 50, DistinctPending: true}

func TestSizeLimits(t *testing.T) {
	for nodes, valid := range map[int]bool{MinNodes - 1: false, MinNodes: true, MaxNodes: true, MaxNodes + 1: false} {
		if _, err := New(Options{Nodes: nodes}); (err == nil) != valid {
			t.Errorf("New(%d nodes): error %v, want valid=%t", nodes, err, valid)
		}
	}
}

func TestNodesAreFilled(t *testing.T) {
	tests := []struct {
		name      string
		options   Options
		underused int
	}{
		{"only the two planted nodes are underused", Options{Nodes: 137}, 2},
		{"or all are", hardest, MinNodes},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			g := newGenerator(tt.options, func(lab.Object) bool { return true })
			g.generate()
			underused := 0
			for _, n := range g.nodes {
				_, percent := n.utilization()
				if n.pods != podsPerNode || percent > 100 {
					t.Errorf("%s has %d pods and is %.0f%% used", n.name, n.pods, percent)
				}
				if percent < 50 {
					underused++
				}
			}
			if len(g.nodes) != tt.options.Nodes || underused != tt.underused {
				t.Errorf("%d of %d nodes are underused, want %d of %d", underused, len(g.nodes), tt.underused, tt.options.Nodes)
			}
		})
	}
}

// Each Write generates the cluster anew, so this also shows that it does not vary.
func TestFormatsHoldTheSameCluster(t *testing.T) {
	cluster := must(New(Options{Nodes: MinNodes, NodePools: 1}))
	var want []lab.Object
	for _, format := range []Format{JSONLines, JSONList, YAMLList} {
		var saved bytes.Buffer
		if err := cluster.Write(&saved, format); err != nil {
			t.Fatal(err)
		}
		got, err := lab.Decode(saved.Bytes(), 0)
		if err != nil || len(got) < MinNodes*podsPerNode {
			t.Fatalf("%s: %d objects, error %v", format, len(got), err)
		}
		if want == nil {
			want = got
		} else if !reflect.DeepEqual(want, got) {
			t.Errorf("%s differs from %s", format, JSONLines)
		}
	}
}

func TestLogHasTheSizeAskedAndEndsNow(t *testing.T) {
	const atLeast = 100_000
	var log strings.Builder
	if err := must(New(Options{Nodes: MinNodes})).WriteLog(&log, atLeast); err != nil {
		t.Fatal(err)
	}
	lines := slices.Collect(strings.Lines(log.String()))
	if last := lines[len(lines)-1]; log.Len() < atLeast || log.Len() > atLeast*1.2 || !strings.HasPrefix(last, "I0601 11:59:55.") {
		t.Errorf("the log has %d bytes and ends in %s", log.Len(), last)
	}
}

func TestRealSchedulerRefusesThePendingPodsInTheSameWords(t *testing.T) {
	for name, options := range map[string]Options{"plain": {Nodes: MinNodes}, "hardest": hardest} {
		t.Run(name, func(t *testing.T) {
			options.Now = time.Now()
			cluster := must(New(options))
			var settled []lab.Object
			var pending []*corev1.Pod
			for object := range cluster.Objects() {
				if pod, ok := object.(*corev1.Pod); ok && !lab.Bound(pod) {
					pending = append(pending, pod)
				} else {
					settled = append(settled, object)
				}
			}
			c := lab.Start(t, lab.Options{})
			if err := c.Load(t.Context(), slices.Values(settled)); err != nil {
				t.Fatal(err)
			}
			c.StartScheduler(t)
			for _, pod := range pending {
				c.Create(t, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels}, Spec: pod.Spec})
				got := c.WaitForPod(t, pod.Namespace, pod.Name, lab.Decided)
				if !strings.HasPrefix(lab.Refusal(got), lab.Refusal(pod)) {
					t.Errorf("%s is on node %q with message\n%s\nwant\n%s", pod.Name, got.Spec.NodeName, lab.Refusal(got), lab.Refusal(pod))
				}
			}
			for _, q := range cluster.Questions() {
				if kind := map[string]string{"why-pending": "pods", "why-not-scaled-down": "nodes"}[q.Command]; c.Admin.Kubectl(t, append([]string{"get", kind}, q.Args...)...).OK(t) == "" {
					t.Errorf("question %q has no subject", q.Name)
				}
			}
		})
	}
}
