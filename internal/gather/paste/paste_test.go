package paste_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/why-pending/internal/gather/files"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
)

const (
	refusal = "0/3 nodes are available: 1 node(s) had untolerated taint {role: db}, 2 Insufficient cpu."
	row     = "  Warning  FailedScheduling  2m (x9 over 41m)  default-scheduler  " + refusal + "\n"
	tail    = "Events:\n  Type     Reason            Age   From  Message\n  ----     ------            ----  ----  -------\n" + row
	head    = `Name:         web-1
Namespace:    shop
Node:         <none>
Labels:       app=web
Annotations:  config:
                {"a": 1}
                kind: Pod
                apiVersion: v1
              karpenter.sh/do-not-disrupt: true
Status:       Pending
Containers:
  app:
    Args:
      kubectl get pods
    Requests:
      cpu:  2
Volumes:
  settings:
    Type:  ConfigMap (a volume populated by a ConfigMap)
    Name:  settings
QoS Class:       Burstable
Tolerations:     op=Exists
`
	refused   = " [FailedScheduling default-scheduler 41m..2m: " + refusal + "]"
	ageless   = " [FailedScheduling default-scheduler: " + refusal + "]"
	described = "Pod/shop/web-1 describe" + refused
	unnamed   = "Pod/default/pasted-pod name"
	podYAML   = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web-1\n  namespace: shop\n"
)

func read(t testing.TB, texts ...string) *snapshot.Snapshot {
	t.Helper()
	var inputs []files.Input
	for _, text := range texts {
		inputs = append(inputs, files.Input{Name: "paste", Reader: strings.NewReader(text)})
	}
	saved, err := files.Read(t.Context(), inputs, testcluster.Now)
	if err != nil {
		t.Fatal(err)
	}
	return saved.Snapshot()
}

// outline spells each object, how much of it is known, its node and its events.
func outline(s *snapshot.Snapshot) []string {
	var lines []string
	for obj := range s.Objects() {
		ref := snapshot.RefOf(obj)
		if ref.Kind == snapshot.KindEvent {
			continue
		}
		line := strings.TrimSpace(ref.String() + " " + snapshot.Wire(obj).GetAnnotations()[snapshot.PartialAnnotation])
		if p, ok := obj.(*snapshot.Pod); ok && p.NodeName != "" {
			line += " on " + p.NodeName
		}
		for _, e := range s.EventsOn(ref, "") {
			when := ""
			if !e.Last.IsZero() {
				when = fmt.Sprintf(" %dm..%dm", s.Age(e.First)/time.Minute, s.Age(e.Last)/time.Minute)
			}
			line += fmt.Sprintf(" [%s%s: %s]", strings.TrimSpace(e.Reason+" "+e.Source), when, e.Message)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func prefixed(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+prefix) + "\n"
}

func atWidth(width int, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		for ; len(line) > width+1; line = line[width:] {
			out.WriteString(line[:width] + "\n")
		}
		out.WriteString(line)
	}
	return out.String()
}

func collapsed(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return out.String()
}

func TestPastes(t *testing.T) {
	const (
		noScaleUp = "pod didn't trigger scale-up: 1 max node group size reached"
		pinned    = "Node n1 cannot be removed: pod with local storage present: cache-0"
		overQuota = `Error creating: pods "web-1" is forbidden: exceeded quota: compute, requested: pods=1, used: pods=3, limited: pods=3`
		listed    = "LAST SEEN   TYPE      REASON             OBJECT      MESSAGE\n2m (x9 over 41m)   Warning   FailedScheduling   pod/web-1   " + refusal + "\n"
	)
	tests := []struct {
		name  string
		texts []string
		want  []string
	}{
		{"a description", []string{head + tail}, []string{described}},
		{"between prompts", []string{"$ kubectl describe pod web-1 -n shop\n" + head + tail + "$ kubectl get no\nNAME STATUS\n$ "}, []string{described}},
		{"in a fence, with prose", []string{"Help: it is stuck.\n```console\n" + head + tail + "```\nAny idea why?\n"}, []string{described}},
		{"with backticks on its own lines", []string{"```" + strings.TrimSpace(head+tail) + "```"}, []string{described}},
		{"indented", []string{prefixed("    ", head+tail)}, []string{described}},
		{"indented but for its first line", []string{strings.TrimSpace(prefixed("    ", head+tail))}, []string{described}},
		{"quoted in a mail", []string{prefixed("> ", head+tail)}, []string{described}},
		{"from a CI log", []string{prefixed("2026-06-01T12:00:00.1234567Z ", head+tail)}, []string{described}},
		{"in colour, with CRLF", []string{strings.NewReplacer("\n", "\r\n", "Warning", "\x1b[33mWarning\x1b[0m").Replace(head + tail)}, []string{described}},
		{"with no-break spaces", []string{strings.ReplaceAll(head+tail, " ", "\u00a0")}, []string{described}},
		{"with its spaces collapsed", []string{collapsed(strings.NewReplacer("kind: Pod", "", "kubectl get pods", "").Replace(head) + tail)}, []string{"Pod/shop/web-1 name" + refused}},
		{"with its middle left out", []string{"Name: web-1\nNamespace: shop\n...\n" + tail}, []string{"Pod/shop/web-1 name" + refused}},
		{"without its end", []string{head[:strings.Index(head, "Requests")+3]}, []string{"Pod/shop/web-1 name"}},
		{"without its start", []string{head[strings.Index(head, "\nTolerations")-3:] + tail}, []string{unnamed + refused}},

		{"with a flag for a name", []string{strings.Replace(head, "web-1", "--as=admin", 1) + tail}, nil},

		{"only the events", []string{tail}, []string{unnamed + refused}},
		{"one row", []string{row}, []string{unnamed + refused}},
		{"the prompt names the pod", []string{"me@host:~$ k -n shop describe po/web-1 | tail\n" + tail}, []string{"Pod/shop/web-1 name" + refused}},
		{"or a table of pods", []string{"$ k get po -n shop\nNAME READY STATUS RESTARTS AGE\nweb-0  1/1  Running  0  1d\nweb-1  0/1  Pending  0  41m\n" + tail}, []string{"Pod/shop/web-1 name" + refused}},
		{"only that table", []string{"shop  web-1  0/1  Pending  0  41m\nshop  web-2  0/2  Pending  0  1m\n"}, []string{"Pod/shop/web-1 name", "Pod/shop/web-2 name"}},
		{"a placeholder does not", []string{"kubectl describe pod <pod-name>\n" + tail}, []string{unnamed + refused}},
		{"wrapped at a word", []string{strings.Replace(row, " taint {", "\ntaint {", 1)}, []string{unnamed + refused}},
		{"wrapped by a terminal, twice", []string{strings.NewReplacer("untol", "un\ntol", "Insuff", "Ins\nuff").Replace(row)}, []string{unnamed + refused}},
		{
			"broken at a terminal's edge",
			[]string{atWidth(72, row+"  Normal  NotTriggerScaleUp  2m (x9 over 41m)  cluster-autoscaler  "+noScaleUp+", 1 for reasons of its own\n")},
			[]string{unnamed + refused + " [NotTriggerScaleUp cluster-autoscaler 41m..2m: " + noScaleUp + ", 1 for reasons of its own]"},
		},
		{
			"the scheduler names the pod and its node",
			[]string{"Normal  Scheduled  5m  default-scheduler  Successfully assigned shop/web-1 to n1\nWarning  Failed  1m  kubelet, n1  spec.containers{app}: Error: ErrImagePull"},
			[]string{"Pod/shop/web-1 name on n1 [Scheduled default-scheduler 5m..5m: Successfully assigned shop/web-1 to n1] [Failed kubelet 1m..1m: Error: ErrImagePull]"},
		},

		{"a bare message", []string{refusal}, []string{unnamed + ageless}},
		{"in a sentence", []string{`I keep getting "` + refusal + `"`}, []string{unnamed + ageless}},
		{"as a pod's condition", []string{"status:\n  conditions:\n  - message: '" + strings.Replace(refusal, " 2 Ins", " 2\n      Ins", 1) + "'\n    reason: Unschedulable\n"}, []string{unnamed + ageless}},
		{"two messages", []string{refusal + "\n" + noScaleUp}, []string{unnamed + ageless + " [NotTriggerScaleUp cluster-autoscaler: " + noScaleUp + "]"}},
		{"one about a node", []string{pinned}, []string{"Node/n1 name [cluster-autoscaler: " + pinned + "]"}},
		{"a log line that names a node", []string{"I0601 11:59:00.000000   1 cluster.go:1] " + pinned}, []string{"Node/n1 name"}},
		{
			"a log line that names a pod",
			[]string{`{"level":"ERROR","time":"2026-06-01T11:59:00Z","message":"could not schedule pod","Pod":{"name":"web-1","namespace":"shop"},"error":"all available instance types exceed limits for nodepool: \"default\""}`},
			[]string{"Pod/shop/web-1 name"},
		},

		{"kubectl events", []string{"$ kubectl events -n shop\n" + listed}, []string{"Pod/shop/web-1 name" + refused}},
		{"in all namespaces, wide", []string{"shop  2m  Warning  FailedScheduling  pod/web-1    default-scheduler  " + refusal + "   41m   9   web-1.17a"}, []string{"Pod/shop/web-1 name" + refused}},
		{"beside the description", []string{listed, head + tail}, []string{described}},
		{"of a pod that has since started", []string{listed + "1m  Normal  Started  pod/web-1  Started container app\n"}, nil},
		{"of a pod that cannot be created", []string{"1m  Warning  FailedCreate  replicaset/web  " + overQuota}, []string{"ReplicaSet/default/web name [FailedCreate 1m..1m: " + overQuota + "]"}},

		{"YAML outranks a description", []string{podYAML + head + tail}, []string{"Pod/shop/web-1" + refused}},
		{"events are about the only pod", []string{tail, podYAML}, []string{"Pod/shop/web-1" + refused}},
		{"and not about one of two", []string{podYAML + strings.Replace(podYAML, "-1", "-2", 1) + tail}, []string{unnamed + refused, "Pod/shop/web-1", "Pod/shop/web-2"}},
		{
			"or about the only workload's pod",
			[]string{"```yaml\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, namespace: shop}\n```\n" + tail},
			[]string{"Deployment/shop/web", "Pod/shop/pasted-pod describe" + refused},
		},
		{"YAML that is cut off does not spoil the rest", []string{podYAML + "spec: {nodeSelector: \n\n" + tail}, []string{unnamed + refused}},
		{
			"the autoscaler's status",
			[]string{"Name: cluster-autoscaler-status\nNamespace: kube-system\n\nData\n====\nstatus:\n----\ntime: 2026-06-01 11:59:00.1 +0000 UTC\nautoscalerStatus: Running\nclusterWide:\n  health:\n    status: Healthy\n\nBinaryData\n====\n\nEvents:  <none>\n"},
			[]string{"ConfigMap/kube-system/cluster-autoscaler-status"},
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if diff := cmp.Diff(tt.want, outline(read(t, tt.texts...))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAPodGetsItsAgeAndVerdictFromItsEvents(t *testing.T) {
	s := read(t, head+tail)
	p := s.Pod("shop", "web-1")
	if c := p.Condition("PodScheduled"); c == nil || c.Message != refusal || s.Age(p.Created) != 41*time.Minute {
		t.Errorf("created %v, condition %+v", p.Created, c)
	}
	if p.Annotations["karpenter.sh/do-not-disrupt"] != "true" {
		t.Errorf("annotations = %v, want the one below a long one", p.Annotations)
	}
}

func TestEventsAreNotOlderThanThePodBesideThem(t *testing.T) {
	s := read(t, podYAML+"  creationTimestamp: 2026-06-01T11:59:00Z\n"+tail)
	if e := s.PodEvents(s.Pod("shop", "web-1"))[0]; s.Age(e.Last) != time.Minute {
		t.Errorf("the event is from %v", e.Last)
	}
}

func TestANodesRoomIsKnownOnlyFromItsWholeTable(t *testing.T) {
	const node = "Name: n1\nRoles: <none>\nNon-terminated Pods: (2 in total)\n  shop  a  1 (25%)  0 (0%)  1Gi (6%)  0 (0%)  9d\n"
	for text, want := range map[string]bool{node: false, node + "  shop  b  0 (0%)  0 (0%)  0 (0%)  0 (0%)  9d\n": true} {
		if s := read(t, text); s.KnowsPodsOn(s.Node("n1")) != want {
			t.Errorf("known = %v for\n%s", !want, text)
		}
	}
}

func TestAListedPodsControllerFollowsFromItsName(t *testing.T) {
	for row, want := range map[string]snapshot.Kind{
		"kube-system kube-proxy-wgs56 100m":            snapshot.KindDaemonSet,
		"kube-system kube-proxy-n1 100m":               snapshot.KindNode,
		"logging vector-x2k4q 100m":                    snapshot.KindDaemonSet,
		"ml train-x2k4q 2":                             snapshot.KindJob,
		"etl export-29481234-fhtqq 100m":               snapshot.KindJob,
		"shop cart-8676b5665b-djnq4 100m":              snapshot.KindReplicaSet,
		"shop " + strings.Repeat("a", 58) + "djnq4 1m": snapshot.KindReplicaSet,
		"db shard-12 100m":                             snapshot.KindStatefulSet,
		"default debug-shell 0":                        "",
	} {
		s := read(t, "Name: n1\nRoles: <none>\nNon-terminated Pods: (1 in total)\n  "+row+" (1%)  0 (0%)  0 (0%)  0 (0%)  9d\n")
		var got snapshot.Kind
		if owner := s.PodsOn("n1")[0].Owner; owner != nil {
			got = owner.Kind
		}
		if got != want {
			t.Errorf("%s: controlled by %q, want %q", row, got, want)
		}
	}
}

func TestAListedPodIsSelectedByABudgetOfItsName(t *testing.T) {
	const node = "Name: n1\nRoles: <none>\nNon-terminated Pods: (1 in total)\n  shop  eu-cart-8676b5665b-djnq4  1 (25%)  0 (0%)  1Gi (6%)  0 (0%)  9d\n\n"
	for selector, want := range map[string]bool{"app=eu-cart": true, "name=cart,instance=eu": true, "app=cart": false, "app=eu": false, "name=cart,instance=us": false} {
		s := read(t, node+"Name: b\nNamespace: shop\nMin available: 1\nSelector: "+selector+"\nStatus:\n  Total: 1\n")
		if got := len(s.PodsOn("n1")[0].Labels) > 0; got != want {
			t.Errorf("%s: selected = %v, want %v", selector, got, want)
		}
	}
}

func TestADrainShowsThatANodeIsBeingDeleted(t *testing.T) {
	s := read(t, "Name: n1\nRoles: <none>\nTaints: karpenter.sh/disrupted:NoSchedule\nEvents:\n"+
		"  Warning  FailedDraining  1m (x90 over 3h)  karpenter  Failed to drain node, 1 pods are waiting to be evicted\n")
	if at := s.Node("n1").DeletionTimestamp; at == nil || s.Age(at.Time) != 3*time.Hour {
		t.Errorf("deleted at %v, want 3 hours ago", at)
	}
}
