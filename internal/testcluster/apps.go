package testcluster

import (
	"fmt"
	"strings"
)

// Node returns, as YAML, a Ready node with 4 cores.
func Node(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s}}, `+
		`status: {allocatable: {cpu: 4, pods: 110}, conditions: [{type: Ready, status: "True"}]}}`, name)
}

// Web returns, as YAML, the Deployment or StatefulSet shop/web and its pods web-0, web-1 and so on.
// Each is running on the node given for it, or Pending if that is "". podSpec and more are flow YAML for the pods' spec and the workload's.
func Web(kind, podSpec, more string, nodes ...string) string {
	owner := "StatefulSet, name: web"
	if kind == "Deployment" {
		owner = "ReplicaSet, name: web-a"
	}
	documents := []string{fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: shop, name: web}, `+
		`spec: {replicas: %d, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {%s}}, %s}}`, kind, len(nodes), podSpec, more)}
	for i, node := range nodes {
		status := `phase: Running, conditions: [{type: Ready, status: "True"}]`
		if node == "" {
			status = "phase: Pending"
		}
		documents = append(documents, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: web-%d, labels: {app: web, pod-template-hash: a}, `+
			`ownerReferences: [{apiVersion: apps/v1, kind: %s, controller: true}]}, spec: {nodeName: %q, %s}, status: {%s}}`, i, owner, node, podSpec, status))
	}
	return strings.Join(documents, "\n---\n")
}

// OnePerNode is the spec of a pod of Web that may not share a node with another.
const OnePerNode = `containers: [{name: main}], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: ` +
	`[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}`
