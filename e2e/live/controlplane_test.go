package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/e2e/internal/tools"
	"example.com/why-pending/explain"
	"example.com/why-pending/rules"
)

// trouble makes a workload for each of several causes, and returns them by name.
func trouble(t *testing.T, c *lab.Cluster) map[string]rules.ID {
	tainted := lab.Node("batch", "8", "32Gi", map[string]string{corev1.LabelTopologyZone: "a", "pool": "batch"})
	tainted.Spec.Taints = []corev1.Taint{{Key: "workload", Value: "batch", Effect: corev1.TaintEffectNoSchedule}}
	c.Create(t, lab.Namespace("shop"), lab.Namespace("capped"), tainted,
		lab.Node("a", "4", "16Gi", map[string]string{corev1.LabelTopologyZone: "a"}), lab.Node("b", "4", "16Gi", map[string]string{corev1.LabelTopologyZone: "b"}),
		&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "capped", Name: "small"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"requests.cpu": lab.Resources("1", "1")["cpu"]}}})
	with := func(edit func(*corev1.PodSpec)) corev1.PodSpec {
		spec := lab.PodSpec("100m", "128Mi")
		edit(&spec)
		return spec
	}
	c.Create(t,
		lab.Deployment("shop", "healthy", 2, lab.PodSpec("100m", "128Mi")),
		lab.Deployment("shop", "huge", 2, lab.PodSpec("100", "128Mi")),
		lab.Deployment("capped", "capped", 1, lab.PodSpec("2", "128Mi")),
		lab.Job("shop", "report", with(func(s *corev1.PodSpec) { s.NodeSelector = map[string]string{"pool": "batch"} })),
		lab.Deployment("shop", "typo", 1, with(func(s *corev1.PodSpec) { s.NodeSelector = map[string]string{"pool": "bach"} })),
		lab.Pod("shop", "gated", with(func(s *corev1.PodSpec) { s.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/wait"}} })),
		lab.Deployment("shop", "diskless", 1, with(func(s *corev1.PodSpec) {
			s.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		})),
		lab.StatefulSet("shop", "ledger", 3, with(func(s *corev1.PodSpec) {
			s.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: corev1.LabelTopologyZone, LabelSelector: lab.Selector("ledger")},
			}}}
		})),
	)
	return map[string]rules.ID{
		"huge": rules.OversizedRequest, "capped": rules.QuotaExceeded, "report": rules.UntoleratedTaint, "typo": rules.NodeSelectorMismatch,
		"gated": rules.SchedulingGated, "diskless": rules.PVCMissing, "ledger": rules.ZoneAntiAffinity,
	}
}

func causes(a *explain.Answer) map[string]rules.ID {
	byWorkload := map[string]rules.ID{}
	for _, r := range a.Reports {
		name, _, _ := strings.Cut(r.Subject.Name, "-")
		byWorkload[name] = r.Cause.ID
	}
	return byWorkload
}

// Here the scheduler and the controllers make the pods, the conditions and the events.
func TestARealControlPlane(t *testing.T) {
	versions := []tools.Version{tools.Newest}
	if *allCases {
		versions = append(versions, tools.Oldest)
	}
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			c := lab.Start(t, lab.Options{Version: version, Scheduler: true, Controllers: true, Kubelet: true, Plugins: true, Audit: true})
			user, want := c.User(t, shipped(t, c, "why-pending")...), trouble(t, c)
			c.WaitForPod(t, "shop", "ledger-2", lab.Decided)
			// The controllers may still be at work between any two readings.
			c.Eventually(t, func(context.Context) error {
				got := answer(t, user.Kubectl(t, "why-pending", "-A", "-o", "json"))
				dump := filepath.Join(t.TempDir(), "dump.yaml")
				kinds := "namespaces,nodes,pods,events,deployments,replicasets,statefulsets,jobs,resourcequotas,priorityclasses"
				must(t, os.WriteFile(dump, []byte(c.Admin.Kubectl(t, "get", kinds, "-A", "-o", "yaml").OK(t)), 0o600))
				saved := answer(t, user.Kubectl(t, "why-pending", "-A", "-o", "json", "-f", dump))
				if diff := cmp.Diff(want, causes(got)) + cmp.Diff(gists(saved.Reports), gists(got.Reports)); diff != "" {
					return errors.New("(-want +live):\n" + diff)
				}
				return nil
			})

			for _, tt := range []struct {
				args   string
				status int
				says   string
			}{
				{"why-pending -n shop deploy/healthy", 0, "healthy"},
				{"why-pending -n shop -l app=typo", 1, "bach"},
				{"why-pending -n shop ledgre-2", 2, `did you mean "ledger-2"`},
				{"why-pending ledger-2", 2, "-n shop ledger-2"},
				{"why-pending -n shpo", 0, "Did you mean shop?"},
				{"why-not-scaled-down a", 1, "autoscaler"},
				{"why-pending __complete -n shop le", 0, "ledger-2\n"},
				{"why-not-scaled-down __complete b", 0, "b\nbatch\n"},
			} {
				if got := user.Kubectl(t, strings.Fields(tt.args)...); got.Status != tt.status || !strings.Contains(got.Stdout+got.Stderr, tt.says) {
					t.Errorf("want status %d and %q, got %+v", tt.status, tt.says, got)
				}
			}

			tenant := c.User(t)
			tenant.Grant(t, "shop", lab.ReadEverything())
			partial := answer(t, tenant.Kubectl(t, "why-pending", "-n", "shop", "-o", "json"))
			honest(t, "with one namespace", answer(t, user.Kubectl(t, "why-pending", "-n", "shop", "-o", "json")), partial)
			if len(missing(partial)) == 0 {
				t.Error("with one namespace, nothing is missing")
			}

			watch(t, c, user)
			audit(t, user)
			audit(t, tenant)
		})
	}
}

// watch follows a pod through a dropped connection and an expired resourceVersion until it runs.
func watch(t *testing.T, c *lab.Cluster, user *lab.User) {
	d := newDoor(t, user)
	var expire atomic.Bool
	var nodeLists, nodeWatches atomic.Int32
	d.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case r.URL.Path != nodes:
		case !r.URL.Query().Has("watch"):
			nodeLists.Add(1)
		case expire.Swap(false):
			status(http.StatusGone)(w, r, next)
			return
		default:
			nodeWatches.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	cmd := d.command(t, "why-pending", "-n", "shop", "ledger-2", "--watch", "--timeout", lab.Patience.String(), "-o", "json")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	watches := func(n int32) {
		c.Eventually(t, func(context.Context) error {
			if nodeWatches.Load() < n {
				return fmt.Errorf("watch %d of the nodes has not begun", n)
			}
			return nil
		})
	}
	watches(1)
	expire.Store(true)
	d.Drop()
	watches(2)
	c.Create(t, lab.Node("c", "4", "16Gi", map[string]string{corev1.LabelTopologyZone: "c"}))

	var seen []rules.ID
	for lines := json.NewDecoder(stdout); lines.More(); {
		var a explain.Answer
		must(t, lines.Decode(&a))
		seen = append(seen, a.Reports[0].Cause.ID)
	}
	if err := cmd.Wait(); err != nil || seen[0] != rules.ZoneAntiAffinity || seen[len(seen)-1] != rules.NotPending || nodeLists.Load() != 2 {
		t.Errorf("the watch ended with %v after %v, and listed the nodes %d times", err, seen, nodeLists.Load())
	}
}
