package watch

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/rules"
)

// release is as `helm template` prints one: comments, a kind that does not matter, no namespace, and limits without requests.
const release = `---
# Source: ledger/templates/service.yaml
apiVersion: v1
kind: Service
metadata: {name: ledger}
spec: {ports: [{port: 80}]}
---
# Source: ledger/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger}
spec:
  replicas: %d
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      containers: [{name: main, image: ledger, resources: {limits: {cpu: %q}}}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: ledger}}}
`

// TestWhatIf asks first, then applies the same manifests and lets the real scheduler decide.
func TestWhatIf(t *testing.T) {
	c := lab.Start(t, lab.Options{Scheduler: true, Controllers: true, Kubelet: true, Plugins: true, Audit: true})
	for _, zone := range []string{"a", "b", "c"} {
		c.Create(t, lab.Node("node-"+zone, "4", "8Gi", map[string]string{corev1.LabelTopologyZone: zone}))
	}
	reader := c.User(t, lab.ReadEverything())
	for _, tt := range []struct {
		name, cpu                string
		replicas, placed, status int
		cause                    rules.ID
	}{
		{name: "one-a-zone", cpu: "100m", replicas: 3, placed: 3},
		{name: "the-fourth-sticks", cpu: "100m", replicas: 4, placed: 3, status: 1, cause: rules.ZoneAntiAffinity},
		{name: "limits-become-requests", cpu: "5", replicas: 1, status: 1, cause: rules.OversizedRequest},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c.Create(t, lab.Namespace(tt.name))
			manifests := fmt.Sprintf(release, tt.replicas, tt.cpu)
			kubectl := func(user *lab.User, args ...string) lab.Result {
				cmd := user.Command(t.Context(), "kubectl", append(args, "-n", tt.name)...)
				cmd.Stdin = strings.NewReader(manifests)
				return lab.Run(t, cmd)
			}
			got := kubectl(reader, "why-pending", "--what-if", "-", "-o", "json")
			if got.Status != tt.status {
				t.Fatalf("status %d, want %d\n%s%s", got.Status, tt.status, got.Stdout, got.Stderr)
			}
			if a := decode(t, got.Stdout); len(a.Reports) != 1 || tt.cause != "" && a.Reports[0].Cause.ID != tt.cause {
				t.Fatalf("want one report of %s:\n%s", tt.cause, got.Stdout)
			}
			kubectl(c.Admin, "create", "-f", "-").OK(t) // it would fail had the plugin applied anything
			awaitPlaced(t, c, tt.name, tt.replicas, tt.placed)
		})
	}
	for _, r := range reader.Requests(t) {
		if r.Verb != "get" && r.Verb != "list" {
			t.Errorf("the plugin sent %s %s", r.Verb, r.URI)
		}
	}
}

func awaitPlaced(t *testing.T, c *lab.Cluster, namespace string, replicas, placed int) {
	t.Helper()
	c.Eventually(t, func(ctx context.Context) error {
		pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		bound, refused := 0, 0
		for i := range pods.Items {
			if lab.Bound(&pods.Items[i]) {
				bound++
			} else if lab.Decided(&pods.Items[i]) {
				refused++
			}
		}
		if bound != placed || refused != replicas-placed {
			return fmt.Errorf("the scheduler bound %d and refused %d, want %d of %d bound", bound, refused, placed, replicas)
		}
		return nil
	})
}
