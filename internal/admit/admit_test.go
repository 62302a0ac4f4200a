package admit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/admit"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
)

// podOf returns a cluster with the other objects, and the pod of a Deployment with that pod spec.
func podOf(t *testing.T, spec string, others ...string) (*snapshot.Snapshot, *snapshot.Pod) {
	t.Helper()
	s := testcluster.Load(t, append(others, object("apps/v1", "Deployment", "web", "spec: {template: {spec: {"+spec+"}}}"))...)
	return s, admit.Pod(s, s.Deployments.Get("shop", "web"), "web-1")
}

func object(apiVersion, kind, name, rest string) string {
	namespace := ""
	if snapshot.Kind(kind).API().Namespaced {
		namespace = "namespace: shop"
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", apiVersion, kind, name, namespace, rest)
}

func asks(resources string) string {
	return "containers: [{name: main, resources: {" + resources + "}}]"
}

func limitRange(item string) string {
	return object("v1", "LimitRange", "bounds", "spec: {limits: [{"+item+"}]}")
}

func quota(spec, used string) string {
	return object("v1", "ResourceQuota", "compute", "spec: {"+spec+"}, status: {used: {"+used+"}}")
}

func TestPodGetsTheRequestsThatTheServerGives(t *testing.T) {
	defaults := limitRange("type: Container, defaultRequest: {cpu: 100m}")
	tests := []struct {
		name, spec string
		others     []string
		want       int64
	}{
		{"none", asks(""), nil, 0},
		{"a limit stands for a request", asks("limits: {cpu: 2}"), nil, 2000},
		{"a LimitRange's default", asks(""), []string{defaults}, 100},
		{"the limit is copied before the default applies", asks("limits: {cpu: 2}"), []string{defaults}, 2000},
		{"a maximum stands for a default", asks(""), []string{limitRange("type: Container, max: {cpu: 3}")}, 3000},
		{"a pod-level limit", asks("") + ", resources: {limits: {cpu: 4}}", nil, 4000},
		{"a RuntimeClass's overhead", asks("requests: {cpu: 1}") + ", runtimeClassName: kata", []string{object("node.k8s.io/v1", "RuntimeClass", "kata", "overhead: {podFixed: {cpu: 250m}}")}, 1250},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if _, pod := podOf(t, tt.spec, tt.others...); pod.Requests[corev1.ResourceCPU] != tt.want || !admit.Simulated(pod) {
				t.Errorf("requests %v, want %dm of cpu", pod.Requests, tt.want)
			}
		})
	}
}

func describe(r *admit.Refusal) string {
	switch {
	case r == nil:
		return ""
	case r.Bound != nil:
		return fmt.Sprintf("%s %s %d against %d", r.Bound.Container, r.Bound.Resource, r.Bound.Value, r.Bound.Limit)
	case r.Quota != nil:
		return fmt.Sprint(r.Overruns, r.Unstated)
	}
	return r.Missing.String()
}

func TestRefuse(t *testing.T) {
	one := asks("requests: {cpu: 1}")
	tests := []struct{ name, spec, other, want string }{
		{"an exact fit in a quota", one, quota("hard: {requests.cpu: 3}", "requests.cpu: 2"), ""},
		{"a millicore over", one, quota("hard: {requests.cpu: 3}", "requests.cpu: 2001m"), "[{requests.cpu cpu 1000 2001 3000}] []"},
		{"a count of pods", one, quota("hard: {count/pods: 2}", "count/pods: 2"), "[{count/pods pods 1 2 2}] []"},
		{"a resource that the pod does not use", one, quota("hard: {requests.nvidia.com/gpu: 1}", "requests.nvidia.com/gpu: 2"), ""},
		{"an unstated limit", one, quota("hard: {limits.cpu: 9}", ""), "[] [limits.cpu]"},
		{"another scope", one, quota("hard: {pods: 0}, scopes: [BestEffort]", ""), ""},
		{"its own scope", one, quota("hard: {pods: 0}, scopes: [NotBestEffort]", ""), "[{pods pods 1 0 0}] []"},
		{"another class's quota", one, quota("hard: {pods: 0}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}", ""), ""},
		{"at the maximum", one, limitRange("type: Container, max: {cpu: 1}"), ""},
		{"over the maximum", one, limitRange("type: Container, max: {cpu: 999m}"), "main cpu 1000 against 999"},
		{"under a pod's minimum", one, limitRange("type: Pod, min: {cpu: 1001m}"), " cpu 1000 against 1001"},
		{"no such account", one + ", serviceAccountName: sa", object("v1", "ServiceAccount", "default", ""), "ServiceAccount/shop/sa"},
		{"accounts were not read", one + ", serviceAccountName: sa", "", ""},
		{"no such class", one + ", priorityClassName: high", "", "PriorityClass/high"},
		{"a built-in class", one + ", priorityClassName: system-node-critical", "", ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := describe(admit.Refuse(podOf(t, tt.spec, tt.other))); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestChargeTakesAndReleases(t *testing.T) {
	s, pod := podOf(t, asks("requests: {cpu: 1}"), quota("hard: {requests.cpu: 1}", ""))
	fork := s.Fork()
	if admit.Charge(fork, pod, 1); admit.Refuse(fork, pod) == nil || admit.Refuse(s, pod) != nil {
		t.Error("the charge must fill the fork's quota, and no other")
	}
	if admit.Charge(fork, pod, -1); admit.Refuse(fork, pod) != nil {
		t.Error("the charge was not released")
	}
}

func TestInheritKeepsWhatAWebhookAdded(t *testing.T) {
	_, model := podOf(t, asks("requests: {cpu: 1}")+", nodeSelector: {pool: typo}")
	_, edited := podOf(t, asks("requests: {cpu: 2}"))
	_, sample := podOf(t, "containers: [{name: main, resources: {requests: {cpu: 1}}}, {name: mesh, resources: {requests: {cpu: 100m}}}], nodeSelector: {pool: typo, team: shop}")
	pod := admit.Inherit(edited, model, sample)
	if diff := cmp.Diff(map[string]string{"team": "shop"}, pod.Spec.NodeSelector); diff != "" || pod.Requests[corev1.ResourceCPU] != 2100 {
		t.Errorf("requests %v; selector (-want +got):\n%s", pod.Requests, diff)
	}
}

func TestAStatefulSetsPodGetsItsClaims(t *testing.T) {
	for mode, want := range map[string]corev1.PersistentVolumeClaimPhase{"Immediate": corev1.ClaimBound, "WaitForFirstConsumer": corev1.ClaimPending} {
		class := object("storage.k8s.io/v1", "StorageClass", "disk", "provisioner: csi.example.com, volumeBindingMode: "+mode)
		fork := testcluster.Load(t, object("apps/v1", "StatefulSet", "db", "spec: {volumeClaimTemplates: [{metadata: {name: data}}]}"),
			strings.Replace(class, "name: disk,", `name: disk, annotations: {storageclass.kubernetes.io/is-default-class: "true"}`, 1)).Fork()
		set := fork.StatefulSets.Get("shop", "db")
		pod := admit.Pod(fork, set, "db-2")
		admit.CreateClaims(fork, set, pod)
		claim := fork.VolumeClaims.Get("shop", pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
		if claim == nil || claim.Name != "data-db-2" || *claim.Spec.StorageClassName != "disk" || claim.Status.Phase != want {
			t.Errorf("%s: got %v, want data-db-2 of class disk, %s", mode, claim, want)
		}
	}
}

func TestPin(t *testing.T) {
	_, pod := podOf(t, asks(""))
	if free, pinned := admit.PinnedTo(pod), admit.PinnedTo(admit.Pin(pod, "n1")); free != "" || pinned != "n1" {
		t.Errorf("pinned to %q before, and to %q after", free, pinned)
	}
}
