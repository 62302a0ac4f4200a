package pending

import (
	"fmt"
	"slices"
	"strings"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/finding"
	"example.com/why-pending/internal/shell"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// maxOpen is how many causes a message may leave open for its likeliest to be named.
const maxOpen = 3

// judgeText answers for a pod that cannot be tested against any node or pool.
func (q *inquiry) judgeText() {
	if !q.preempting() {
		q.judgeByMessages()
	}
	q.qualify()
	if q.pod.Partial() {
		// One command settles it. A list of every kind that a paste lacks would hide that.
		q.missing = []rules.Missing{q.wholePod()}
	}
}

// judgeByMessages answers from what the scheduler and the autoscalers said, where the objects do not settle it.
// The cause is the likeliest that the weightiest hint leaves open, and every other that any hint allows is a finding.
func (q *inquiry) judgeByMessages() {
	q.doubted, q.byMessages, q.findings = true, true, nil
	hints, evidence := q.hints()
	switch {
	case len(hints) == 0 && len(evidence) == 0:
		q.findings = append(q.findings, unknown("Neither the objects that were read nor a message of the scheduler says why it waits."))
	case len(hints) == 0:
		q.findings = append(q.findings, unknown("The messages about it point at no cause, and the objects that would were not read."))
	case len(hints[0].causes) > maxOpen:
		var open []string
		for _, id := range hints[0].causes {
			open = append(open, string(id))
		}
		q.findings = append(q.findings, unknown(fmt.Sprintf("%s That leaves %d causes open: %s.", hints[0].said, len(open), words.Either(open, len(open)))))
	}
	for _, h := range hints {
		for _, id := range h.causes {
			if !slices.ContainsFunc(q.findings, func(f finding.Finding) bool { return f.ID == id }) {
				q.findings = append(q.findings, fromHint(h, id, len(q.findings) == 0, h.said != hints[0].said))
			}
		}
	}
	cause := &q.findings[0]
	cause.Evidence = evidence
	switch {
	case !q.pod.Partial():
	case cause.ID == rules.InsufficientResources:
		cause.Notes = append(cause.Notes, "The scheduler tests room before volumes, spread and affinity, so its message would hide those.")
	case cause.ID == rules.ScaleUpInProgress:
		cause.Notes = append(cause.Notes, "If the cloud has refused the node, the pod's events may not say so.")
	}
}

// fromHint words one cause. What was said is given for the first, and for those that rest on other words than it does.
func fromHint(h hint, id rules.ID, first, otherWords bool) finding.Finding {
	cause, _ := rules.Lookup(id)
	meaning := strings.ReplaceAll(cause.Meaning, "`", "")
	summary := "Or: " + meaning
	if first {
		summary = h.said + " Most likely: " + meaning
	} else if otherWords {
		summary += " " + h.said
	}
	f := likely(id, finding.Wait, summary)
	if f.Brief = cause.Title; cause.Verdict == rules.Blocked {
		f.Class = finding.Supply
		f.Changes = []change.Change{change.Advice(strings.ReplaceAll(strings.TrimSuffix(cause.Remedy, "."), "`", ""), "")}
	}
	return f
}

// wholePod names the one command that settles an answer drawn from pasted text.
func (q *inquiry) wholePod() rules.Missing {
	m := rules.Missing{What: "the pod's whole spec", Why: "the text does not show its affinity", How: "ask the live cluster"}
	if !q.s.KnowsAll(snapshot.KindNode) {
		m.What, m.Why = "the pod's whole spec, the nodes and their pools", "the text does not show them"
	}
	args := []string{"kubectl", "why-pending"}
	switch {
	case q.pod.Name == snapshot.UnnamedPod:
		args = append(args, "-A")
	case q.pod.Namespace == "default" && q.pod.Annotations[snapshot.PartialAnnotation] == snapshot.Named:
		// The text gave no namespace, so it is the current one.
		args = append(args, q.pod.Name)
	default:
		args = append(args, q.pod.Name, "-n", q.pod.Namespace)
	}
	m.Command = shell.Join(append(args, q.opts.Connection...)...)
	return m
}
