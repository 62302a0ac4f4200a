package pending

import (
	"fmt"
	"slices"
	"time"

	"example.com/why-pending/internal/finding"
	"example.com/why-pending/internal/fleet"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/whatif"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// WhatIf says whether pods would be placed once manifests are applied. It asks about the subjects if there are any, else about
// the manifests' own workloads and pods, else about every pod that waits for a node. A mistake in a NodePool gets a report of its own.
func WhatIf(r *whatif.Result, subjects []snapshot.Object, opts Options) []rules.Report {
	c := &cluster{s: r.World, base: r.Base, laid: r.Laid, manifests: r.Objects, opts: opts}
	runs := r.Runs
	if len(subjects) > 0 || len(runs) == 0 {
		runs = settleSubjects(r, subjects)
	}
	reports := c.lintPools()
	for i, run := range runs {
		q := c.foresee(r, run)
		reports = append(reports, q.report(q.fixes(i < maxChecked)))
	}
	return reports
}

func settleSubjects(r *whatif.Result, subjects []snapshot.Object) (runs []whatif.Run) {
	if len(subjects) == 0 {
		for _, p := range r.Base.Unscheduled() {
			subjects = append(subjects, p)
		}
	}
	seen := map[snapshot.Ref]bool{}
	for _, subject := range subjects {
		// A pod stands for its workload: a new template replaces it, and its siblings need room too.
		if p, ok := subject.(*snapshot.Pod); ok && r.Laid.WorkloadOf(p) != nil {
			subject = r.Laid.WorkloadOf(p)
		}
		ref := snapshot.RefOf(subject)
		if seen[ref] {
			continue
		}
		seen[ref] = true
		if i := slices.IndexFunc(r.Runs, func(run whatif.Run) bool { return snapshot.RefOf(run.Subject) == ref }); i >= 0 {
			runs = append(runs, r.Runs[i])
		} else {
			runs = append(runs, r.Settle(subject))
		}
	}
	return runs
}

// foresee answers for one workload or pod from where its simulation came to rest.
func (c *cluster) foresee(r *whatif.Result, run whatif.Run) *inquiry {
	ref := snapshot.RefOf(run.Subject)
	q := &inquiry{cluster: c, subject: ref, owner: ref}
	q.workload, _ = run.Subject.(*snapshot.Workload)
	if run.Stuck == nil {
		q.foreseePlaced(r, run)
		return q
	}
	q = q.afterwards(r.World, run.Result)
	q.subject, q.since = ref, time.Time{}
	if r.Base.Pod(run.Stuck.Namespace, run.Stuck.Name) == nil && q.workload != nil && q.workload.Kind != snapshot.KindStatefulSet {
		q.affected = nil // the name is made up
	}
	cause := &q.findings[0]
	if cause.ID.Verdict() != rules.Blocked {
		*cause = unknown("It cannot be told whether it would be placed. " + cause.Summary)
	}
	if run.Doubt != "" {
		cause.Confidence, cause.Notes = rules.Likely, append(cause.Notes, capitalize(run.Doubt)+".")
	}
	if run.Wanted > 1 {
		cause.Summary = fmt.Sprintf("The %s replica (%d of %d) would not be placed. %s", words.Ordinal(run.New+1), run.New+1, run.Wanted, cause.Summary)
	}
	return q
}

func (q *inquiry) foreseePlaced(r *whatif.Result, run whatif.Run) {
	f := certain(rules.NotPending, finding.Warning, capitalize(outcome(r.Sim, run.Result, "would be", "would be"))+".")
	q.chain = []rules.Step{step(atAdmission, rules.StepPassed, "the pods would be created"), step(atScheduler, rules.StepPassed, fmt.Sprintf("%d of %d placed", len(run.Placed), run.Wanted))}
	var added []string
	for _, p := range run.Placed {
		if n := r.World.Node(p.NodeName); n != nil && n.Simulated && !slices.Contains(added, n.Name) {
			if added = append(added, n.Name); len(added) <= maxEvidence {
				f.Evidence = append(f.Evidence, rules.Evidence{Source: "pool " + r.Sim.Fleet.NameOf(n), Fact: "adds a node: " + words.List(nonEmpty(n.MachineType(), n.Zone()), 2)})
			}
		}
	}
	if len(added) > 0 {
		f.Confidence, f.Notes = rules.Likely, []string{"The cloud's stock and quota cannot be seen from the cluster."}
		q.chain = append(q.chain, step(atAutoscaler, rules.StepPassed, "would add "+words.Count(len(added), "node")))
	}
	if !q.s.KnowsAll(snapshot.KindNode) {
		q.miss(finding.Unread(q.s, snapshot.KindNode, ""))
	}
	switch {
	case len(run.Placed) < run.Wanted:
		f = unknown(fmt.Sprintf("Only %d of %d pods would be placed for now: %s.", len(run.Placed), run.Wanted, run.Doubt))
		q.chain[1].Result = rules.StepUnknown
	case run.Doubt != "":
		f.Confidence, f.Notes = rules.Likely, append(f.Notes, capitalize(run.Doubt)+".")
	}
	if r.Sim.Preempted > 0 {
		f.Notes = append(f.Notes, "The scheduler would evict "+words.Count(r.Sim.Preempted, "pod")+" of lower priority to make room.")
	}
	q.findings = []finding.Finding{f}
}

func nonEmpty(items ...string) []string {
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

// lintPools returns a report for each NodePool of the manifests that has a mistake.
func (c *cluster) lintPools() (reports []rules.Report) {
	karpenter := fleet.Of(c.laid).Karpenter
	for _, ref := range c.manifests {
		if ref.Kind != snapshot.KindNodePool || karpenter == nil {
			continue
		}
		q := &inquiry{cluster: c, subject: ref, findings: karpenter.Lint(c.laid.NodePools.Get("", ref.Name))}
		slices.SortStableFunc(q.findings, func(a, b finding.Finding) int { return int(a.Class - b.Class) })
		if len(q.findings) == 0 {
			continue
		}
		var fixes []rules.Fix
		for _, f := range q.findings {
			if len(f.Changes) > 0 {
				fixes = append(fixes, rules.Fix{Summary: f.Changes[0].Summary, Tradeoff: f.Changes[0].Tradeoff})
			}
		}
		if q.findings[0].Class == finding.Warning {
			q.findings = slices.Insert(q.findings, 0, certain(rules.NotPending, finding.Warning, "The NodePool would be accepted, with warnings."))
		}
		q.chain = []rules.Step{step(atAutoscaler, results[q.findings[0].ID.Verdict()], brief(&q.findings[0]))}
		reports = append(reports, q.report(fixes))
	}
	return reports
}
