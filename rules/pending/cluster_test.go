package pending

import (
	"fmt"
	"strings"
	"testing"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
	"example.com/why-pending/rules"
)

// The builders here return one-line YAML. Their "more" arguments are entries to add to a mapping.

type box struct {
	name, pool, zone string
	labels, taints   string
	spec, offers     string
}

// String returns a node with 4 cpu and 16Gi.
func (b box) String() string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, creationTimestamp: "2026-05-01T00:00:00Z",
  labels: {kubernetes.io/hostname: %[1]s, kubernetes.io/os: linux, kubernetes.azure.com/agentpool: %s, topology.kubernetes.io/zone: %s, %s}},
  spec: {taints: [%s], %s}, status: {allocatable: {cpu: "4", memory: 16Gi, pods: "10", %s}, conditions: [{type: Ready, status: "True"}]}}`,
		b.name, b.pool, b.zone, b.labels, b.taints, b.spec, b.offers)
}

func node(name, pool, zone string) string { return box{name: name, pool: pool, zone: zone}.String() }

func tainted(name, pool, zone, key string) string {
	return box{name: name, pool: pool, zone: zone, taints: "{key: " + key + ", value: x, effect: NoSchedule}"}.String()
}

func asks(requests string) string {
	return "containers: [{name: app, resources: {requests: {" + requests + "}}}]"
}

func onNode(name, node, labels, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: shop, labels: {%s}}, spec: {nodeName: %s, %s},
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`, name, labels, node, spec)
}

func filler(node string) string { return onNode("filler-"+node, node, "", asks("cpu: 3500m")) }

const ownedByWeb = `labels: {app: web, pod-template-hash: abc}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-abc, uid: r, controller: true}]`

func refused(name, meta, spec, message string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: shop, creationTimestamp: "2026-06-01T11:55:00Z", %s}, spec: {%s}, status: {phase: Pending,
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, lastTransitionTime: "2026-06-01T11:55:00Z", message: %q}]}}`, name, meta, spec, message)
}

func deployment(name string, replicas int, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: shop}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {%[3]s}}}}`, name, replicas, spec)
}

// web returns a Deployment with a replica on each of the nodes, and one more, web-abc-new, that waits.
func web(spec string, nodes ...string) string {
	docs := []string{deployment("web", len(nodes)+1, spec), refused("web-abc-new", ownedByWeb, spec, "0/2 nodes are available: 2 Insufficient cpu.")}
	for _, n := range nodes {
		docs = append(docs, strings.Replace(onNode("web-abc-"+n, n, "", spec), "labels: {}", ownedByWeb, 1))
	}
	return strings.Join(docs, "\n---\n")
}

func apart(key string) string {
	return "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: web}}, topologyKey: " + key + "}]}}"
}

const spreadByZone = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]"

func diskIn(key, value string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop, annotations: {pv.kubernetes.io/bind-completed: "yes"}}, spec: {volumeName: disk}, status: {phase: Bound}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: ` + key + `, operator: In, values: [` + value + `]}]}]}}}}`
}

const mountsDisk = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"

// nodePool returns a NodePool of AKS's Karpenter, with its class.
func nodePool(name, spec, template string) string {
	return fmt.Sprintf(`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: %s}, spec: {template: {spec: {nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default},
  requirements: [{key: karpenter.azure.com/sku-name, operator: In, values: [Standard_D8ds_v5]}], %s}}, %s}, status: {conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: karpenter.azure.com/v1beta1, kind: AKSNodeClass, metadata: {name: default}, status: {conditions: [{type: Ready, status: "True"}]}}`, name, template, spec)
}

func askAboutWeb(t *testing.T, docs ...string) rules.Report {
	t.Helper()
	s := testcluster.Load(t, docs...)
	reports := Diagnose(s, []snapshot.Object{s.Pod("shop", "web-abc-new")}, Options{})
	if len(reports) != 1 {
		t.Fatalf("got %d reports, want 1", len(reports))
	}
	return reports[0]
}

func wantText(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s = %q, want it to hold %q", what, got, want)
	}
}
