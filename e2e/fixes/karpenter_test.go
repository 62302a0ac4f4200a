package fixes

import (
	"fmt"
	"strings"
	"testing"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/rules"
)

// machineTypes returns a catalog in the format of Karpenter's kwok provider: three sizes in three zones.
func machineTypes() string {
	var types []string
	for name, cores := range map[string]int{"m.large": 2, "m.xlarge": 4, "m.4xlarge": 16} {
		var offerings []string
		for _, z := range []string{"zone-a", "zone-b", "zone-c"} {
			offerings = append(offerings, fmt.Sprintf(`{"Price": %d, "Available": true, "Requirements": [{"key": %q, "operator": "In", "values": [%q]}, `+
				`{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}]}`, cores, zone, z))
		}
		types = append(types, fmt.Sprintf(`{"name": %q, "architecture": "amd64", "operatingSystems": ["linux"], "resources": {"cpu": "%d", "memory": "%dGi", "pods": "110"}, "offerings": [%s]}`,
			name, cores, 4*cores, strings.Join(offerings, ", ")))
	}
	return "[" + strings.Join(types, ", ") + "]"
}

// nodePool returns a NodePool and its node class. The arguments go into its requirements, its template's spec and its own spec.
func nodePool(requirements, template, spec string) string {
	return lab.NodeClass + "\n---\n" + manifest("karpenter.sh/v1", "NodePool", "general", "", "spec: {disruption: {consolidateAfter: Never}, template: {metadata: {labels: {team: shop}}, spec: {"+
		"nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}, requirements: [{key: kubernetes.io/os, operator: In, values: [linux]}, "+requirements+"], "+template+"}}, "+spec+"}")
}

func requires(key, values string) string {
	return "{key: " + key + ", operator: In, values: [" + values + "]}"
}

func TestKarpenterFixes(t *testing.T) {
	if !lab.Isolated(t) {
		return
	}
	catalog := writeFile(t, "types.json", machineTypes())
	b := newBench(t)
	b.start(t, lab.Options{})
	b.flags = []string{"--catalog", catalog}
	b.StartKarpenter(t, catalog, "BATCH_IDLE_DURATION=300ms", "BATCH_MAX_DURATION=1s")

	const size, taint = "node.kubernetes.io/instance-type", "taints: [{key: dedicated, value: batch, effect: NoSchedule}]"
	plain, twoZones := nodePool("", "", ""), nodePool(requires(zone, "zone-a, zone-b"), "", "")
	b.run(t, []situation{
		blocked("the CPU limit", rules.NodePoolLimitReached, "deployment", 4, asks("3", "1Gi"), nodePool(requires(size, "m.xlarge"), "", `limits: {cpu: "4"}`)).sample(),
		blocked("the CPU limit, with a choice of sizes", rules.NodePoolLimitReached, "deployment", 6, asks("1500m", "1Gi"), nodePool("", "", `limits: {cpu: "2"}`)),
		blocked("both limits", rules.NodePoolLimitReached, "statefulset", 3, asks("3", "1Gi"), nodePool(requires(size, "m.xlarge"), "", `limits: {cpu: "4", memory: 16Gi}`)),
		blocked("the pool's taint", rules.UntoleratedTaint, "deployment", 2, otherToleration, nodePool("", taint, "")),
		blocked("a taint, then the limit", rules.UntoleratedTaint, "job", 3, asks("3", "1Gi"), nodePool(requires(size, "m.xlarge"), taint, `limits: {cpu: "4"}`)),
		blocked("a label in no pool", rules.NodeSelectorMismatch, "deployment", 2, "nodeSelector: {tier: web}", plain),
		blocked("a mistyped label", rules.NodeSelectorMismatch, "pod", 1, "nodeSelector: {team: shoop}", plain),
		blocked("a zone that the pool leaves out", rules.NodeSelectorMismatch, "deployment", 2, "nodeSelector: {"+zone+": zone-c}", twoZones),
		blocked("larger than the pool's sizes", rules.OversizedRequest, "deployment", 2, asks("6", "1Gi"), nodePool(requires(size, "m.large, m.xlarge"), "", "")),
		blocked("larger than any size", rules.OversizedRequest, "deployment", 1, asks("16", "1Gi"), plain),
		blocked("requirements that contradict", rules.NoInstanceType, "deployment", 2, "", nodePool(requires(size, "m.large")+", "+requires("karpenter.kwok.sh/instance-cpu", `"16"`), "", "")),
		blocked("minValues", rules.NoInstanceType, "deployment", 1, asks("3", "1Gi"), nodePool("{key: "+size+", operator: Exists, minValues: 3}", "", "")),
		blocked("three replicas in two zones", rules.ZoneAntiAffinity, "deployment", 3, repels("web", zone), twoZones),
		blocked("a mistyped node class", rules.NodePoolNotReady, "deployment", 2, "", strings.Replace(plain, "name: default}", "name: defaults}", 1)),
	})
}
