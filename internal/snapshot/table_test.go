package snapshot

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEachForkListsWhatItHoldsWheneverItIsAsked(t *testing.T) {
	named := func(name string) *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }
	var b Builder
	b.Add(named("b"))
	b.Add(named("d"))
	forks, holds := []*Snapshot{b.Build(Context{})}, []map[string]bool{{"b": true, "d": true}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		parent, name := random.IntN(len(forks)), string(rune('a'+random.IntN(5)))
		fork, held := forks[parent].Fork(), maps.Clone(holds[parent])
		if held[name] = true; random.IntN(2) == 0 {
			fork.Put(NewNode(named(name)))
		} else {
			fork.Remove(NewNode(named(name)))
			delete(held, name)
		}
		forks, holds = append(forks, fork), append(holds, held)
	}
	b.Add(named("later"))
	for _, i := range random.Perm(len(forks)) {
		var names []string
		for _, n := range forks[i].Nodes.All() {
			if names = append(names, n.Name); forks[i].Node(n.Name) != n {
				t.Errorf("fork %d lists another %s than it gets", i, n.Name)
			}
		}
		if diff := cmp.Diff(slices.Sorted(maps.Keys(holds[i])), names); diff != "" || forks[i].Nodes.Len() != len(names) || forks[i].Node("later") != nil {
			t.Fatalf("fork %d counts %d nodes, and lists (-want +got):\n%s", i, forks[i].Nodes.Len(), diff)
		}
	}
}
