package pending

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/finding"
	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// A refusal is the scheduler's message about a pod that it could not place.
type refusal struct {
	signal.Scheduling
	text string
	// at is when it was last given, as far as the cluster records.
	at time.Time
}

// refusalOf returns the scheduler's latest refusal of a pod, or nil. The condition holds the latest; events say when.
func refusalOf(s *snapshot.Snapshot, pod *snapshot.Pod) *refusal {
	var latest *refusal
	for _, e := range s.PodEvents(pod) {
		if parsed, ok := signal.ParseScheduling(e.Message); ok && (e.Reason == "FailedScheduling" || e.Reason == "") {
			latest = &refusal{parsed, e.Message, e.Last}
		}
	}
	c := pod.Condition(corev1.PodScheduled)
	switch {
	case c != nil && c.Reason == corev1.PodReasonSchedulerError:
		return nil
	case c == nil || c.Status != corev1.ConditionFalse || c.Reason != corev1.PodReasonUnschedulable || c.Message == "" && latest != nil:
		return latest
	}
	parsed, ok := signal.ParseScheduling(c.Message)
	if !ok {
		parsed = signal.Scheduling{Total: -1}
		if c.Message != "" {
			parsed.Reasons = []signal.Reason{{Kind: signal.ReasonOther, Text: c.Message}}
		}
	}
	r := &refusal{parsed, c.Message, c.LastTransitionTime.Time}
	if latest != nil && latest.at.After(r.at) {
		r.at = latest.at
	}
	return r
}

// autoscalerEvent returns an autoscaler's latest event on a pod, or nil.
func autoscalerEvent(s *snapshot.Snapshot, pod *snapshot.Pod) *snapshot.Event {
	for _, e := range slices.Backward(s.PodEvents(pod)) {
		if _, ok := signal.ParseEvent(e.Reason, e.Message); ok {
			return e
		}
	}
	return nil
}

// loudest returns the reason that the message gives for most nodes.
func (r *refusal) loudest() (top signal.Reason) {
	for i, reason := range r.All() {
		if i == 0 || reason.Count > top.Count {
			top = reason
		}
	}
	return top
}

func (r *refusal) has(kinds ...signal.ReasonKind) bool {
	return r != nil && slices.ContainsFunc(r.All(), func(reason signal.Reason) bool { return slices.Contains(kinds, reason.Kind) })
}

func quote(reason signal.Reason) string {
	text := strings.TrimSpace(reason.Text)
	if reason.Count > 0 {
		text = fmt.Sprintf("%d %s", reason.Count, text)
	}
	return `"` + words.Clip(text, 90) + `"`
}

// onlyMessages reports whether there is nothing to test the pod against, or nothing of the pod to test.
func (q *inquiry) onlyMessages() bool {
	return q.pod.Annotations[snapshot.PartialAnnotation] == "name" || len(q.fleet.Pools) == 0 && !q.s.KnowsAll(snapshot.KindNode)
}

// hiddenByText reports whether the scheduler speaks of something that pasted text leaves out, while the route shows nothing worse.
func (q *inquiry) hiddenByText(best *route) bool {
	if !q.pod.Partial() || q.refusal == nil || best.distance.intrinsic != 0 && best.distance.purpose == ordinary {
		return false
	}
	return q.refusal.has(signal.ReasonPodAffinity, signal.ReasonAntiAffinity, signal.ReasonExistingAntiAffinity, signal.ReasonAnyAffinity, signal.ReasonVolumeZone) ||
		q.refusal.has(signal.ReasonNodeAffinity) && len(q.pod.Spec.NodeSelector) == 0
}

// maxOpen is how many causes a message may leave open for its likeliest to be named.
const maxOpen = 3

// judgeByMessages answers from what the scheduler and the autoscalers said, where the objects do not settle it.
func (q *inquiry) judgeByMessages() {
	q.doubted, q.byMessages = true, true
	open, evidence := q.openCauses()
	if len(open) == 0 {
		f := unknown("Neither the objects that were read nor a message of the scheduler says why it waits.")
		if len(evidence) > 0 {
			f = unknown("The messages about it point at no cause, and the objects that would were not read.")
		}
		f.Evidence = evidence
		q.findings = []finding.Finding{f}
		return
	}
	titles := make([]string, len(open))
	for i, id := range open {
		titles[i] = string(id)
	}
	q.findings = nil
	if len(open) > maxOpen {
		f := unknown(fmt.Sprintf("The messages leave %d causes open: %s.", len(open), words.Either(titles, len(titles))))
		f.Evidence = evidence
		q.findings = append(q.findings, f)
	}
	for _, id := range open {
		q.findings = append(q.findings, q.fromMessage(id))
	}
	q.findings[0].Evidence = evidence
	if len(open) > 1 && len(open) <= maxOpen {
		q.findings[0].Notes = append(q.findings[0].Notes, "The messages also allow "+words.Either(titles[1:], maxOpen)+".")
	}
}

// openCauses returns what the messages leave open, likeliest first. An autoscaler's outranks the scheduler's, since it speaks of a new node.
func (q *inquiry) openCauses() (open []rules.ID, evidence []rules.Evidence) {
	for _, e := range slices.Backward(q.s.PodEvents(q.pod)) {
		c, ok := signal.Classify(e.Reason + " " + e.Message)
		if !ok || c.Program == signal.Scheduler {
			continue
		}
		evidence = append(evidence, rules.Evidence{Source: string(c.Program), Fact: "says: " + words.Clip(e.Message, 200)})
		if open = known(c.For(signal.WhyPending)); len(open) > 0 {
			break
		}
	}
	if q.refusal != nil {
		evidence = append(evidence, rules.Evidence{Source: string(signal.Scheduler), Fact: "says: " + words.Clip(q.refusal.text, 200)})
		if len(open) == 0 {
			open = known(q.refusal.Causes())
		}
	}
	return open, evidence
}

func known(ids []rules.ID) []rules.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id rules.ID) bool { return id == rules.Unknown })
}

func (q *inquiry) fromMessage(id rules.ID) finding.Finding {
	cause, _ := rules.Lookup(id)
	class := finding.Supply
	if cause.Verdict != rules.Blocked {
		class = finding.Wait
	}
	f := likely(id, class, cause.Meaning)
	if q.refusal != nil {
		if i := slices.IndexFunc(q.refusal.All(), func(r signal.Reason) bool { return slices.Contains(r.Causes, id) }); i >= 0 {
			f.Summary += " The scheduler says " + quote(q.refusal.All()[i]) + "."
		}
	}
	f.Brief = cause.Title
	if class != finding.Wait {
		f.Changes = []change.Change{change.Advice(strings.TrimSuffix(cause.Remedy, "."), "")}
	}
	return f
}
