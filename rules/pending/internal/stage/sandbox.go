package stage

import (
	"cmp"
	"slices"
	"strings"

	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// networkAgents are the beginnings of the names of the DaemonSets that run a node's pod network.
var networkAgents = []string{"aws-node", "azure-cns", "calico-node", "cilium", "anetd", "netd", "kube-flannel", "weave-net", "antrea-agent", "kube-router", "ovnkube-node", "istio-cni", "kube-multus"}

// sandbox reports a pod whose sandbox, network or devices cannot be set up.
func (k *start) sandbox(f failure) *draft {
	node := cmp.Or(k.pod.NodeName, "its node")
	switch f.Problem {
	case signal.DevicesFailed:
		return found(rules.ResourceClaim, rules.Likely, "its devices cannot be prepared", "The devices of its resource claim cannot be prepared on %s: %s.", node, innermost(f.message)).
			offer(k.move("Get the DRA driver's plugin working on " + node)...)
	case signal.NoAddress:
		return k.noAddress(f, node)
	}
	d := found(rules.SandboxFailed, rules.Likely, "its sandbox cannot be created", "Its sandbox cannot be set up on %s: %s.", node, innermost(f.message))
	if containsAny(f.message, "get IP address", "assign IP", "IPAM") {
		d.note("The message speaks of an IP address, but does not say that they have run out.")
	}
	if containsAny(f.message, "no runtime for", "RuntimeHandler") {
		return d.advise("Install that runtime on %s, or give the RuntimeClass a nodeSelector for the nodes that have it", node)
	}
	if agent := k.brokenAgent(); agent != nil {
		return d.say("The node's network agent %s is not ready.", agent.Name).cite(agent, "is not ready").
			offer(k.move("Find why " + agent.Key() + " is not ready; the pod starts once it is")...)
	}
	plugin := "the container runtime and the network plugin"
	if f.Plugin != "" {
		plugin = "the agent of network plugin " + f.Plugin
	}
	return d.offer(k.move("Check " + plugin + " on " + node + ": read the log, then restart")...)
}

// brokenAgent returns the network's pod on the node if it is not ready, or nil.
func (k *start) brokenAgent() *snapshot.Pod {
	for _, p := range k.s.PodsOn(k.pod.NodeName) {
		if p.Daemon() && !p.Ready && p != k.pod && slices.ContainsFunc(networkAgents, func(prefix string) bool { return strings.HasPrefix(p.Owner.Name, prefix) }) {
			return p
		}
	}
	return nil
}

func (k *start) noAddress(f failure, node string) *draft {
	plugin := strings.TrimSpace("network plugin " + f.Plugin)
	d := found(rules.SubnetExhausted, rules.Likely, "no IP address for it", "The %s has no IP address to give it on %s.", plugin, node)
	if k.node != nil && k.s.KnowsPodsOn(k.node) {
		d.cite(k.node, "has %s of the %d that it allows", words.Count(len(k.s.PodsOn(node)), "pod"), k.node.Allocatable["pods"])
	}
	d.say("The scheduler counts pods, not addresses, so it keeps sending pods there.")
	advice := "Give the pod network more addresses, or free those that are leaked on " + node
	switch {
	case strings.Contains(f.message, "failed to assign an IP address"):
		advice = "Add a subnet or a secondary CIDR to the VPC, or have DaemonSet aws-node hold fewer spare addresses (WARM_IP_TARGET)"
		d.note("If the node's subnet has free addresses, its instance type has run out of them instead: lower maxPods.")
	case containsAny(f.message, "azure", "CNS"):
		advice = "Add a node pool on a larger pod subnet, or move the cluster to Azure CNI Overlay"
	case strings.Contains(f.message, "range set"):
		advice = "The pod CIDR of " + node + " is used up: clear the leaked addresses in its /var/lib/cni/networks, or replace the node"
	}
	if agent := k.brokenAgent(); agent != nil {
		d.cite(agent, "is not ready").advise("Find why %s is not ready", agent.Key())
	}
	return d.offer(k.move(advice)...)
}
