package scaledown

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// What Karpenter puts on a node or a claim that it removes.
const (
	taintDisrupted      = "karpenter.sh/disrupted"
	taintDisruptingBeta = "karpenter.sh/disruption"
	annotationDeadline  = "karpenter.sh/nodeclaim-termination-timestamp"
)

// draining reports a removal that nothing holds. left are the pods still to be evicted, and stopping those shutting down.
func (q *inquiry) draining(since time.Time, left, stopping []*snapshot.Pod) *blocker {
	b := newBlocker(rules.Draining, rankDraining, "being removed", q.autoscaler+" is removing it")
	if !since.IsZero() {
		b.Summary += ", and began " + q.ago(since)
	}
	switch {
	case len(left) > 0:
		b.Summary += fmt.Sprintf(". %s %s yet to be evicted", holding{pods: left}.subject(), words.Pick(len(left), "is", "are"))
		if !q.blind() {
			b.Summary += ", and nothing forbids that"
		}
		b.Summary += "."
	case len(stopping) > 0:
		last := slices.MaxFunc(stopping, func(x, y *snapshot.Pod) int { return x.Deleted.Compare(y.Deleted) })
		b.Brief = "waiting for " + last.Name + " to stop"
		b.Summary += fmt.Sprintf(". It waits for %s to shut down", podNames(stopping))
		if b.cite(last, "is terminating, with a grace period of %s", words.Duration(gracePeriod(last))); last.Deleted.After(q.s.Now) {
			b.until = last.Deleted
			b.Summary += ", by " + q.clock(b.until) + " at the latest"
		}
		b.Summary += "."
	case q.podsKnown():
		b.Summary += ". Its pods are gone, and only the machine is left to delete."
	default:
		b.Summary += "."
	}
	return b.fix(change.Advice("Wait for the drain to finish", ""))
}

// disrupted reports whether Karpenter has chosen the node, or someone has deleted it. claim may be nil.
func disrupted(n *snapshot.Node, claim *snapshot.NodeClaim) bool {
	return !deletedAt(n, claim).IsZero() || n.Taint(taintDisrupted) != nil || n.Taint(taintDisruptingBeta) != nil
}

func deletedAt(n *snapshot.Node, claim *snapshot.NodeClaim) time.Time {
	switch {
	case claim != nil && claim.DeletionTimestamp != nil:
		return claim.DeletionTimestamp.UTC()
	case n.DeletionTimestamp != nil:
		return n.DeletionTimestamp.UTC()
	}
	return time.Time{}
}

func markDeleted(fork *snapshot.Snapshot, node *snapshot.Node) {
	deleted := *fork.Node(node.Name)
	deleted.DeletionTimestamp = new(metav1.NewTime(fork.Now))
	deleted.Spec.Taints = append(slices.Clip(deleted.Spec.Taints), corev1.Taint{Key: taintDisrupted, Effect: corev1.TaintEffectNoSchedule})
	fork.Put(&deleted)
}

// karpenterDrain follows the termination controller. It waits for ever on PDBs and do-not-disrupt, unless the claim has a deadline.
func (q *inquiry) karpenterDrain() {
	since := deletedAt(q.node, q.claim)
	q.passed[policy], q.passed[podRules] = "it is being removed", "no remaining pod is refused"
	var left, stopping []*snapshot.Pod
	for _, p := range q.pods {
		switch {
		case p.Mirror() || q.toleratesDrain(p):
		case !p.Terminating():
			left = append(left, p)
		case q.s.Age(p.Deleted) <= time.Minute: // It gives up on a pod that is stuck terminating.
			stopping = append(stopping, p)
		}
	}
	before := len(q.blockers)
	q.checkDoNotDisrupt(left)
	q.checkPDBs(left, q.budgets.Refusing)
	q.forced = q.deadline(since)
	for i := before; i < len(q.blockers); i++ {
		q.stuck(&q.blockers[i], since)
	}
	// DaemonSet pods go last, and in moments.
	if left = slices.DeleteFunc(left, (*snapshot.Pod).Daemon); len(left)+len(stopping) == 0 && len(q.blockers) == before {
		q.checkTermination(since)
	}
	switch {
	case q.blocked(rankPassing):
	case since.IsZero():
		q.add(q.awaitingReplacement())
	default:
		q.add(q.drainingByKarpenter(since, left, stopping))
	}
}

// longDrain is longer than Karpenter waits for a replacement, and than it takes to evict pods that nothing protects.
const longDrain = 15 * time.Minute

func (q *inquiry) awaitingReplacement() *blocker {
	b := newBlocker(rules.Draining, rankDraining, "waiting for its replacement", q.autoscaler+" has chosen it for removal, and drains it once its replacement is ready.")
	b.cite(q.node, "has Karpenter's disruption taint")
	if q.claim != nil {
		if c := snapshot.FindCondition(q.claim.Status.Conditions, "DisruptionReason"); c.True() && q.s.Age(c.LastTransitionTime) > longDrain {
			b.likelyIf(true).note("That was %s, so the replacement may have failed and left the taint behind.", q.ago(c.LastTransitionTime))
			return b.fix(change.Advice("Look for a NodeClaim that does not become ready: kubectl get nodeclaims", ""), q.deleteClaim())
		}
	}
	return b.fix(change.Advice("Wait for the replacement. If it does not start, Karpenter gives up and keeps this node", ""))
}

func (q *inquiry) drainingByKarpenter(since time.Time, left, stopping []*snapshot.Pod) *blocker {
	b := q.draining(since, left, stopping).cite(q.node, "is being deleted")
	switch {
	case len(left) > 0 && len(stopping) == 0 && q.s.Age(since) > longDrain && !q.checking:
		b.likelyIf(true).note("That is too long, unless a blocker has just gone. An admission webhook may be refusing the eviction.")
		b.Changes = []change.Change{change.Advice("Run again with --autoscaler-logs, if "+podNames(left[:1])+" is still there in a minute", "")}
	case len(left)+len(stopping) == 0 && q.awaitsVolumes():
		b.note("Karpenter first waits for the node's volumes to detach: kubectl get volumeattachments lists them.")
	case slices.ContainsFunc(q.heard(), func(m message) bool { return m.reason == "FailedDraining" }):
		b.note("The FailedDraining warning is written during healthy drains too.")
	}
	return b
}

// deadline returns when Karpenter deletes the pods that hold the drain, or zero if it never does.
func (q *inquiry) deadline(since time.Time) time.Time {
	if q.claim == nil {
		return time.Time{}
	}
	if at, err := time.Parse(time.RFC3339, q.claim.Annotations[annotationDeadline]); err == nil {
		return at.UTC()
	}
	if grace, err := time.ParseDuration(q.claim.Spec.TerminationGracePeriod); err == nil && !since.IsZero() {
		return since.Add(grace)
	}
	return time.Time{}
}

// stuck adds to a blocker of a drain how long that has run, and whether it ends.
func (q *inquiry) stuck(b *blocker, since time.Time) {
	drain := "The node is being drained"
	if !since.IsZero() {
		drain = "The node has been draining for " + words.Duration(q.s.Age(since))
	}
	switch {
	case !q.forced.IsZero():
		b.note("%s. Its terminationGracePeriod ends at %s, and the pods are deleted by then regardless.", drain, q.clock(q.forced))
	case q.fleet.Karpenter.Beta && b.until.IsZero():
		b.note("%s, and the drain waits for ever.", drain)
	case q.claim != nil && b.until.IsZero():
		b.note("%s. Its NodeClaim has no terminationGracePeriod, so the drain waits for ever.", drain)
	default:
		b.note("%s.", drain)
	}
}
