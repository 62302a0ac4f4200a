package scaledown

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/signal"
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
		b.Summary += fmt.Sprintf(". %s %s yet to be evicted, and nothing forbids that.", holding{pods: left}.subject(), words.Pick(len(left), "is", "are"))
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

func (q *inquiry) deleteFailed(m message) *blocker {
	b := newBlocker(rules.DeleteFailed, rankDeleteFailed, "the cloud refuses to delete it",
		q.autoscaler+" drained the node, and the cloud refused to delete its machine")
	detail := m.text
	for _, wrapper := range []string{"node: ", "api error "} {
		if _, rest, found := strings.Cut(detail, wrapper); found {
			detail = rest
		}
	}
	b.Summary += ": " + strings.TrimSuffix(words.Clip(detail, 220), ".") + "."
	advice := "Correct what the cloud's error names, or delete the machine in the cloud yourself"
	lower := strings.ToLower(m.text)
	if e, ok := signal.ParseCloudError(m.text); ok && e.Action != "" {
		advice = "Allow " + cmp.Or(e.Principal, "the autoscaler's identity") + " to call " + e.Action
	} else if strings.Contains(lower, "scopelocked") {
		advice = "Remove the lock on the node resource group"
	} else if strings.Contains(lower, "protect") || strings.Contains(lower, "disableapitermination") {
		advice = "Turn off the machine's protection against deletion, if it is no longer wanted"
	}
	return b.likelyIf(true).about(q.node).quote(m.evidence(q.s.Now)).fix(change.Advice(advice, "The autoscaler tries again by itself. Until then the machine costs money."))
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
	if len(left)+len(stopping) == 0 {
		q.checkTermination(since)
	}
	if q.blocked(rankPassing) {
		return
	}
	// DaemonSet pods go last, so they are worth naming only when no other is left.
	if left = slices.DeleteFunc(left, (*snapshot.Pod).Daemon); since.IsZero() {
		b := newBlocker(rules.Draining, rankDraining, "waiting for its replacement", q.autoscaler+" has chosen it for removal, and drains it once its replacement is ready.")
		q.add(b.cite(q.node, "has Karpenter's disruption taint").fix(change.Advice("Wait for the replacement", "If that does not start within 10 minutes, the node is kept.")))
		return
	}
	b := q.draining(since, left, stopping).cite(q.node, "is being deleted")
	if slices.ContainsFunc(q.heard(), func(m message) bool { return m.reason == "FailedDraining" }) {
		b.note("The FailedDraining warning is written during healthy drains too.")
	}
	if q.claim != nil {
		if c := snapshot.FindCondition(q.claim.Status.Conditions, "VolumesDetached"); c != nil && c.Status == metav1.ConditionUnknown {
			b.cite(q.claim, "waits for the node's volumes to detach")
		}
	}
	q.add(b)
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
	case q.claim != nil && b.until.IsZero():
		b.note("%s. Its NodeClaim has no terminationGracePeriod, so the drain waits for ever.", drain)
	default:
		b.note("%s.", drain)
	}
}

// checkTermination reports a drained node whose machine does not go. Only the log has the cloud's error.
func (q *inquiry) checkTermination(since time.Time) {
	if since.IsZero() || !q.podsKnown() {
		return
	}
	for _, m := range slices.Backward(q.heard()) {
		if (m.Kind == signal.DeleteFailed || m.failed) && (m.at.IsZero() || !m.at.Before(since)) && !strings.Contains(m.text, "the object has been modified") {
			q.add(q.deleteFailed(m))
			return
		}
	}
	if q.claim == nil {
		return
	}
	const patience = 30 * time.Minute
	drained, detached := snapshot.FindCondition(q.claim.Status.Conditions, "Drained"), snapshot.FindCondition(q.claim.Status.Conditions, "VolumesDetached")
	if drained.True() && q.s.Age(drained.LastTransitionTime) > patience && (detached == nil || detached.Status != metav1.ConditionUnknown) {
		b := newBlocker(rules.DeleteFailed, rankDeleteFailed, "drained, and still there", fmt.Sprintf(
			"The node was drained %s and its machine is still there, so the cloud probably refuses to delete it.", q.ago(drained.LastTransitionTime)))
		q.add(b.likelyIf(true).about(q.node).cite(q.claim, "has Drained=True").fix(change.Advice(
			"Read the cloud's error in Karpenter's log: run again with --autoscaler-logs", "A lock, termination protection or a missing permission is the usual cause.")))
	}
}
