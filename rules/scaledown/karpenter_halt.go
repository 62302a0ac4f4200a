package scaledown

import (
	"fmt"
	"time"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// checkUnlaunched reports a NodeClaim that has no machine. Karpenter disrupts no node at all until it has one or is deleted.
func (q *inquiry) checkUnlaunched() {
	type key struct{}
	claim := once(q.cluster, key{}, func() *snapshot.NodeClaim {
		for _, c := range q.s.NodeClaims.All() {
			launched := snapshot.FindCondition(c.Status.Conditions, "Launched")
			// A launch that works takes seconds.
			if c.Status.ProviderID == "" && c.DeletionTimestamp == nil && launched != nil && !launched.True() && q.s.Age(c.CreationTimestamp.Time) >= time.Minute {
				return c
			}
		}
		return nil
	})
	if claim == nil || q.has(rules.AutoscalerUnhealthy) {
		return
	}
	b := newBlocker(rules.AutoscalerUnhealthy, rankUnhealthy, "halted by NodeClaim "+claim.Name, fmt.Sprintf(
		"%s disrupts no node while a NodeClaim has no machine, and %s has had none for %s.", q.autoscaler, claim.Name, words.Duration(q.s.Age(claim.CreationTimestamp.Time))))
	b.passing = true // The launch may yet work, and from 1.7 it times out.
	launched := snapshot.FindCondition(claim.Status.Conditions, "Launched")
	b.likelyIf(true).about(claim).cite(claim, "has Launched=%s (%s): %s", launched.Status, launched.Reason, words.Clip(launched.Message, 160))
	q.add(b.fix(change.Advice("Repair the launch of "+claim.Name+": kubectl why-pending -A says why it fails", "")))
}

// checkNodeClass reports a NodePool whose node class is gone. Karpenter cannot list its machine types, and so passes over its nodes.
func (q *inquiry) checkNodeClass(nodePool *snapshot.NodePool) {
	if c := snapshot.FindCondition(nodePool.Status.Conditions, "NodeClassReady"); c == nil || c.True() || c.Reason != "NodeClassNotFound" {
		return
	}
	ref := nodePool.Spec.Template.Spec.NodeClassRef
	b := newBlocker(rules.NotManaged, rankOwner, "its node class is gone", fmt.Sprintf(
		"NodePool %s names %s %s, which does not exist, and %s passes over the nodes of such a pool.", nodePool.Name, ref.Kind, ref.Name, q.autoscaler))
	q.add(b.likelyIf(true).about(nodePool).cite(nodePool, "has NodeClassReady=False (NodeClassNotFound)").fix(
		change.Advice(fmt.Sprintf("Create %s %s again, or point NodePool %s at another", ref.Kind, ref.Name, nodePool.Name), "If it differs from the old one, every node of the pool drifts and is replaced."),
		q.deleteClaim()))
}
