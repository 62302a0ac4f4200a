package pending

import (
	"strings"
	"testing"

	"example.com/why-pending/rules"
)

func TestWhichNodePoolIsTheCause(t *testing.T) {
	const controller = `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: karpenter}, status: {readyReplicas: 1},
  spec: {replicas: 1, selector: {matchLabels: {app: karpenter}}, template: {metadata: {labels: {app: karpenter}}, spec: {containers: [{name: controller, image: "karpenter/controller:1.14.1"}]}}}}`
	const refusedClaim = `{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-a, creationTimestamp: "2026-06-01T11:56:00Z", labels: {karpenter.sh/nodepool: general}},
  status: {conditions: [{type: Launched, status: Unknown, reason: CreateInstanceFailed, message: "SubnetIsFull: no room"}]}}`
	system, pod := tainted("s", "system", "z1", "CriticalAddonsOnly"), web(asks("cpu: 1"))
	legacy, _, _ := strings.Cut(strings.Replace(nodePool("legacy", "", ""), "name: default},", "name: gone},", 1), "\n---")
	tests := []struct {
		name    string
		cluster []string
		want    rules.ID
	}{
		{"a failed launch outranks a pool that is passed over", []string{system, pod, nodePool("general", "", ""), legacy, refusedClaim}, rules.SubnetExhausted},
		{"having no NodePool outranks the system's taint", []string{system, pod, controller}, rules.NodePoolNotReady},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := askAboutWeb(t, tt.cluster...).Cause; got.ID != tt.want {
				t.Errorf("cause = %s (%s), want %s", got.ID, got.Summary, tt.want)
			}
		})
	}
}

func TestAHandSetLabelIsOfferedToTheNodePool(t *testing.T) {
	labelled := box{name: "a", pool: "general", zone: "z1", labels: "karpenter.sh/nodepool: general, tier: gold"}.String()
	report := askAboutWeb(t, labelled, filler("a"), nodePool("general", "", ""), web(asks("cpu: 1")+", nodeSelector: {tier: gold}"))
	wantText(t, "fix", report.Fixes[0].Summary, "Add the label tier=gold to NodePool general")
}
