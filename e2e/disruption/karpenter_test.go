package disruption

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/rules"
)

var (
	full = flag.Bool("full", false, "run 100 decisions and every fix, not a sample")
	seed = flag.Uint64("seed", 1, "the seed of the generated islands")
)

// A bench is a control plane with Karpenter.
type bench struct {
	*lab.Cluster
	types string
}

func startKarpenter(t *testing.T) *bench {
	b := &bench{lab.Start(t, lab.Options{Scheduler: true, Controllers: true, Kubelet: true, Plugins: true}), writeTypes(t)}
	b.StartKarpenter(t, b.types)
	return b
}

func parse(t *testing.T, result lab.Result) map[string]rules.Report {
	t.Helper()
	var answer struct{ Reports []rules.Report }
	if err := json.Unmarshal([]byte(result.Stdout), &answer); err != nil {
		t.Fatalf("%s: %v\n%s", result.Command, err, result.Stderr)
	}
	byName := map[string]rules.Report{}
	for _, r := range answer.Reports {
		byName[r.Subject.Name] = r
	}
	return byName
}

// save writes the cluster as it will be once the gates are open, and returns the path.
// It leaves out events, so that the answer cannot be taken from Karpenter's own.
func (b *bench) save(t *testing.T) string {
	const kinds = "namespaces,nodes,pods,deployments,replicasets,pdb,nodepools,nodeclaims,kwoknodeclasses"
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON([]byte(b.Admin.Kubectl(t, "get", kinds, "-A", "-o", "json").OK(t))); err != nil {
		t.Fatal(err)
	}
	for _, o := range list.Items {
		if o.GetLabels()[gateKey] != "" {
			unstructured.RemoveNestedField(o.Object, "metadata", "annotations", doNotDisrupt)
		}
	}
	path := filepath.Join(t.TempDir(), "cluster.json")
	if err := os.WriteFile(path, must(list.MarshalJSON())(t), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (b *bench) openGates(t *testing.T) {
	b.Admin.Kubectl(t, "annotate", "nodes", "-l", gateKey, doNotDisrupt+"-").OK(t)
}

// awaitDrift waits for Karpenter to mark the claims that their pool's requirements exclude.
func (b *bench) awaitDrift(t *testing.T, islands []*island) {
	for _, is := range islands {
		if r := is.pool.Spec.Template.Spec.Requirements; len(r) > 1 && !slices.Contains(r[1].Values, "medium") {
			b.Admin.Kubectl(t, "wait", "--for=condition=Drifted", "nodeclaim/"+is.node.Name, "--timeout="+lab.Patience.String()).OK(t)
		}
	}
}

// watch returns the nodes that are left once Karpenter has stopped acting. It looks every 10 s and validates for 15 s,
// so 40 s without a change is a decision. While an expected removal is outstanding it is given much longer.
func (b *bench) watch(t *testing.T, expected []string) map[string]bool {
	left, state, changed, nudged := map[string]bool{}, "", time.Now(), time.Time{}
	err := b.Wait(t.Context(), time.Hour, func(ctx context.Context) error {
		nodes, err := b.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return err
		}
		clear(left)
		var parts []string
		for _, n := range nodes.Items {
			left[n.Name] = true
			parts = append(parts, fmt.Sprint(n.Name, slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "karpenter.sh/disrupted" })))
		}
		if slices.Sort(parts); strings.Join(parts, " ") != state {
			state, changed = strings.Join(parts, " "), time.Now()
		}
		if changed.After(nudged) && time.Since(changed) > 5*time.Second {
			nudged = time.Now()
			b.nudge(t)
		}
		patience := 40 * time.Second
		if slices.ContainsFunc(expected, func(name string) bool { return left[name] }) {
			patience = 2 * time.Minute
		}
		if time.Since(changed) < patience {
			time.Sleep(time.Second)
			return fmt.Errorf("the nodes still change: %s", state)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return left
}

// nudge changes a NodePool's weight. Without a change Karpenter would take up to five minutes to look again.
func (b *bench) nudge(t *testing.T) {
	pools := b.Dynamic.Resource(lab.NodePools)
	pool := must(pools.List(t.Context(), metav1.ListOptions{Limit: 1}))(t).Items[0]
	patch := fmt.Appendf(nil, `{"spec": {"weight": %d}}`, 1+pool.GetGeneration()%99)
	must(pools.Patch(t.Context(), pool.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}))(t)
}
