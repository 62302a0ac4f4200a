package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/why-pending/explain"
	"example.com/why-pending/rules"
)

func describedPod(more string, events ...string) string {
	return "Name:  web-1\nNamespace:  shop\nNode:  <none>\nLabels:  app=web\nStatus:  Pending\nContainers:\n  app:\n    Requests:\n      cpu:  2\n" +
		more + "Tolerations:  <none>\n" + eventTable(events...)
}

func eventTable(rows ...string) string {
	if len(rows) == 0 {
		return "Events:  <none>\n"
	}
	return "Events:\n  Type  Reason  Age  From  Message\n  " + strings.Join(rows, "\n  ") + "\n"
}

// describedNode has 4 cpu. Each pod is "namespace name cpu".
func describedNode(labels, taints string, pods ...string) string {
	text := fmt.Sprintf(`Name:  n1
Roles:  <none>
Labels:  %s
CreationTimestamp:  Mon, 25 May 2026 12:00:00 +0000
Taints:  %s
Conditions:
  Ready  True  Mon, 01 Jun 2026 12:00:00 +0000  Mon, 25 May 2026 12:00:00 +0000  KubeletReady  ready
Allocatable:
  cpu:  4
  memory:  16Gi
  pods:  110
Non-terminated Pods:  (%d in total)
`, labels, taints, len(pods))
	for _, p := range pods {
		text += "  " + p + " (1%)  0 (0%)  64Mi (0%)  0 (0%)  2d\n"
	}
	return text
}

const (
	noRoom    = "Warning  FailedScheduling  2m  default-scheduler  0/1 nodes are available: 1 Insufficient cpu."
	atLimit   = `Warning  FailedScheduling  1m  karpenter  Failed to schedule pod, all available instance types exceed limits for nodepool: "general"`
	inBackoff = "Normal  NotTriggerScaleUp  1m  cluster-autoscaler  pod didn't trigger scale-up: 1 in backoff after failed scale-up"
	nodePool  = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: general}\nspec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: a}}}}\n"
)

type pasted struct {
	name, text, args string
	cause            rules.ID
	// others must be among the findings, and says in the cause or a fix.
	others  []rules.ID
	says    []string
	settles string
}

func (tt pasted) check(t *testing.T, about explain.Topic) {
	t.Helper()
	a := run(t, about, tt.text, append(strings.Fields(tt.args), "-f", "-", "-o", "json")...).answer(t)
	if len(a.Reports) != 1 {
		t.Fatalf("%d reports: %s", len(a.Reports), a.Summary)
	}
	r := a.Reports[0]
	if r.Cause.ID != tt.cause || r.Cause.Confidence != rules.Likely {
		t.Errorf("%s (%s), want %s (likely): %s", r.Cause.ID, r.Cause.Confidence, tt.cause, r.Cause.Summary)
	}
	for _, id := range tt.others {
		if !slices.ContainsFunc(r.Findings, func(f rules.Finding) bool { return f.ID == id }) {
			t.Errorf("the findings lack %s: %v", id, r.Findings)
		}
	}
	checkMentions(t, r, tt.says)
	if len(r.Missing) != 1 || r.Missing[0].Command != tt.settles {
		t.Errorf("missing = %+v, want only %q", r.Missing, tt.settles)
	}
	checkText(t, a)
}

func TestPastedPods(t *testing.T) {
	const (
		ask        = "kubectl why-pending web-1 -n shop"
		claim      = "Volumes:\n  data:\n    Type:  PersistentVolumeClaim (a reference)\n    ClaimName:  data\n"
		untolerant = "Warning  FailedScheduling  1m  karpenter  Failed to schedule pod, did not tolerate team=ml:NoSchedule"
		repelled   = "Warning  FailedScheduling  1m  karpenter  Failed to schedule pod, unsatisfiable topology constraint for pod anti-affinity, key=topology.kubernetes.io/zone"
		deployment = "Name:  web\nNamespace:  shop\nSelector:  app=web\nReplicas:  3 desired | 3 updated | 3 total | 1 available | 2 unavailable\n" +
			"StrategyType:  Recreate\nPod Template:\n  Labels:  app=web\n  Tolerations:  <none>\n"
	)
	full := describedNode("karpenter.sh/nodepool=general", "<none>", "shop api-7d8c4d9d97-q25kn 3")
	tests := []pasted{
		{
			name: "lack of room may hide what is tested later", text: describedPod(claim, noRoom), cause: rules.InsufficientResources,
			others: []rules.ID{rules.OversizedRequest, rules.ZoneAntiAffinity, rules.VolumeZoneConflict}, says: []string{"requests 2 cpu"}, settles: ask,
		},
		{name: "also beside its nodes", text: describedPod("", noRoom) + full, cause: rules.InsufficientResources, others: []rules.ID{rules.ZoneAntiAffinity}, settles: ask},
		{
			name: "the taint is named", text: describedPod("Node-Selectors:  team=ml\n", noRoom, untolerant), cause: rules.UntoleratedTaint,
			says: []string{"Tolerate team=ml:NoSchedule", "selects team=ml"}, settles: ask,
		},
		{
			name: "a cut-off message may have lost its point", text: "0/9 nodes are available: 1 node(s) had untolerated taint {a: b}, 8 node(s) didn't ma",
			cause: rules.Unknown, others: []rules.ID{rules.UntoleratedTaint}, says: []string{"8 of the 9 nodes"}, settles: "kubectl why-pending -A",
		},
		{name: "five open causes are unknown", text: describedPod("", noRoom, inBackoff), cause: rules.Unknown, others: []rules.ID{rules.SKUNotAvailable, rules.NodeNotJoining}, settles: ask},
		{name: "Karpenter outranks full nodes whose pool is unread", text: describedPod("", noRoom, atLimit) + full, cause: rules.NodePoolLimitReached, settles: ask},
		{name: "and a NodePool that seems to serve", text: describedPod("", noRoom, repelled) + nodePool, cause: rules.ZoneAntiAffinity, settles: ask},
		{
			name: "a NodeClaim has the cloud's refusal", cause: rules.SubnetExhausted, settles: ask,
			text: describedPod("", noRoom, "Normal  Nominated  1m  karpenter  Pod should schedule on: nodeclaim/general-a") +
				"apiVersion: karpenter.sh/v1\nkind: NodeClaim\nmetadata: {name: general-a}\nstatus: {conditions: [{type: Launched, status: Unknown, reason: LaunchFailed,\n" +
				"  message: 'creating instance, InsufficientFreeAddressesInSubnet: There are not enough free addresses in subnet subnet-0a to satisfy the requested number of instances.'}]}\n",
		},
		{
			name: "the autoscaler's status does not show its nodes", cause: rules.OversizedRequest, settles: ask,
			text: describedPod("", noRoom, "Normal  NotTriggerScaleUp  1m  cluster-autoscaler  pod didn't trigger scale-up: 1 Insufficient cpu, 1 node(s) had untolerated taint(s)") +
				"\ntime: 2026-06-01 11:59:00.1 +0000 UTC\nautoscalerStatus: Running\nclusterWide:\n  health:\n    status: Healthy\nnodeGroups:\n" +
				"- name: a\n  health: {status: Healthy, cloudProviderTarget: 1, minSize: 1, maxSize: 5}\n- name: b\n  health: {status: Healthy, cloudProviderTarget: 1, minSize: 1, maxSize: 5}\n",
		},
		{name: "a pod that fits and has no verdict", text: describedPod("") + describedNode("a=b", "<none>") + "\n" + noRoomElsewhere, cause: rules.SchedulerAbsent, args: "web-1", settles: ask},
		{name: "a table does not show the victims", text: describedPod("NominatedNodeName:  n1\n", noRoom) + full, cause: rules.Preempting, settles: ask},
		{
			name: "a node that a log names is not an empty one", cause: rules.MaxCountReached, settles: ask,
			text: describedPod("", noRoom) + "I0601 11:59:00.000000 1 a.go:1] Skipping node group a - max size reached\n" +
				"I0601 11:59:00.000000 1 a.go:1] Node n1 cannot be removed: pod with local storage present: cache-0\n",
		},
		{name: "a workload whose pods are not ready", text: deployment, cause: rules.Unknown, settles: "kubectl why-pending deployment/web -n shop"},
		{name: "-n places a table of events", text: "2m  " + strings.Replace(noRoom, "2m  default-scheduler", "pod/web-1", 1), args: "-n shop web-1", cause: rules.InsufficientResources, settles: ask},
		{name: "a name is that of the nameless pod", text: eventTable(noRoom), args: "-n shop web-1", cause: rules.InsufficientResources, settles: "kubectl why-pending -n shop"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) { tt.check(t, explain.Pods) })
	}
}

// noRoomElsewhere shows that the cluster has one node.
const noRoomElsewhere = "2m  Warning  FailedScheduling  pod/other  0/1 nodes are available: 1 Insufficient cpu.\n"

func TestOneRunningPodSaysNothingOfTheCluster(t *testing.T) {
	got := run(t, explain.Pods, strings.Replace(describedPod(""), "Pending", "Running", 1), "-f", "-")
	if want := "Nothing is pending among the input's pods.\n"; got.stdout != want || got.status != statusOK {
		t.Errorf("got %+v, want %q", got, want)
	}
}
