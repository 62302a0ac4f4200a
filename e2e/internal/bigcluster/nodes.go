package bigcluster

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	region    = "uksouth"
	poolLabel = "agentpool"
)

// size is an amount of CPU in millicores and of memory in MiB.
type size struct{ cpu, memory int64 }

func (s size) resources() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(s.cpu, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(s.memory<<20, resource.BinarySI),
	}
}

func (s size) times(cpu, memory float64) size {
	return size{int64(float64(s.cpu) * cpu), int64(float64(s.memory) * memory)}
}

type machine struct {
	name                  string
	capacity, allocatable size
}

var (
	d16 = machine{"Standard_D16s_v5", size{16000, 64356}, size{15740, 62052}}
	d8  = machine{"Standard_D8s_v5", size{8000, 31588}, size{7820, 29744}}
	f16 = machine{"Standard_F16s_v2", size{16000, 31588}, size{15740, 29744}}
	e8  = machine{"Standard_E8s_v5", size{8000, 64356}, size{7820, 62052}}
)

type pool struct {
	name    string
	machine machine
	taints  []corev1.Taint
	nodes   []*node
	adding  int // nodes asked for that have not come
}

func scaleSet(pool string) string { return "aks-" + pool + "-31415926-vmss" }

func (p *pool) maximum() int {
	if p.name == "search" {
		return len(p.nodes)
	}
	return 3*len(p.nodes) + p.adding + 5
}

func (p *pool) tolerations() []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, t := range p.taints {
		tolerations = append(tolerations, corev1.Toleration{Key: t.Key, Operator: corev1.TolerationOpEqual, Value: t.Value, Effect: t.Effect})
	}
	return tolerations
}

type node struct {
	name          string
	pool          *pool
	index, number int // in the pool, and in the cluster
	free          size
	pods          int
}

func nodeName(pool string, index int) string {
	return fmt.Sprintf("%s%06s", scaleSet(pool), strconv.FormatInt(int64(index), 36))
}

func (n *node) ip() string { return fmt.Sprintf("10.224.%d.%d", n.number/250, n.number%250+4) }

func noSchedule(key, value string) []corev1.Taint {
	return []corev1.Taint{{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule}}
}

// plan lays out the pools and their nodes: six small pools with a purpose, and fourteen for the rest.
func (g *generator) plan() {
	special := []*pool{
		{name: "system", machine: d8, taints: noSchedule("CriticalAddonsOnly", "true")},
		{name: "payments", machine: d8, taints: noSchedule("dedicated", "payments")},
		{name: "edge", machine: d16, taints: noSchedule("dedicated", "edge")},
		{name: "olap", machine: d16, taints: noSchedule("dedicated", "olap")},
		{name: "search", machine: d16},
		{name: "memory", machine: e8},
	}
	for _, p := range special {
		g.addPool(p, max(3, g.Nodes/100))
	}
	const general = 14
	machines := []machine{d16, d8, f16, d16, e8}
	for i := range general {
		left := general - i
		g.addPool(&pool{name: fmt.Sprintf("apps%02d", i), machine: machines[i%len(machines)]}, (g.Nodes-len(g.nodes)+left-1)/left)
	}
}

func (g *generator) addPool(p *pool, nodes int) {
	for i := range nodes {
		n := &node{name: nodeName(p.name, i), pool: p, index: i, number: len(g.nodes), free: p.machine.allocatable}
		p.nodes, g.nodes = append(p.nodes, n), append(g.nodes, n)
	}
	g.pools = append(g.pools, p)
}

func (g *generator) pool(name string) *pool {
	return g.pools[slices.IndexFunc(g.pools, func(p *pool) bool { return p.name == name })]
}

func zone(i int) string { return fmt.Sprintf("%s-%d", region, i%3+1) }

func (g *generator) nodeObject(n *node) *corev1.Node {
	const group = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/mc_prod_prod_" + region
	p, age, mode := n.pool, g.between(20*day, 40*day), "user"
	if p.name == "system" {
		mode = "system"
	}
	object := &corev1.Node{
		TypeMeta: core("Node"),
		ObjectMeta: g.meta("", n.name, age, map[string]string{
			poolLabel: p.name, "kubernetes.azure.com/agentpool": p.name, "kubernetes.azure.com/mode": mode,
			"kubernetes.azure.com/cluster": "MC_prod_prod_" + region,
			corev1.LabelHostname:           n.name, corev1.LabelTopologyZone: zone(n.index), corev1.LabelTopologyRegion: region,
			corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", corev1.LabelInstanceTypeStable: p.machine.name,
		}),
		Spec: corev1.NodeSpec{
			ProviderID: fmt.Sprintf("azure://%s/providers/Microsoft.Compute/virtualMachineScaleSets/%s/virtualMachines/%d", group, scaleSet(p.name), n.index),
			Taints:     p.taints,
		},
		Status: g.nodeStatus(n, age),
	}
	object.ManagedFields = managedFields(object, "kubelet", "kubelet")
	return object
}

func (g *generator) nodeStatus(n *node, age time.Duration) corev1.NodeStatus {
	resources := func(s size) corev1.ResourceList {
		list := s.resources()
		list[corev1.ResourcePods] = resource.MustParse("110")
		list[corev1.ResourceEphemeralStorage] = resource.MustParse("119703055367")
		return list
	}
	condition := func(kind corev1.NodeConditionType, status corev1.ConditionStatus, reason string) corev1.NodeCondition {
		return corev1.NodeCondition{Type: kind, Status: status, Reason: reason, LastHeartbeatTime: g.ago(time.Minute), LastTransitionTime: g.ago(age)}
	}
	status := corev1.NodeStatus{
		Capacity: resources(n.pool.machine.capacity), Allocatable: resources(n.pool.machine.allocatable),
		Conditions: []corev1.NodeCondition{
			condition(corev1.NodeMemoryPressure, corev1.ConditionFalse, "KubeletHasSufficientMemory"),
			condition(corev1.NodeDiskPressure, corev1.ConditionFalse, "KubeletHasNoDiskPressure"),
			condition(corev1.NodePIDPressure, corev1.ConditionFalse, "KubeletHasSufficientPID"),
			condition(corev1.NodeReady, corev1.ConditionTrue, "KubeletReady"),
		},
		Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.ip()}, {Type: corev1.NodeHostName, Address: n.name}},
		NodeInfo: corev1.NodeSystemInfo{
			KubeletVersion: "v1.34.3", OperatingSystem: "linux", Architecture: "amd64",
			OSImage: "Ubuntu 22.04.5 LTS", ContainerRuntimeVersion: "containerd://1.7.28",
		},
	}
	for _, word := range words {
		status.Images = append(status.Images, corev1.ContainerImage{Names: []string{g.digest(word), image(word)}, SizeBytes: 1e7 + g.random.Int64N(1e9)})
	}
	return status
}

func image(name string) string { return "images.example/" + name + ":2.14.1" }

func (g *generator) digest(name string) string {
	return "images.example/" + name + "@sha256:" + g.hex(64)
}
