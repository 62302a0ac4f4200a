package scaledown

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/finding"
	"example.com/why-pending/internal/pool/ca"
	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// taintTime returns when Cluster Autoscaler set one of its taints, or zero.
func taintTime(n *snapshot.Node, key string) time.Time {
	if t := n.Taint(key); t != nil {
		if seconds, err := strconv.ParseInt(t.Value, 10, 64); err == nil {
			return time.Unix(seconds, 0).UTC()
		}
	}
	return time.Time{}
}

// passedOver reports whether the autoscaler has had time to find the node unneeded, and has not.
// It looks again at an unremovable node only every 5 minutes.
func (c *caInquiry) passedOver() bool {
	const patience = 10 * time.Minute
	return !c.checking && c.a.Health.State == ca.Running && !c.marked() && c.group != nil && c.group.Status != nil &&
		c.group.Status.ScaleDown == signal.NoCandidates && c.s.Age(c.node.CreationTimestamp.Time) > patience &&
		!slices.ContainsFunc(c.pods, func(p *snapshot.Pod) bool { return c.s.Age(p.Created) < patience })
}

// checkTimers reports the timers that are left. While anything else holds the node, only the pauses run.
func (c *caInquiry) checkTimers() {
	timer := c.settings.UnneededTime
	if !c.node.Ready() {
		timer = c.settings.UnreadyTime
	}
	if c.blocked(rankPassing) {
		c.passed[timing] = "once free, it must stay unneeded for " + timer.Text
		return
	}
	c.passed[timing] = "no timer is left"
	c.checkUnneeded(timer)
	up := c.a.LastScaleUp
	if c.settings.DelayTypeLocal.Value && c.group != nil {
		up = c.group.LastScaleUp
	} else if up.Time.IsZero() {
		up = c.newestNode()
	}
	c.checkPause(up, c.settings.DelayAfterAdd, "A scale-up")
	c.checkPause(c.a.LastDelete, c.settings.DelayAfterDelete, "The removal of a node")
	c.checkPause(c.a.LastFailure, c.settings.DelayAfterFailure, "A failed removal")
}

// unneededSince returns when the node's timer began, by its taint or else by the log.
func (c *caInquiry) unneededSince() (time.Time, rules.Evidence) {
	if since := taintTime(c.node, taintCandidate); !since.IsZero() {
		return since, finding.Cite(c.node, "has had the taint "+taintCandidate+" since "+words.Time(since, c.s.Now))
	}
	for _, m := range slices.Backward(c.heard()) {
		if m.Kind == signal.NodeUnneeded && m.Duration > 0 && c.s.Age(m.at) < 2*time.Minute {
			return m.at.Add(-m.Duration).Truncate(time.Second), m.evidence(c.s.Now)
		}
	}
	return time.Time{}, finding.Cite(c.node, "does not have the taint "+taintCandidate+" yet")
}

func (c *caInquiry) checkUnneeded(timer ca.Setting[time.Duration]) {
	since, evidence := c.unneededSince()
	restsOn(c, rankCooldown, timer)
	b := newBlocker(rules.Cooldown, rankCooldown, "", "").quote(evidence).quote(timer.Evidence()).likelyIf(timer.Assumed() || c.settings.Unpublished)
	switch {
	case since.IsZero():
		b.until = c.s.Now.Add(timer.Value)
		b.Brief = "unneeded for " + timer.Text + ", once it is marked"
		b.Summary = fmt.Sprintf("Nothing blocks it, but Cluster Autoscaler has not marked it as unneeded yet. It must then stay so for %s.", timer.Text)
		if c.passedOver() {
			b.likelyIf(true).note("It looks again within 5 minutes. If the node is not marked by then, it sees a blocker that we do not: run again with --autoscaler-logs.")
		}
	case c.s.Age(since) < timer.Value:
		b.until = since.Add(timer.Value)
		b.Brief = "unneeded until " + words.Time(b.until, c.s.Now)
		b.Summary = fmt.Sprintf("Nothing blocks it. It has been unneeded for %s of the %s that Cluster Autoscaler waits, which end at %s.",
			words.Duration(c.s.Age(since)), timer.Text, c.clock(b.until))
	default:
		if c.passed[timing] = "unneeded for " + words.Duration(c.s.Age(since)); c.s.Age(since) > timer.Value+15*time.Minute {
			c.assume(rankCooldown, slight, "no hidden limit holds it, though it has been unneeded for "+words.Duration(c.s.Age(since)))
		}
		return
	}
	c.add(b.fix(c.waitUntil(b.until)).fix(c.shorten(timer)...))
}

// newestNode stands in for the last scale-up where no event or log shows it: they last only an hour, and may not have been read.
func (c *caInquiry) newestNode() ca.Moment {
	type key struct{}
	return once(c.cluster, key{}, func() (newest ca.Moment) {
		if c.s.KnowsIn(snapshot.KindEvent, "kube-system") {
			return newest
		}
		for _, g := range c.a.Groups {
			for _, n := range g.Nodes {
				if n.CreationTimestamp.After(newest.Time) {
					newest = ca.Moment{Time: n.CreationTimestamp.Time, Evidence: finding.Cite(n, "joined "+c.ago(n.CreationTimestamp.Time))}
				}
			}
		}
		return newest
	})
}

func (c *caInquiry) checkPause(last ca.Moment, delay ca.Setting[time.Duration], what string) {
	until := last.Time.Add(delay.Value).Truncate(time.Second)
	if last.Time.IsZero() || !until.After(c.s.Now) {
		return
	}
	where := "in every pool"
	if c.settings.DelayTypeLocal.Value {
		where = "in its pool"
	}
	restsOn(c, rankCooldown, delay)
	b := newBlocker(rules.Cooldown, rankCooldown, "paused until "+words.Time(until, c.s.Now), fmt.Sprintf(
		"Nothing blocks it. %s %s has paused scale-down %s until %s: %s.", what, c.ago(last.Time), where, c.clock(until), delay))
	b.until = until
	c.add(b.likelyIf(delay.Assumed()).quote(last.Evidence).quote(delay.Evidence()).fix(c.waitUntil(until)).fix(c.shorten(delay)...))
}

// shorten offers the usual ten minutes for a timer that is longer.
func (c *caInquiry) shorten(timer ca.Setting[time.Duration]) []change.Change {
	if timer.Value <= 10*time.Minute {
		return nil
	}
	changes := set(c, timer, "10m", "Nodes then come and go more often.")
	for i := range changes {
		changes[i].LastResort, changes[i].Unchecked = true, "the autoscaler restarts, and its timers with it"
	}
	return changes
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
	c.checkDeleteFailed()
	since := taintTime(c.node, taintToBeDeleted)
	stopping := slices.DeleteFunc(slices.Clone(c.pods), func(p *snapshot.Pod) bool { return !p.Terminating() || daemonToCA(p) })
	b := c.draining(since, left, stopping).cite(c.node, "has the taint %s", taintToBeDeleted)
	if limit := time.Duration(c.settings.MaxGracefulTerminationSec.Value) * time.Second; !since.IsZero() && c.s.Age(since) > limit+20*time.Minute {
		b.likelyIf(true).note("That is longer than a drain may take. The taint may be left from a run that failed: run again with --autoscaler-logs.")
	}
	if !c.blocked(rankPassing) {
		c.add(b)
	}
}

// checkDeleteFailed reports a removal that the cloud refused. The autoscaler then takes its taint off and tries again later.
func (c *caInquiry) checkDeleteFailed() {
	for _, m := range slices.Backward(c.heard()) {
		failed := m.Kind == signal.DeleteFailed || m.Kind == signal.DrainFailed && slices.Contains(m.Causes, rules.DeleteFailed) && len(c.movable()) == 0
		if !failed || c.s.Age(m.at) > 30*time.Minute && !m.at.IsZero() {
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
