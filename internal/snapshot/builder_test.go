package snapshot

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEachBuildHoldsWhatWasThereAtTheTime(t *testing.T) {
	var b Builder
	addPod := func(name string) {
		b.Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: corev1.PodSpec{NodeName: "a"}})
	}
	var built []*Snapshot
	for _, step := range []func(){
		func() { addPod("one") },
		func() { b.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}) },
		func() { addPod("two") },
		func() { b.Delete(Ref{KindPod, "shop", "one"}) },
		func() { b.DeleteFunc(KindNode, func(Ref) bool { return true }) },
	} {
		step()
		built = append(built, b.Build(Context{}))
	}
	var got [][2]int
	for _, s := range built {
		got = append(got, [2]int{s.Nodes.Len(), len(s.PodsOn("a"))})
	}
	if diff := cmp.Diff([][2]int{{0, 1}, {1, 1}, {1, 2}, {1, 1}, {0, 1}}, got); diff != "" {
		t.Errorf("nodes and pods (-want +got):\n%s", diff)
	}
}

func TestAPodMayBeReusedAfterAdd(t *testing.T) {
	var b Builder
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "kept"}}},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Reason: "kept"}}, ContainerStatuses: []corev1.ContainerStatus{{Name: "kept"}}},
	}
	b.Add(pod)
	clear(pod.Spec.Containers)
	clear(pod.Status.Conditions)
	clear(pod.Status.ContainerStatuses)
	*pod = corev1.Pod{}

	p := b.Build(Context{}).Pod("shop", "web")
	got := []string{p.Spec.Containers[0].Name, p.Status.Conditions[0].Reason, p.Status.ContainerStatuses[0].Name}
	if diff := cmp.Diff([]string{"kept", "kept", "kept"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
