package lab

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/e2e/internal/tools"
)

var versions = []tools.Version{tools.Newest, tools.Oldest}

func TestControlPlane(t *testing.T) {
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			c := Start(t, Options{
				Version: version, Scheduler: true, Controllers: true, Kubelet: true, Audit: true,
				SchedulerConfig: `profiles:
- schedulerName: default-scheduler
- {schedulerName: careless, plugins: {multiPoint: {disabled: [{name: NodeResourcesFit}]}}}`,
			})
			c.Create(t, Node("small", "2", "4Gi", nil))

			t.Run("a profile decides whether a pod binds", func(t *testing.T) {
				careless := PodSpec("1", "5Gi")
				careless.SchedulerName = "careless"
				c.Create(t, Pod("default", "large", PodSpec("3", "1Gi")), Pod("default", "careless", careless))
				c.WaitForPod(t, "default", "careless", Running)
				c.Eventually(t, func(context.Context) error {
					if got := Refusal(c.WaitForPod(t, "default", "large", Decided)); !strings.Contains(got, "1 Insufficient cpu") {
						return errors.New("the refusal is " + got)
					}
					return nil
				})
				c.Admin.Sh(t, "kubectl delete pod large careless --timeout=2m").OK(t)
			})

			t.Run("a StatefulSet rolls out", func(t *testing.T) {
				c.Create(t, StatefulSet("default", "db", 2, PodSpec("100m", "1Mi")))
				c.WaitForPod(t, "default", "db-1", Running)
				c.Admin.Sh(t, "kubectl set image sts/db main=images.example/app:2 && kubectl rollout status sts/db --timeout=2m").OK(t)
			})

			t.Run("a user has only the rights given, and is audited", func(t *testing.T) {
				u := c.User(t)
				u.Grant(t, "default", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}})
				u.Kubectl(t, "get", "pods").OK(t)
				if got := u.Kubectl(t, "get", "nodes"); got.Status != 1 || !strings.Contains(got.Stderr, "Forbidden") {
					t.Errorf("kubectl get nodes = %+v, want Forbidden", got)
				}
				var listed []string
				for _, request := range u.Requests(t) {
					if request.Verb == "list" {
						listed = append(listed, request.Resource)
					}
				}
				if want := []string{"pods", "nodes"}; !slices.Equal(listed, want) {
					t.Errorf("listed %v, want %v", listed, want)
				}
			})

		})
	}
}

func TestKarpenterCreatesANodeClaim(t *testing.T) {
	if !Isolated(t) {
		return
	}
	c := Start(t, Options{Scheduler: true, Kubelet: true})
	c.StartKarpenter(t, "testdata/instance-types.json")
	c.Apply(t, `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements: [{key: kubernetes.io/os, operator: In, values: [linux]}]
`)
	c.Create(t, Pod("default", "web", PodSpec("3", "1Gi")))
	c.WaitForPod(t, "default", "web", Running)
	c.Admin.Kubectl(t, "wait", "--for=condition=Initialized", "nodeclaims", "--all", "--timeout=2m").OK(t)

	claims, err := c.Dynamic.Resource(NodeClaims).List(t.Context(), metav1.ListOptions{LabelSelector: "node.kubernetes.io/instance-type=four-cores"})
	if err != nil || len(claims.Items) != 1 {
		t.Errorf("NodeClaims of type four-cores = %v, %v; want one", claims, err)
	}
}

func TestKarpenterNeedsIsolation(t *testing.T) {
	current, err := networkNamespace()
	if err != nil {
		t.Fatal(err)
	}
	for _, outer := range []string{"", "1", current} {
		t.Setenv(outerNetwork, outer)
		if _, err := isolatedKarpenter(); !errors.Is(err, errNotIsolated) {
			t.Errorf("with %s=%q: error %v, want %v", outerNetwork, outer, err, errNotIsolated)
		}
	}
}
