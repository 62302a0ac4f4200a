package scaledown

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// A nodeBudget is one of a NodePool's budgets, parsed.
type nodeBudget struct {
	snapshot.NodeBudget
	// index is its place in the NodePool, and limit the nodes that it allows.
	index, limit int
	// schedule is nil for a budget that always applies.
	schedule cron.Schedule
	length   time.Duration
	// err makes the whole pool allow nothing, whatever the reason.
	err error
}

func parseBudget(b snapshot.NodeBudget, index, nodes int) nodeBudget {
	parsed := nodeBudget{NodeBudget: b, index: index}
	amount := intstr.Parse(b.Nodes.String())
	parsed.limit, parsed.err = intstr.GetScaledValueFromIntOrPercent(&amount, nodes, true)
	if parsed.err == nil && (b.Schedule != "" || b.Duration != "") {
		if parsed.schedule, parsed.err = cron.ParseStandard("TZ=UTC " + b.Schedule); parsed.err == nil {
			parsed.length, parsed.err = time.ParseDuration(b.Duration)
		}
	}
	return parsed
}

// active reports whether the budget applies at t: its schedule fired in (t - duration, t]. end is when that firing
// runs out, and zero if it never does. Like Karpenter, it takes a schedule that never fires as always active.
func (b *nodeBudget) active(t time.Time) (end time.Time, active bool) {
	if b.schedule == nil {
		return time.Time{}, true
	}
	fired := b.schedule.Next(t.UTC().Add(-b.length))
	if fired.IsZero() {
		return time.Time{}, true
	}
	return fired.Add(b.length), !fired.After(t)
}

func (b *nodeBudget) String() string {
	text := fmt.Sprintf("nodes: %q", b.Nodes.String())
	if b.Reasons != nil {
		text += " for " + words.List(b.Reasons, 3)
	}
	if b.Schedule != "" {
		text += fmt.Sprintf(" from %q (UTC) for %s", b.Schedule, b.Duration)
	}
	return text
}

// An allowance is what a NodePool's budgets leave for one reason.
type allowance struct {
	// budgets are those for the reason, and those that do not parse.
	budgets []nodeBudget
	// nodes counts the pool's initialized nodes. using are those of them that are being deleted or are not Ready.
	nodes int
	using []*snapshot.Node
	// blocking are the budgets that leave nothing now, the strictest first. opens is when none does, if ever.
	blocking []nodeBudget
	opens    time.Time
	// limit is the least that the active budgets allow, before using is taken off.
	limit int
}

func (c *cluster) allowanceOf(nodePool *snapshot.NodePool, reason string) *allowance {
	type key struct{ pool, reason string }
	return once(c, key{nodePool.Name, reason}, func() *allowance {
		k, a := c.fleet.Karpenter, &allowance{}
		for _, n := range k.Pool(nodePool.Name).Info().Nodes {
			claim := k.ClaimOf(n)
			if !initialized(n) || claim == nil && c.s.KnowsAll(snapshot.KindNodeClaim) ||
				claim != nil && snapshot.FindCondition(claim.Status.Conditions, "InstanceTerminating").True() {
				continue
			}
			if a.nodes++; !n.Ready() || disrupted(n, claim) {
				a.using = append(a.using, n)
			}
		}
		budgets := nodePool.Spec.Disruption.Budgets
		if budgets == nil && !k.Beta { // A v1beta1 pool without the default is older than budgets.
			budgets = defaultBudgets()
		}
		a.settle(budgets, reason, c.s.Now)
		return a
	})
}

func defaultBudgets() []snapshot.NodeBudget {
	return []snapshot.NodeBudget{{Nodes: intstr.FromString("10%")}}
}

func (a *allowance) settle(budgets []snapshot.NodeBudget, reason string, now time.Time) {
	a.limit = math.MaxInt
	for i, spec := range budgets {
		b := parseBudget(spec, i, a.nodes)
		if b.err != nil {
			b.limit, b.schedule = 0, nil
		} else if b.Reasons != nil && !slices.Contains(b.Reasons, reason) {
			continue
		}
		a.budgets = append(a.budgets, b)
		if _, active := b.active(now); active {
			if a.limit = min(a.limit, b.limit); b.limit <= len(a.using) {
				a.blocking = append(a.blocking, b)
			}
		}
	}
	slices.SortStableFunc(a.blocking, func(x, y nodeBudget) int { return x.limit - y.limit })
	if len(a.blocking) > 0 {
		a.opens = a.nextOpening(now)
	}
}

// nextOpening steps from the end of one window to the next until none applies. Windows that still overlap
// after many steps are taken to cover all time.
func (a *allowance) nextOpening(t time.Time) time.Time {
	const mostSteps = 20000
	for range mostSteps {
		next := t
		for i := range a.budgets {
			end, active := a.budgets[i].active(t)
			switch {
			case !active || a.budgets[i].limit > len(a.using):
			case end.IsZero():
				return time.Time{}
			case end.After(next):
				next = end
			}
		}
		if next.Equal(t) {
			return t
		}
		t = next
	}
	return time.Time{}
}

func (q *inquiry) checkBudget(nodePool *snapshot.NodePool, reason string) {
	a := q.allowanceOf(nodePool, reason)
	if !q.s.KnowsAll(snapshot.KindNode) {
		q.lack(rankBudget, shaky, q.unread(snapshot.KindNode))
	}
	if len(a.blocking) == 0 {
		if a.limit != math.MaxInt {
			q.passed[policy] += "; the budgets allow " + words.Count(a.limit-len(a.using), "node")
		}
		return
	}
	strictest := a.blocking[0]
	if strictest.limit == 0 && a.nodes == 0 && strictest.Nodes.String() != "0" {
		return // A share of no nodes: this one is not initialized, and will count once it is.
	}
	b := newBlocker(rules.DisruptionBudget, rankBudget, "no budget for "+reason, "").about(nodePool)
	b.until = a.opens
	// Whether the node is empty decides which budgets apply.
	b.likelyIf(!q.podsKnown() && strictest.Reasons != nil || strictest.limit > 0 && !q.s.KnowsAll(snapshot.KindNode))
	for _, budget := range a.blocking {
		b.cite(nodePool, "has the budget %s", &budget)
	}
	switch {
	case strictest.err != nil:
		b.Summary = fmt.Sprintf("NodePool %s has a budget that Karpenter cannot read (%v), so it disrupts none of its nodes.", nodePool.Name, strictest.err)
		q.add(b.fix(change.Advice(fmt.Sprintf("Correct budget %d of NodePool %s", strictest.index+1, nodePool.Name), "A schedule has five fields, and needs a duration.")))
		return
	case strictest.limit > 0:
		q.usedUp(b, a, nodePool)
	default:
		b.Summary = fmt.Sprintf("NodePool %s has a disruption budget of 0 for %s nodes, such as this one.", nodePool.Name, reason)
		if len(a.budgets) > len(a.blocking) {
			b.note("Its other budgets do not help: the strictest counts.")
		}
	}
	if !a.opens.IsZero() {
		b.Brief += " until " + words.Time(a.opens, q.s.Now)
		b.Summary += " That budget's window ends at " + q.clock(a.opens) + "."
		b.fix(q.waitUntil(a.opens))
	} else if strictest.schedule != nil && strictest.limit == 0 {
		b.note("Its windows leave no gap, so it never opens.")
	}
	q.add(b.fix(q.widen(nodePool, a, reason)...).fix(q.deleteClaim()))
}

// usedUp explains a budget that other nodes use up.
func (q *inquiry) usedUp(b *blocker, a *allowance, nodePool *snapshot.NodePool) {
	const stuckAfter = 30 * time.Minute
	k := q.fleet.Karpenter
	var lasting []*snapshot.Node
	state := "drained"
	for _, n := range a.using {
		since, fact := time.Time{}, "is not Ready"
		if leaving := disrupted(n, k.ClaimOf(n)); !leaving {
			if ready := n.Condition("Ready"); ready != nil {
				since = ready.LastTransitionTime.Time
			}
			lasting, state = append(lasting, n), "not Ready"
		} else if since, fact = deletedAt(n, k.ClaimOf(n)), "is being removed"; !since.IsZero() && q.s.Age(since) > stuckAfter {
			lasting = append(lasting, n)
		}
		if !since.IsZero() {
			fact += ", and has been for " + words.Duration(q.s.Age(since))
		}
		b.cite(n, "%s", fact)
	}
	if len(a.using) > 1 && state == "not Ready" {
		state = "drained or not Ready"
	}
	strictest := a.blocking[0]
	b.passing = len(lasting) < strictest.limit
	b.Brief = "the budget is used up"
	b.Summary = fmt.Sprintf("The budget of NodePool %s (%s) allows %d of its %s to be disrupted, and %s %s that up by being %s.",
		nodePool.Name, &strictest, strictest.limit, words.Count(a.nodes, "node"), nodeNames(a.using), words.Pick(len(a.using), "uses", "use"), state)
	switch {
	case b.passing:
		b.fix(change.Advice("Wait for "+nodeNames(a.using)+" to go", ""))
	case disrupted(lasting[0], k.ClaimOf(lasting[0])):
		b.fix(change.Advice("Free the stuck drain: kubectl why-not-scaled-down "+lasting[0].Name+" says what holds it", ""))
	case k.ClaimOf(lasting[0]) != nil:
		b.fix(removeBroken(lasting[0], k.ClaimOf(lasting[0])))
	}
}

func removeBroken(node *snapshot.Node, claim *snapshot.NodeClaim) change.Change {
	return change.Change{
		Summary:  "Remove " + node.Name + ", which is not Ready",
		Tradeoff: "Its machine is terminated, with anything that would show why it failed. A PDB can hold its drain.",
		Steps: []change.Step{change.Kubectl{
			Args: []string{"delete", "nodeclaims.karpenter.sh", claim.Name, "--wait=false"},
			Effect: func(fork *snapshot.Snapshot) {
				fork.Remove(node)
				fork.Remove(claim)
			},
		}},
	}
}

// widen returns the edits to the blocking budgets that let one more node go. For an empty node, the first spares all others.
func (q *inquiry) widen(nodePool *snapshot.NodePool, a *allowance, reason string) []change.Change {
	edit := func(edit func(*snapshot.NodeBudget)) []change.Step {
		return []change.Step{change.Patch(nodePool, func(np *snapshot.NodePool) {
			if np.Spec.Disruption.Budgets == nil {
				np.Spec.Disruption.Budgets = defaultBudgets()
			}
			for _, b := range a.blocking {
				edit(&np.Spec.Disruption.Budgets[b.index])
			}
		})}
	}
	allow := strconv.Itoa(len(a.using) + 1)
	raise := change.Change{
		Summary:  fmt.Sprintf("Raise that budget of NodePool %s to nodes: %q", nodePool.Name, allow),
		Tradeoff: "Karpenter may then disrupt any of the pool's nodes, one at a time. Someone may have set the budget to prevent that.",
		Steps:    edit(func(b *snapshot.NodeBudget) { b.Nodes = intstr.FromString(allow) }), LastResort: true,
	}
	if reason != reasonEmpty || q.fleet.Karpenter.Beta || slices.ContainsFunc(a.blocking, func(b nodeBudget) bool { return len(b.Reasons) == 1 }) {
		return []change.Change{raise}
	}
	return []change.Change{{
		Summary: "Exempt empty nodes from that budget of NodePool " + nodePool.Name, Tradeoff: "Nodes that run pods keep their protection.",
		Steps: edit(func(b *snapshot.NodeBudget) {
			if b.Reasons == nil {
				b.Reasons = []string{reasonUnderutilized, reasonDrifted}
			}
			b.Reasons = slices.DeleteFunc(b.Reasons, func(r string) bool { return r == reasonEmpty })
		}),
	}, raise}
}
