package fit_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/fit"
	"example.com/why-pending/internal/snapshot"
)

const podsPerNode = 30

// crowded returns a cluster in which every pod has anti-affinity by host, and spreads by zone and by host.
// A third of the pods are of workloads that run on every other node, one of which has a claim for each pod; the rest are of
// workloads of 10. For every five nodes a pod waits, unlike any other; of each four, one is nominated and one wants a local volume.
func crowded(nodes int) *snapshot.Snapshot {
	b := &snapshot.Builder{}
	for _, api := range snapshot.APIs() {
		b.Cover(api.Kind, snapshot.Coverage{All: true})
	}
	b.Add(&storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "local"}, Provisioner: static, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	})
	for n := range nodes {
		name := fmt.Sprint("node-", n)
		b.Add(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{host: name, zone: fmt.Sprint("z", n%3)}},
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("16"), "pods": resource.MustParse("110")}},
		})
		b.Add(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSINodeSpec{
			Drivers: []storagev1.CSINodeDriver{{Name: "disk", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(25))}}},
		}})
		b.Add(localVolume(name))
		for i := range podsPerNode {
			app := fmt.Sprint("small-", i, "-", n/10)
			if i < podsPerNode/3 {
				app = fmt.Sprint("large-", i, "-", n%2)
			}
			p := crowdedPod(app, fmt.Sprint(app, "-", n), 100)
			p.Spec.NodeName, p.Status.Phase = name, corev1.PodRunning
			if i == 0 {
				addClaim(b, p, true)
			}
			b.Add(p)
		}
		if n%5 == 0 {
			p := crowdedPod(fmt.Sprint("large-1-", n%2), fmt.Sprint("waiting-", n), 200+int64(n))
			switch n % 20 {
			case 0:
				p.Status.NominatedNodeName = name
			case 5:
				addClaim(b, p, false)
			}
			b.Add(p)
		}
	}
	return b.Build(snapshot.Context{ServerVersion: "v1.34.3"})
}

func crowdedPod(app, name string, millicores int64) *corev1.Pod {
	labels := map[string]string{"app": app, "team": "shop"}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: labels}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: snapshot.Resources{"cpu": millicores}.List()}}},
		Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: host, LabelSelector: selector}},
		}},
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{
			{TopologyKey: zone, MaxSkew: 2, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector},
			{TopologyKey: host, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector},
		},
	}}
}

func localVolume(node string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "local-" + node}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
		Spec: corev1.PersistentVolumeSpec{StorageClassName: "local", NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: host, Operator: "In", Values: []string{node}}}}},
		}}},
	}
}

func addClaim(b *snapshot.Builder, p *corev1.Pod, bound bool) {
	p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.Name}}}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}}
	if bound {
		claim.Spec.VolumeName, claim.Status.Phase = p.Name, corev1.ClaimBound
		pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: p.Name}}
		pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disk", VolumeHandle: p.Name}
		b.Add(pv)
	} else {
		claim.Spec.StorageClassName = new("local")
	}
	b.Add(claim)
}

// drain moves the pods of one node, each to the next node that takes it, and returns how many it could move.
func drain(s *snapshot.Snapshot, index int) (moved int) {
	nodes, fork := s.Nodes.All(), s.Fork()
	pods := s.PodsOn(nodes[index].Name)
	for _, p := range pods {
		fork.Remove(p)
	}
	fork.Remove(nodes[index])
	for _, p := range pods {
		c := fit.Prepare(fork, p)
		for step := 1; step < len(nodes); step++ {
			if node := nodes[(index+step)%len(nodes)]; c.Fits(node) {
				fit.Assume(fork, p, node)
				moved++
				break
			}
		}
	}
	return moved
}

// benchmark gives job a new cluster each time, so that building the indexes counts.
func benchmark(b *testing.B, job func(*snapshot.Snapshot) (count int), unit string) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			b.ReportAllocs()
			count := 0
			for range b.N {
				b.StopTimer()
				s := crowded(nodes)
				b.StartTimer()
				count += job(s)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(count), "ns/"+unit)
		})
	}
}

func BenchmarkDrainEveryNode(b *testing.B) {
	benchmark(b, func(s *snapshot.Snapshot) int {
		moved := 0
		for i := range s.Nodes.Len() {
			moved += drain(s, i)
		}
		if moved != s.Nodes.Len()*podsPerNode {
			b.Fatalf("only %d pods were moved", moved)
		}
		return moved
	}, "pod")
}

func BenchmarkEveryWaitingPodOnEveryNode(b *testing.B) {
	benchmark(b, func(s *snapshot.Snapshot) int {
		for _, p := range s.Unscheduled() {
			c := fit.Prepare(s, p)
			for _, node := range s.Nodes.All() {
				c.Node(node)
			}
		}
		return len(s.Unscheduled()) * s.Nodes.Len()
	}, "pair")
}

func TestAllocationsDoNotGrowWithTheCluster(t *testing.T) {
	small, large := crowded(40), crowded(400)
	for _, name := range []string{"large-0-0-0", "large-1-0-0", "small-10-0-0", "waiting-0", "waiting-5", "waiting-10"} {
		allocations := func(s *snapshot.Snapshot) float64 {
			fork := s.Fork()
			fork.Bind(s.Pod("shop", "large-1-0-2"), "node-3")
			fork.Remove(s.Node("node-4"))
			return testing.AllocsPerRun(10, func() { fit.Prepare(fork, s.Pod("shop", name)).Node(s.Node("node-6")) })
		}
		const slack = 5 // The race detector makes a sync.Pool drop items at random.
		if few, many := allocations(small), allocations(large); many > few+slack || many > 100 {
			t.Errorf("%s: Prepare and Node allocate %.0f times on 40 nodes and %.0f on 400, want about the same and at most 100", name, few, many)
		}
	}
}

func TestFitsDoesNotAllocate(t *testing.T) {
	s := crowded(40)
	c := fit.Prepare(s, s.Pod("shop", "waiting-10"))
	for name, want := range map[string]bool{"node-1": true, "node-2": false} {
		if n := testing.AllocsPerRun(10, func() {
			if c.Fits(s.Node(name)) != want {
				t.Fatalf("Fits(%s) = %t", name, !want)
			}
		}); n > 0 {
			t.Errorf("Fits(%s) allocates %.0f times", name, n)
		}
	}
}
