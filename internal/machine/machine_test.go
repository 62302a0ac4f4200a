package machine

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func lookup(t *testing.T, c *Catalog, name string) *Type {
	t.Helper()
	found, ok := c.Lookup(name)
	if !ok {
		t.Fatalf("%s is unknown", name)
	}
	return found
}

func names(types []*Type) string {
	var out []string
	for _, t := range types {
		out = append(out, t.Name)
	}
	return strings.Join(out, " ")
}

func TestAllocatable(t *testing.T) {
	aws := PlatformKarpenterAWS
	tests := []struct {
		name, machine string
		config        Config
		want          [3]int64 // millicores, MiB, pods
	}{
		{"Karpenter on AWS", "m5.large", Config{Platform: aws}, [3]int64{1930, 6903, 29}},
		{"Graviton loses 64Mi", "m7g.large", Config{Platform: aws}, [3]int64{1930, 6844, 29}},
		{"maxPods leaves the reserve", "m5.large", Config{Platform: aws, MaxPods: 110}, [3]int64{1930, 6903, 110}},
		{"except on Bottlerocket", "m5.large", Config{Platform: aws, MaxPods: 110, AMIFamily: "Bottlerocket"}, [3]int64{1930, 6012, 110}},
		{"podsPerCore caps", "m5.large", Config{Platform: aws, PodsPerCore: 5}, [3]int64{1930, 6903, 10}},
		{"kubelet overrides", "m5.large", Config{
			Platform: aws, KubeReserved: Resources{"cpu": 200}, SystemReserved: Resources{"cpu": 100},
			EvictionHard: map[string]string{memorySignal: "500Mi"},
		}, [3]int64{1700, 6503, 29}},
		{"NAP", "Standard_D4s_v5", Config{Platform: PlatformNAP}, [3]int64{3860, 11743, 250}},
		{"AKS reserves by pod", "Standard_D4s_v5", Config{Platform: PlatformOf(Azure, 29)}, [3]int64{3860, 13669, 110}},
		{"up to a quarter", "Standard_D4s_v5", Config{Platform: PlatformAKS, MaxPods: 250}, [3]int64{3860, 11823, 250}},
		{"and by bracket before 1.29", "Standard_D4s_v5", Config{Platform: PlatformOf(Azure, 28)}, [3]int64{3860, 12607, 110}},
		{"GKE", "e2-standard-4", Config{Platform: PlatformOf(GCP, 36)}, [3]int64{3920, 13258, 110}},
		{"GKE 1.37 caps the reserve", "e2-standard-4", Config{Platform: PlatformOf(GCP, 37)}, [3]int64{3920, 13770, 110}},
		{"a shared core", "e2-medium", Config{Platform: PlatformGKE}, [3]int64{940, 2813, 110}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := lookup(t, New(), tt.machine).Size(tt.config)
			got := [3]int64{s.Allocatable["cpu"], s.Allocatable["memory"] / mib, s.Allocatable["pods"]}
			// The kernel's share is an estimate, good to a MiB of its source.
			if off := got[1] - tt.want[1]; got[0] != tt.want[0] || got[2] != tt.want[2] || max(off, -off) > 1 || s.Exact {
				t.Errorf("got %v, exact %v; want an estimate of %v", got, s.Exact, tt.want)
			}
		})
	}
}

func TestLiveNodes(t *testing.T) {
	node := func(machine string, labels map[string]string) Node {
		return Node{
			Name: "n1", Pool: "a", Labels: union(labels, map[string]string{"node.kubernetes.io/instance-type": machine}),
			Capacity: Resources{"cpu": 2000, "memory": 7800 * mib, "pods": 29}, Allocatable: Resources{"cpu": 1900, "memory": 7000 * mib, "pods": 29},
		}
	}
	tests := []struct {
		name      string
		node      Node
		config    Config
		wantMiB   int64
		wantExact bool
	}{
		{"a node of the pool is copied", node("m5.large", nil), Config{Platform: PlatformEKS, Pool: "a"}, 7000, true},
		{"another pool's gives its capacity", node("m5.large", nil), Config{Platform: PlatformEKS, Pool: "b"}, 7126, false},
		{"Karpenter remembers its own", node("m5.large", map[string]string{nodePoolLabel: "a"}), Config{Platform: PlatformKarpenterAWS}, 7126, false},
		{"and no others", node("m5.large", nil), Config{Platform: PlatformKarpenterAWS}, 6903, false},
		{"NAP keeps to its estimate", node("Standard_D2s_v5", nil), Config{Platform: PlatformNAP, Pool: "a"}, 4984, false},
		{"an unknown type is learnt", node("m12i.large", nil), Config{Platform: PlatformKarpenterAWS, Pool: "b"}, 7000, false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			c := New().WithNodes([]Node{tt.node})
			s := lookup(t, c, tt.node.Labels["node.kubernetes.io/instance-type"]).Size(tt.config)
			if got := s.Allocatable["memory"] / mib; got != tt.wantMiB || s.Exact != tt.wantExact {
				t.Errorf("got %dMi, exact %v; want %dMi, %v", got, s.Exact, tt.wantMiB, tt.wantExact)
			}
		})
	}
	if nodes := lookup(t, New(), "m5.large").Nodes; len(nodes) > 0 {
		t.Errorf("nodes leaked into the embedded catalog: %v", nodes)
	}
}

func TestLabel(t *testing.T) {
	absent := Label{State: Absent}
	tests := []struct {
		flavor       Flavor
		machine, key string
		want         Label
	}{
		{KarpenterAzure, "Standard_NC24ads_A100_v4", azurePrefix + "family", known("N")},
		{KarpenterAzure, "Standard_NC24ads_A100_v4", azurePrefix + "series", known("NCads_v4")},
		{KarpenterAzure, "Standard_NC24ads_A100_v4", azurePrefix + "gpu-name", known("A100")},
		{KarpenterAzure, "Standard_NC6s_v3", azurePrefix + "gpu-name", absent},
		{KarpenterAzure, "Standard_B2s", azurePrefix + "version", known("1")},
		{KarpenterAzure, "Standard_B2s", azurePrefix + "gpu-count", known("0")},
		{KarpenterAzure, "Standard_B2s", azurePrefix + "networking-accelerated", Label{}},
		{KarpenterAWS, "inf2.xlarge", awsPrefix + "category", known("inf")},
		{KarpenterAWS, "g4dn.xlarge", awsPrefix + "gpu-name", known("t4")},
		{KarpenterAWS, "m5.large", awsPrefix + "gpu-count", absent},
		{KarpenterAWS, "m5.large", awsPrefix + "local-nvme", absent},
		{KarpenterAWS, "m9gd.large", awsPrefix + "local-nvme", Label{}},
		{KarpenterAWS, "m5.large", "topology.kubernetes.io/zone", Label{}},
		{KarpenterAutoMode, "m7i-flex.large", autoModePrefix + "generation", known("7")},
	}
	for _, tt := range tests {
		if diff := cmp.Diff(tt.want, lookup(t, New(), tt.machine).Label(tt.flavor, tt.key)); diff != "" {
			t.Errorf("%s of %s (-want +got):\n%s", tt.key, tt.machine, diff)
		}
		if !tt.flavor.WellKnown(tt.key) {
			t.Errorf("%s is not well known", tt.key)
		}
	}
	if KarpenterAzure.WellKnown("kubernetes.azure.com/agentpool") || KarpenterAutoMode.WellKnown(awsPrefix+"cpu") {
		t.Error("a label that the flavor does not set is well known")
	}
}

func TestExcludes(t *testing.T) {
	for flavor, types := range map[Flavor]map[string]bool{
		KarpenterAzure: {
			"Standard_B2s": false, "Standard_B2ts_v2": true, "Standard_D1_v2": true, "Standard_E8-4ds_v5": true,
			"Standard_DC4as_v5": true, "Standard_NC6": true, "Standard_NC6s_v3": false, "m5.large": true,
		},
		KarpenterAutoMode: {"t3.small": true, "t3.medium": false, "m6g.medium": true},
		KarpenterAWS:      {"t3.small": false, "mac2.metal": true},
	} {
		for name, want := range types {
			if why := flavor.Excludes(lookup(t, New(), name)); (why != "") != want {
				t.Errorf("flavor %d excludes %s: %q, want %v", flavor, name, why, want)
			}
		}
	}
}

func TestSmallest(t *testing.T) {
	c := New()
	tests := []struct {
		name, near string
		request    Resources
		want       string
	}{
		{"an exact fit", "m6i.large", Resources{"cpu": 3920, "memory": 10 * gib}, "m6i.xlarge"},
		{"a millicore more", "m6i.large", Resources{"cpu": 3921, "memory": 10 * gib}, "c6i.2xlarge"},
		{"the architecture is kept", "m7g.large", Resources{"memory": 20 * gib}, "r7g.xlarge"},
		{"the series is kept among equals", "n2-standard-8", Resources{"memory": 70 * gib}, "n2-highmem-16"},
		{"a GPU only if asked for", "Standard_D4ds_v5", Resources{"nvidia.com/gpu": 1}, "Standard_NC4as_T4_v3"},
		{"nothing has an unknown resource", "m6i.large", Resources{"example.com/fpga": 1}, ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			near, got := lookup(t, c, tt.near), ""
			if found, ok := Smallest(c.All(near.Cloud), Config{Platform: PlatformOf(near.Cloud, 0)}, tt.request, near); ok {
				got = found.Name
			}
			if got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestAlternativesSkipWhatAFileRulesOut(t *testing.T) {
	c := New(&File{Types: []Type{{Name: "Standard_D16s_v5", Offerings: []Offering{{Unavailable: true}}}}})
	got := names(Alternatives(c.All(Azure), lookup(t, c, "Standard_D16ds_v5"), 2))
	if want := "Standard_D16ads_v5 Standard_D16ds_v4"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
