package scaledown

import (
	"fmt"
	"slices"
	"time"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/rules"
)

// abandoned reports whether the node has had the autoscaler's hard taint for longer than a drain may take.
// The autoscaler then judges it like any other node.
func (c *caInquiry) abandoned() bool {
	since := taintTime(c.node, taintToBeDeleted)
	limit := time.Duration(c.settings.MaxGracefulTerminationSec.Value)*time.Second + 20*time.Minute
	return !since.IsZero() && c.s.Age(since) > limit
}

// checkDrain follows a node that has the autoscaler's hard taint. Only the API server can still refuse a pod.
func (c *caInquiry) checkDrain() {
	c.passed[policy], c.passed[podRules] = "it was chosen for removal", "no remaining pod is refused"
	left := c.movable()
	before := len(c.blockers)
	c.checkPDBs(left, c.budgets.Refusing)
	for i := before; i < len(c.blockers); i++ {
		c.blockers[i].note("The node is tainted and looks about to go, but the drain fails after 2 minutes and starts again later.")
	}
	if c.checkDeleteFailed(); !c.blocked(rankPassing) {
		stopping := slices.DeleteFunc(slices.Clone(c.pods), func(p *snapshot.Pod) bool { return !p.Terminating() || daemonToCA(p) })
		c.add(c.draining(taintTime(c.node, taintToBeDeleted), left, stopping).cite(c.node, "has the taint %s", taintToBeDeleted))
	}
}

// checkAbandoned explains a hard taint that was left behind, once the ordinary checks have run.
func (c *caInquiry) checkAbandoned() {
	began := c.ago(taintTime(c.node, taintToBeDeleted))
	if c.blocked(rankPassing) {
		for i := range c.blockers {
			c.blockers[i].note("The node's %s taint is left from a removal that began %s and failed.", taintToBeDeleted, began)
		}
		return
	}
	if c.checking {
		return
	}
	b := newBlocker(rules.DeleteFailed, rankDeleteFailed, "drained, and still there", fmt.Sprintf(
		"Cluster Autoscaler began to remove it %s. Its pods are gone and its machine is not, so the cloud probably refuses to delete it.", began))
	if left := c.movable(); len(left) > 0 || !c.podsKnown() {
		b = newBlocker(rules.Draining, rankDraining, "a drain that has not ended", fmt.Sprintf(
			"Cluster Autoscaler began to remove it %s, which is longer than a drain may take. Nothing that was read holds it.", began))
	}
	c.add(b.likelyIf(true).about(c.node).cite(c.node, "has the taint %s", taintToBeDeleted).fix(readTheError))
}

// checkDeleteFailed reports a removal that the cloud refused. The autoscaler then takes its taint off and tries again later.
func (c *caInquiry) checkDeleteFailed() {
	heard := c.heard()
	for _, m := range slices.Backward(append(c.namelessFailures(heard), heard...)) {
		failed := m.Kind == signal.DeleteFailed || m.Kind == signal.DrainFailed && slices.Contains(m.Causes, rules.DeleteFailed) && len(c.movable()) == 0
		if !failed || c.s.Age(m.at) > 30*time.Minute && !m.at.IsZero() && !c.abandoned() {
			continue
		}
		if !slices.Contains(m.Causes, rules.MinCountReached) {
			c.add(c.deleteFailed(m))
		} else if !c.has(rules.MinCountReached) && !c.checking {
			b := newBlocker(rules.MinCountReached, rankMinimum, "the cloud's minimum", "The cloud refused to delete the node because pool "+c.pool+" is at its minimum size.")
			b.hearsay = true
			c.add(b.likelyIf(true).quote(m.evidence(c.s.Now)).fix(change.Advice("Lower the minimum of pool "+c.pool+" in the cloud", "The autoscaler's own minimum is lower than the cloud's.")))
		}
		return
	}
}

// namelessFailures returns the logged failures to delete that name no node, and came soon after this one's removal began.
func (c *caInquiry) namelessFailures(heard []message) []message {
	var found []message
	for _, began := range heard {
		if began.Kind != signal.NodeRemoving {
			continue
		}
		for _, m := range c.logged()[""] {
			if after := m.at.Sub(began.at); m.Kind == signal.DeleteFailed && after >= 0 && after < 5*time.Minute && c.node.Taint(taintToBeDeleted) == nil {
				found = append(found, m)
			}
		}
	}
	return found
}
