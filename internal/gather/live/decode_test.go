package live

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	"example.com/why-pending/internal/snapshot"
)

func protobufBody(data []byte) body { return body{bytes.NewReader(data), acceptProtobuf} }

// filler fills every field, and gives each container one name.
func filler(seed int64, container string) *randfill.Filler {
	return randfill.NewWithSeed(seed).NilChance(0).NumElements(1, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(100), resource.DecimalSI)
		},
		func(f *metav1.FieldsV1, _ randfill.Continue) { *f = metav1.FieldsV1{} },
		func(*runtime.RawExtension, randfill.Continue) {},
		func(c *corev1.Container, fill randfill.Continue) {
			fill.FillNoCustom(c)
			c.Name, c.Args, c.Env = container, []string{"--expander=random"}, []corev1.EnvVar{{Name: "FEATURE_GATES", Value: "A=true"}}
		},
		func(spec *corev1.PodSpec, fill randfill.Continue) {
			fill.FillNoCustom(spec)
			every := spec.Volumes[0].VolumeSource
			for _, source := range []corev1.VolumeSource{{Secret: every.Secret}, {ConfigMap: every.ConfigMap}, {Projected: every.Projected}, {DownwardAPI: every.DownwardAPI}, {EmptyDir: every.EmptyDir}} {
				spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "v", VolumeSource: source})
			}
		},
	)
}

// Every field is filled, so this fails as soon as snapshot keeps one that a mask cuts.
func TestPruningLosesNothingThatIsKept(t *testing.T) {
	for seed, container := range []string{"app", "cluster-autoscaler", "karpenter"} {
		filler := filler(int64(seed), container)
		for _, api := range snapshot.APIs() {
			if api.Custom {
				continue
			}
			obj, whole := api.New(), api.New().(message)
			filler.Fill(obj)
			obj.GetAnnotations()["karpenter.sh/do-not-disrupt"], obj.GetAnnotations()[corev1.LastAppliedConfigAnnotation] = "true", "{}"
			if err := whole.Unmarshal(marshal(obj)); err != nil {
				t.Fatal(err)
			}
			var pruned metav1.Object
			if _, err := decodeList(protobufBody(protobufList(metav1.ListMeta{}, []metav1.Object{obj})), api, false, func(o metav1.Object) { pruned = o }); err != nil {
				t.Fatal(err)
			}
			equal(t, string(api.Kind), slimmed(t, whole), slimmed(t, pruned))
		}
	}
}

func slimmed(t *testing.T, obj metav1.Object) string { return asJSON(t, snapshot.Slim(obj)) }

func asJSON(t *testing.T, slim snapshot.Object) string {
	data, err := json.MarshalIndent(snapshot.Wire(slim), "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// replicas returns a list of running pods of one template, with the bulk that real ones have.
func replicas(n int) []byte {
	var pods []metav1.Object
	for i := range n {
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Name: fmt.Sprint("web-", i), Labels: map[string]string{"app": "web", "pod-template-hash": "6b7c9"},
				OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-6b7c9", Controller: new(true)}},
				ManagedFields:   make([]metav1.ManagedFieldsEntry, 20),
			},
			Spec: corev1.PodSpec{
				NodeName: fmt.Sprint("node-", i%10), Tolerations: []corev1.Toleration{{Key: "not-ready"}, {Key: "unreachable"}},
				Volumes: []corev1.Volume{{Name: fmt.Sprint("token-", i), VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}}}},
				Containers: []corev1.Container{{
					Name: "web", Image: "web:1", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("100m")}},
				}},
			},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
		for j := range 100 {
			p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("NAME_", j), Value: "value"})
		}
		pods = append(pods, p)
	}
	return protobufList(metav1.ListMeta{}, pods)
}

func readPods(t testing.TB, list []byte) {
	var b snapshot.Builder
	if _, err := decodeList(protobufBody(list), snapshot.KindPod.API(), false, b.Add); err != nil {
		t.Fatal(err)
	}
}

func TestAllocationsPerPod(t *testing.T) {
	const pods, most = 500, 6
	list := replicas(pods)
	if got := testing.AllocsPerRun(2, func() { readPods(t, list) }) / pods; got > most {
		t.Errorf("%.0f allocations for each pod, want at most %d", got, most)
	}
}

func BenchmarkPodList(b *testing.B) {
	list := replicas(1000)
	b.SetBytes(int64(len(list)))
	for b.Loop() {
		readPods(b, list)
	}
}

func TestNoPrefixOfAListPassesForAList(t *testing.T) {
	// The envelope ends with two empty fields.
	for list := replicas(2); len(list) > 4; list = list[:len(list)-1] {
		if _, err := decodeList(protobufBody(list[:len(list)-5]), snapshot.KindPod.API(), false, func(metav1.Object) {}); !isCut(err) {
			t.Fatalf("%d bytes: got %v", len(list)-5, err)
		}
	}
}

func FuzzDecodeList(f *testing.F) {
	f.Add(replicas(1), true)
	f.Add([]byte(`{"metadata": {"continue": "x"}, "items": [{"metadata": {"name": "a"}}]}`), false)
	f.Fuzz(func(t *testing.T, data []byte, protobuf bool) {
		content := protobufBody(data)
		if !protobuf {
			content.contentType = acceptJSON
		}
		var b snapshot.Builder
		if _, err := decodeList(content, snapshot.KindPod.API(), false, b.Add); err != nil && why(err) == "" {
			t.Error("an error with no text")
		}
	})
}
