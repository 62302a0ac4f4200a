package cli

import (
	"testing"

	"example.com/why-pending/explain"
	"example.com/why-pending/rules"
)

func TestPastedNodes(t *testing.T) {
	const (
		ask, askAll = "kubectl why-not-scaled-down n1", "kubectl why-not-scaled-down"
		agent, web  = "kube-system kube-proxy-wgs56 100m", "shop web-7d8c4d9d97-q25kn 100m"
		draining    = " karpenter  Failed to drain node, 1 pods are waiting to be evicted"
	)
	leaving := describedNode("karpenter.sh/nodepool=general", "karpenter.sh/disrupted:NoSchedule", agent, web)
	tests := []pasted{
		{name: "a table shows nothing against pods that have controllers", text: describedNode("a=b", "<none>", agent, web), cause: rules.Unknown, says: []string{"PodDisruptionBudget"}, settles: ask},
		{name: "a name that no controller gives", text: describedNode("a=b", "<none>", agent, "default debug-shell 0"), cause: rules.UnreplicatedPod, says: []string{"debug-shell"}, settles: ask},
		{name: "a young drain", text: leaving + eventTable("Warning  FailedDraining  1m "+draining), cause: rules.Draining, settles: ask},
		{name: "a drain of hours", text: leaving + eventTable("Warning  FailedDraining  1m (x90 over 3h) "+draining), cause: rules.PDBBlocks, others: []rules.ID{rules.DoNotDisrupt}, settles: ask},
		{name: "a budget's message", text: "No allowed disruptions due to blocking budget", cause: rules.DisruptionBudget, says: []string{"Karpenter says"}, settles: askAll},
		{name: "a nomination", text: "Cannot disrupt Node: state node is nominated for a pending pod", cause: rules.Cooldown, settles: askAll},
		{
			name: "a message that leaves two open", text: "Cannot disrupt Node: state node doesn't contain both a node and a nodeclaim",
			cause: rules.NotManaged, others: []rules.ID{rules.NodeNotInitialized}, settles: askAll,
		},
		{name: "a message that names the node", text: "Scale-down: removing empty node n1", cause: rules.Draining, settles: ask},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) { tt.check(t, explain.Nodes) })
	}
}
