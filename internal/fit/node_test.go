package fit_test

import "testing"

func nodeAffinity(terms string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
}

func TestTaints(t *testing.T) {
	tainted := cluster{
		node("a", "", "taints: [{key: team, value: pay, effect: NoSchedule}]"),
		node("b", "", "taints: [{key: team, value: pay, effect: NoExecute}]"),
		node("c", "", "taints: [{key: team, value: pay, effect: PreferNoSchedule}]"),
	}
	both := why{"a": "taint team=pay:NoSchedule", "b": "taint team=pay:NoExecute"}
	cordoned := cluster{node("a", "", "unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]")}
	run(t, []row{
		{name: "a preference never filters", cluster: tainted, want: both},
		{name: "another value", cluster: tainted, spec: "tolerations: [{key: team, value: web}]", want: both},
		{name: "no effect is every effect", cluster: tainted, spec: "tolerations: [{key: team, value: pay}]"},
		{name: "no key is every key", cluster: tainted, spec: "tolerations: [{operator: Exists}]"},
		{name: "one effect", cluster: tainted, spec: "tolerations: [{key: team, operator: Exists, effect: NoExecute}]", want: why{"a": both["a"]}},
		{
			name:    "every taint is named",
			cluster: cluster{node("a", "", "taints: [{key: one, effect: NoSchedule}, {key: two, effect: NoSchedule}]")},
			want:    why{"a": "taint one:NoSchedule; taint two:NoSchedule"},
		},
		{name: "a cordon is reported once", cluster: cordoned, want: why{"a": "cordoned"}},
		{name: "a cordon is tolerated", cluster: cordoned, spec: "tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]"},
	})
}

func TestNodeAffinity(t *testing.T) {
	nodes := cluster{node("a", "disk: ssd, cores: '4'", ""), node("b", "disk: hdd, cores: '5'", ""), node("c", "", "")}
	one := func(requirement string) string { return nodeAffinity("{matchExpressions: [{" + requirement + "}]}") }
	needs := func(what string) string { return "node selector (needs " + what + ")" }
	run(t, []row{
		{name: "selector", cluster: nodes, spec: "nodeSelector: {disk: ssd}", want: why{"b": needs("disk=ssd"), "c": needs("disk=ssd")}},
		{name: "an empty value is not an absent label", cluster: nodes[2:], spec: "nodeSelector: {disk: ''}", want: why{"c": needs("disk=")}},
		{name: "NotIn takes a node without the label", cluster: nodes, spec: one("key: disk, operator: NotIn, values: [ssd]"), want: why{"a": needs("disk!=ssd")}},
		{name: "Exists", cluster: nodes, spec: one("key: disk, operator: Exists"), want: why{"c": needs("disk")}},
		{name: "DoesNotExist", cluster: nodes[1:], spec: one("key: disk, operator: DoesNotExist"), want: why{"b": needs("!disk")}},
		{name: "Gt is strict", cluster: nodes[:2], spec: one("key: cores, operator: Gt, values: ['4']"), want: why{"a": needs("cores>4")}},
		{name: "Lt is strict", cluster: nodes[:2], spec: one("key: cores, operator: Lt, values: ['5']"), want: why{"b": needs("cores<5")}},
		{name: "an empty term matches nothing", cluster: nodes[:1], spec: nodeAffinity("{}"), want: why{"a": "node affinity (its terms are empty)"}},
		{
			name: "one term is enough, and the closest is named", cluster: nodes,
			spec: nodeAffinity("{matchExpressions: [{key: disk, operator: In, values: [ssd]}, {key: cores, operator: Exists}]}, " +
				"{matchFields: [{key: metadata.name, operator: In, values: [b]}]}"),
			want: why{"c": needs("metadata.name=b")},
		},
		{
			name: "the selector and the affinity must both hold", cluster: nodes[:2],
			spec: "nodeSelector: {disk: ssd}, " + one("key: cores, operator: In, values: ['5', '6']"),
			want: why{"a": needs("cores in (5, 6)"), "b": needs("disk=ssd")},
		},
	})
}

func TestPorts(t *testing.T) {
	port := func(more string) string {
		return "containers: [{name: main, ports: [{" + join("containerPort: 80", more) + "}]}]"
	}
	holder := func(spec string) cluster { return cluster{node("a", "", ""), running("old", "a", spec)} }
	const sidecar = "initContainers: [{name: proxy, restartPolicy: Always, ports: [{containerPort: 80, hostPort: 80}]}]"
	taken := why{"a": "host port 80/TCP (held by shop/old)"}
	run(t, []row{
		{name: "the same port", cluster: holder(port("hostPort: 80, protocol: TCP")), spec: port("hostPort: 80"), want: taken},
		{name: "the next port", cluster: holder(port("hostPort: 81")), spec: port("hostPort: 80")},
		{name: "another protocol", cluster: holder(port("hostPort: 80, protocol: UDP")), spec: port("hostPort: 80")},
		{name: "no host port", cluster: holder(port("")), spec: port("")},
		{name: "the host's network", cluster: holder(port("hostPort: 80")), spec: "hostNetwork: true, " + port(""), want: taken},
		{name: "two addresses", cluster: holder(port("hostPort: 80, hostIP: 192.0.2.1")), spec: port("hostPort: 80, hostIP: 192.0.2.2")},
		{name: "one address and all", cluster: holder(port("hostPort: 80, hostIP: 192.0.2.1")), spec: port("hostPort: 80"), want: taken},
		{name: "a sidecar's before 1.33", version: "v1.32.9", cluster: holder(sidecar), spec: port("hostPort: 80")},
		{name: "a sidecar's from 1.33", version: "v1.33.0", cluster: holder(sidecar), spec: port("hostPort: 80"), want: taken},
	})
}

func TestResources(t *testing.T) {
	with := func(pods ...string) cluster { return append(pods, node("a", "", "")) }
	half := with(running("old", "a", requests("cpu: 1")))
	short := why{"a": "cpu (needs 1001m, 1 free)"}
	const (
		proxy = "{name: proxy, restartPolicy: Always, resources: {requests: {cpu: 1m}}}"
		setup = "{name: setup, resources: {requests: {cpu: 1}}}"
	)
	run(t, []row{
		{name: "an exact fit", cluster: half, spec: requests("cpu: 1, memory: 4Gi")},
		{name: "one millicore more", cluster: half, spec: requests("cpu: 1001m"), want: short},
		{name: "a fraction rounds up", cluster: half, spec: requests("cpu: 1000001u"), want: short},
		{
			name: "every shortfall", cluster: half, spec: requests("cpu: 2, memory: 5Gi, example.com/fpga: 1, example.com/gpu: 1"),
			want: why{"a": "cpu (needs 2, 1 free); memory (needs 5Gi, 4Gi free); example.com/fpga (needs 1, has none)"},
		},
		{name: "no request, on an overcommitted node", cluster: with(running("old", "a", requests("cpu: 3"))), spec: requests("cpu: 0")},
		{name: "the last place", cluster: with(running("one", "a", ""), running("two", "a", ""))},
		{name: "no place", cluster: with(running("one", "a", ""), running("two", "a", ""), running("three", "a", "")), want: why{"a": "pod limit (3 of 3)"}},
		{name: "an init container is done first", cluster: half, spec: "initContainers: [" + setup + "], " + requests("cpu: 1")},
		{name: "a sidecar runs beside the app", cluster: half, spec: "initContainers: [" + proxy + "], " + requests("cpu: 1"), want: short},
		{name: "a sidecar after an init container", cluster: half, spec: "initContainers: [" + join(setup, proxy) + "]"},
		{name: "a sidecar before an init container", cluster: half, spec: "initContainers: [" + join(proxy, setup) + "]", want: short},
		{name: "overhead", cluster: half, spec: "overhead: {cpu: 1m}, " + requests("cpu: 1"), want: short},
		{name: "a pod's request replaces the containers'", cluster: half, spec: "resources: {requests: {cpu: 1}}, " + requests("cpu: 500m")},
		{name: "a pod's request above", cluster: half, spec: "resources: {requests: {cpu: 1001m}}, " + requests("cpu: 500m"), want: short},
		{name: "a finished pod holds nothing", cluster: with(pod{name: "old", on: "a", spec: requests("cpu: 1"), status: "phase: Succeeded"}.String()), spec: requests("cpu: 2")},
		{name: "a terminating pod holds on", cluster: with(pod{name: "old", on: "a", spec: requests("cpu: 1"), meta: terminating}.String()), spec: requests("cpu: 1001m"), want: short},
		{name: "a nominee of equal priority", cluster: with(nominated("old", "a", "priority: 5, "+requests("cpu: 1"))), spec: "priority: 5, " + requests("cpu: 1001m"), want: short},
		{name: "a nominee of lower priority", cluster: with(nominated("old", "a", "priority: 4, "+requests("cpu: 1"))), spec: "priority: 5, " + requests("cpu: 2")},
	})
}

func TestResizes(t *testing.T) {
	resized := func(spec, status string) cluster {
		return cluster{node("a", "", ""), pod{name: "old", on: "a", spec: spec, status: "phase: Running, " + status}.String()}
	}
	has := func(container, cpu string) string {
		return "{name: " + container + ", resources: {requests: {cpu: " + cpu + "}}}"
	}
	const infeasible = `conditions: [{type: PodResizePending, status: "True", reason: Infeasible}], `
	left := func(cpu string) why { return why{"a": "cpu (needs 2, " + cpu + " free)"} }
	all := requests("cpu: 2")
	run(t, []row{
		{name: "shrinking", cluster: resized(requests("cpu: 100m"), "containerStatuses: ["+has("main", "1")+"]"), spec: all, want: left("1")},
		{name: "growing", cluster: resized(requests("cpu: 1"), "containerStatuses: ["+has("main", "100m")+"]"), spec: all, want: left("1")},
		{name: "infeasible", cluster: resized(requests("cpu: 9"), infeasible+"containerStatuses: ["+has("main", "1")+"]"), spec: all, want: left("1")},
		{
			name: "one container grows as another shrinks", spec: all, want: left("500m"),
			cluster: resized("containers: ["+join(has("one", "1"), has("two", "100m"))+"]", "containerStatuses: ["+join(has("one", "100m"), has("two", "500m"))+"]"),
		},
		{
			name: "infeasible, and a container has no status", spec: all, want: left("500m"),
			cluster: resized("containers: ["+join(has("one", "9"), has("two", "500m"))+"]", infeasible+"containerStatuses: ["+has("one", "1")+"]"),
		},
	})
}
