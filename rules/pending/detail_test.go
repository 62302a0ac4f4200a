package pending

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"example.com/why-pending/rules"
)

// TestWhatIsNamed holds the cause and its fixes to the objects that a person would otherwise have to find.
func TestWhatIsNamed(t *testing.T) {
	const host = "kubernetes.io/hostname"
	small, a := asks("cpu: 1"), node("a", "apps", "z1")
	large := func(b box) string { return strings.Replace(b.String(), `cpu: "4"`, `cpu: "16"`, 1) }
	beside := func(apps ...string) string {
		for i, app := range apps {
			apps[i] = "{labelSelector: {matchLabels: {app: " + app + "}}, topologyKey: " + host + "}"
		}
		return small + ", affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" + strings.Join(apps, ", ") + "]}}"
	}
	tests := []struct {
		name    string
		cluster []string
		want    rules.ID
		says    []string
	}{
		{"a larger pool that is tainted", []string{a, large(box{name: "b", pool: "big", zone: "z1", taints: "{key: work, value: big, effect: NoSchedule}"}), web(asks("cpu: 8"))},
			rules.OversizedRequest, []string{"But for the taint work=big:NoSchedule", "Tolerate work=big:NoSchedule"}},
		{"a larger pool that is not selected", []string{a, large(box{name: "b", pool: "big", zone: "z1"}), web(asks("cpu: 8") + ", nodeSelector: {kubernetes.azure.com/agentpool: apps}")},
			rules.OversizedRequest, []string{"It would fit node b of pool big", "Stop asking for kubernetes.azure.com/agentpool=apps"}},
		{"a local volume's node is tainted", []string{a, tainted("b", "apps", "z1", "repair"), diskIn(host, "b"), web(small + ", " + mountsDisk)},
			rules.VolumeZoneConflict, []string{"Tolerate repair=x:NoSchedule"}},
		{"a tainted node counts in a spread by host", []string{a, tainted("s", "system", "z1", "CriticalAddonsOnly"), web(small+", "+strings.Replace(spreadByZone, "topology.kubernetes.io/zone", host, 1), "a")},
			rules.TopologySpread, []string{"Node s counts", "nodeTaintsPolicy: Honor"}},
		{"a terminating pod holds the room", []string{a, strings.Replace(filler("a"), "labels: {}", `deletionTimestamp: "2026-06-01T11:00:00Z"`, 1), web(small)},
			rules.InsufficientResources, []string{"shop/filler-a is terminating"}},
		{"a nominated pod was promised it", []string{a, strings.Replace(refused("vip", "", asks("cpu: 3500m")+", priority: 9", ""), "phase: Pending", "phase: Pending, nominatedNodeName: a", 1), web(small)},
			rules.InsufficientResources, []string{"has 500m free", "kept for pod shop/vip"}},
		{"a class that never preempts", []string{a, filler("a"), web(small + ", priority: 9, priorityClassName: polite, preemptionPolicy: Never")},
			rules.InsufficientResources, []string{"polite has preemptionPolicy Never"}},
		{"a request from a LimitRange", []string{a, deployment("web", 1, "containers: [{name: app}]"), refused("web-abc-new", ownedByWeb, asks("cpu: 8"), ""),
			`{apiVersion: v1, kind: LimitRange, metadata: {name: defaults, namespace: shop}, spec: {limits: [{type: Container, defaultRequest: {cpu: 8}}]}}`},
			rules.OversizedRequest, []string{"LimitRange defaults gives it 8"}},
		{"a selector from a RuntimeClass", []string{a, web(small + ", runtimeClassName: secure, nodeSelector: {sandbox: gvisor}"),
			`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: secure}, handler: runsc, scheduling: {nodeSelector: {sandbox: gvisor}}}`},
			rules.NodeSelectorMismatch, []string{"RuntimeClass secure adds that"}},
		{"scratch space comes with the disk", []string{box{name: "a", pool: "apps", zone: "z1", offers: "ephemeral-storage: 90Gi"}.String(), web(asks("ephemeral-storage: 200Gi"))},
			rules.OversizedRequest, []string{"a larger disk"}},
		{"too large in two resources", []string{a, web(asks("cpu: 8, memory: 32Gi"))}, rules.OversizedRequest, []string{"It also needs 32Gi memory"}},
		{"each pool is too small in another", []string{large(box{name: "a", pool: "apps", zone: "z1"}), strings.Replace(node("b", "mem", "z1"), "16Gi", "64Gi", 1), web(asks("cpu: 8, memory: 32Gi"))},
			rules.OversizedRequest, []string{"no node that would serve has both"}},
		{"a selector that the affinity contradicts", []string{a, web(small + ", nodeSelector: {topology.kubernetes.io/zone: z1}, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
			"{nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [z2]}]}]}}}")}, rules.NodeSelectorMismatch, []string{"No node can have both"}},
		{"GPUs under another name", []string{box{name: "a", pool: "gpu", zone: "z1", labels: "accelerator: a100", offers: "nvidia.com/mig-1g.5gb: 7"}.String(), web(asks("nvidia.com/gpu: 1"))},
			rules.ResourceNotOffered, []string{"Ask for nvidia.com/mig-1g.5gb instead"}},
		{"a spread that points away from the volume", []string{a, node("b", "apps", "z2"), diskIn("topology.kubernetes.io/zone", "z1"), web(small+", "+spreadByZone+", "+mountsDisk, "a")},
			rules.TopologySpread, []string{"the volume of its claim data is elsewhere"}},
		{"full nodes that name no group, beside two full groups", unmatched(web(small)), rules.MaxCountReached, []string{`"confidence":"likely"`}},
		{"the tainted pool that runs its siblings", []string{tainted("a", "alpha", "z1", "team"), tainted("b", "beta", "z1", "repair"), web(small, "b")}, rules.UntoleratedTaint, []string{"Tolerate repair"}},
		{"not the one of GPUs", []string{tainted("a", "alpha", "z1", "gpu"), tainted("b", "beta", "z1", "repair"), web(small)}, rules.UntoleratedTaint, []string{"Tolerate repair"}},
		{"the volume's zone has only small nodes", []string{large(box{name: "a", pool: "apps", zone: "z1"}), node("b", "tiny", "z2"), diskIn("topology.kubernetes.io/zone", "z2"), web(asks("cpu: 8") + ", " + mountsDisk)},
			rules.OversizedRequest, []string{"claim data keeps it from the larger nodes outside z2"}},
		{"a local volume that is Released", []string{a, localVolume("a", "claimRef: {namespace: shop, name: old}", "Released"), web(small + ", " + mountsDisk)}, rules.PVCUnbound, []string{"Clear the old claimRef of volume disk"}},
		{"one on a node that is gone", []string{a, localVolume("gone", "", "Available"), web(small + ", " + mountsDisk)}, rules.PVCUnbound, []string{"hostname=gone, which no node has"}},
		{"two terms of affinity", []string{a, onNode("redis", "a", "app: redis", asks("")), onNode("db", "a", "app: db", asks("")), web(beside("redis", "db"))},
			rules.PodAffinity, []string{"to app=redis and to app=db"}},
		{"a peer that is Pending too", []string{a, refused("redis-0", "labels: {app: redis}", asks("cpu: 9"), ""), web(beside("redis"))},
			rules.PodAffinity, []string{"kubectl why-pending -n shop redis-0"}},
		{"a peer's node is full", []string{a, node("b", "apps", "z1"), onNode("redis", "a", "app: redis", asks("cpu: 4")), web(beside("redis"))},
			rules.InsufficientResources, []string{"by its pod affinity to app=redis", "Move other pods off node a"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := askAboutWeb(t, tt.cluster...)
			text, err := json.Marshal([]any{r.Cause, r.Fixes})
			if err != nil || r.Cause.ID != tt.want {
				t.Fatalf("want %s, got %s (%v)", tt.want, text, err)
			}
			for _, part := range tt.says {
				wantText(t, "the answer", string(text), part)
			}
		})
	}
}

// unmatched returns two Auto Scaling groups at their maximum of one node, whose nodes cannot be told apart by name or number.
func unmatched(workload string) []string {
	status := "time: 2026-06-01 11:59:55 +0000 UTC\nautoscalerStatus: Running\nclusterWide: {health: {status: Healthy}}\nnodeGroups:\n"
	docs := []string{workload, filler("n1"), filler("n2")}
	for _, name := range []string{"1", "2"} {
		status += "- {name: asg" + name + ", health: {status: Healthy, nodeCounts: {registered: {total: 1, ready: 1}}, cloudProviderTarget: 1, maxSize: 1}, scaleUp: {status: NoActivity}}\n"
		docs = append(docs, strings.Replace(node("n"+name, "x", "z1"), "kubernetes.azure.com/agentpool: x", "size: s"+name, 1))
	}
	return append(docs, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-autoscaler-status, namespace: kube-system}, data: {status: %q}}`, status))
}

// localVolume returns an unbound claim, and the one volume of its class.
func localVolume(node, spec, phase string) string {
	return `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop}, spec: {storageClassName: local, resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, status: {phase: ` + phase + `}, spec: {storageClassName: local, capacity: {storage: 2Gi},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [` + node + `]}]}]}}, ` + spec + `}}`
}
