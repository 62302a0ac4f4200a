package pending

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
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
		if e.Reason != "FailedScheduling" && e.Reason != "" {
			continue
		}
		if parsed, ok := parseScheduling(s, e.Message); ok {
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
	parsed, ok := parseScheduling(s, c.Message)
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

// parseScheduling parses a message once, since a burst repeats it on every pod.
func parseScheduling(s *snapshot.Snapshot, message string) (signal.Scheduling, bool) {
	type key struct{ message string }
	parsed := snapshot.Memo(s, key{message}, func(*snapshot.Snapshot) *signal.Scheduling {
		if parsed, ok := signal.ParseScheduling(message); ok {
			return &parsed
		}
		return nil
	})
	if parsed == nil {
		return signal.Scheduling{}, false
	}
	return *parsed, true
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

// lost returns how many nodes a message that was cut off gives no reason for. A whole one ends in a full stop, and may leave nodes out.
func (r *refusal) lost() int {
	if strings.Contains(r.text, "preemption") || strings.HasSuffix(r.text, ".") && !r.Truncated || r.PreFilter != nil {
		return 0
	}
	lost := r.Total
	for _, reason := range r.Reasons {
		if reason.Kind != signal.ReasonOther {
			lost -= reason.Count
		}
	}
	return max(lost, 0)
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
	if q.pod.Annotations[snapshot.PartialAnnotation] == snapshot.Named {
		return true
	}
	// A pool of which only an event tells has no shape.
	shapeless := q.s.Nodes.Len()+q.s.NodePools.Len()+len(q.s.CloudPools) == 0 && !q.s.Knows(snapshot.KindConfigMap, "kube-system", snapshot.AutoscalerStatus)
	return !q.s.KnowsAll(snapshot.KindNode) && (len(q.fleet.Pools) == 0 || shapeless)
}

// hiddenByText reports whether the scheduler speaks of something that pasted text leaves out, while the route shows nothing worse.
func (q *inquiry) hiddenByText(best *route) bool {
	if !q.pod.Partial() || q.refusal == nil || best.distance.intrinsic != 0 && best.distance.purpose == ordinary {
		return false
	}
	return q.refusal.has(signal.ReasonPodAffinity, signal.ReasonAntiAffinity, signal.ReasonExistingAntiAffinity, signal.ReasonAnyAffinity, signal.ReasonVolumeZone) ||
		q.refusal.has(signal.ReasonNodeAffinity) && len(q.pod.Spec.NodeSelector) == 0
}
