package lab

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is a Kubernetes object: a pointer to a built-in type, or to an Unstructured.
type Object interface {
	metav1.Object
	runtime.Object
}

func kindOf(object Object) (schema.GroupVersionKind, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return schema.GroupVersionKind{}, fmt.Errorf("the kind of %q: %w", object.GetName(), err)
	}
	return kinds[0], nil
}

// Create creates objects through the API, so with admission and validation,
// and replaces each with what the server stored.
func (c *Cluster) Create(t testing.TB, objects ...Object) {
	t.Helper()
	for _, object := range objects {
		if err := c.TryCreate(t.Context(), object); err != nil {
			t.Fatalf("creating %T %s: %v", object, cmp.Or(object.GetName(), object.GetGenerateName()), err)
		}
	}
}

// TryCreate is Create for an object that the server may refuse.
func (c *Cluster) TryCreate(ctx context.Context, object Object) error {
	kind, err := kindOf(object)
	if err != nil {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	sent := &unstructured.Unstructured{Object: content}
	sent.SetGroupVersionKind(kind)
	stored, err := c.Dynamic.Resource(resourceOf(kind)).Namespace(object.GetNamespace()).Create(ctx, sent, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if custom, ok := object.(*unstructured.Unstructured); ok {
		*custom = *stored
		return nil
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, object)
}

func resourceOf(kind schema.GroupVersionKind) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural
}

// Resources returns a list of CPU and memory, such as "500m" and "1Gi".
func Resources(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

// Namespace returns a namespace.
func Namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// Node returns a Ready Linux node with that much allocatable and room for 110
// pods. It has the well-known labels of host, OS and architecture, and labels.
func Node(name, cpu, memory string, labels map[string]string) *corev1.Node {
	all := map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	maps.Copy(all, labels)
	size := Resources(cpu, memory)
	size[corev1.ResourcePods] = resource.MustParse("110")
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: all},
		Status:     corev1.NodeStatus{Capacity: size, Allocatable: size.DeepCopy(), Conditions: []corev1.NodeCondition{nodeReady()}},
	}
}

// PodSpec returns the spec of a pod with one container, "main", that requests so much.
func PodSpec(cpu, memory string) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{
		Name: "main", Image: "images.example/app:1", Resources: corev1.ResourceRequirements{Requests: Resources(cpu, memory)},
	}}}
}

// Pod returns a bare pod. Like the pods of the workloads below, it has the label app=name.
func Pod(namespace, name string, spec corev1.PodSpec) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: named(namespace, name), Spec: spec}
}

// Deployment returns a Deployment.
func Deployment(namespace, name string, replicas int32, spec corev1.PodSpec) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: named(namespace, name),
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: Selector(name), Template: template(name, spec)},
	}
}

// StatefulSet returns a StatefulSet.
func StatefulSet(namespace, name string, replicas int32, spec corev1.PodSpec) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: named(namespace, name),
		Spec:       appsv1.StatefulSetSpec{Replicas: &replicas, ServiceName: name, Selector: Selector(name), Template: template(name, spec)},
	}
}

// DaemonSet returns a DaemonSet.
func DaemonSet(namespace, name string, spec corev1.PodSpec) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: named(namespace, name),
		Spec:       appsv1.DaemonSetSpec{Selector: Selector(name), Template: template(name, spec)},
	}
}

// Job returns a Job of one pod.
func Job(namespace, name string, spec corev1.PodSpec) *batchv1.Job {
	spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{ObjectMeta: named(namespace, name), Spec: batchv1.JobSpec{Template: template(name, spec)}}
}

// Selector selects the pods of the workload of that name.
func Selector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: appLabel(name)}
}

func appLabel(name string) map[string]string { return map[string]string{"app": name} }

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: appLabel(name)}
}

func template(name string, spec corev1.PodSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: appLabel(name)}, Spec: spec}
}
