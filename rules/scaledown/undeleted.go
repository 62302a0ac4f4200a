package scaledown

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

var readTheError = change.Advice("Read the error in the autoscaler's log: run again with --autoscaler-logs. A lock, termination protection or a missing permission is the usual cause", "")

// errorCodeRE finds a code as the older AWS SDK prints it: "OperationNotPermitted: The instance ...".
var errorCodeRE = regexp.MustCompile(`\b([A-Z][a-z]+(?:[A-Z][a-z]+)+): [A-Z]`)

// refusalIn returns the cloud's code and words, without what the autoscaler and the SDK have wrapped around them.
func refusalIn(text string, e signal.CloudError) string {
	code := e.Code
	if m := errorCodeRE.FindStringSubmatch(text); code == "" && m != nil {
		code = m[1]
	}
	if e.Action != "" {
		return cmp.Or(code, "denied") + ", for " + e.Action
	}
	if _, rest, found := strings.Cut(text, cmp.Or(code, "node: ")); found {
		if _, inner, nested := strings.Cut(strings.ToLower(rest), "message"); nested && code != "" {
			rest = rest[max(0, len(rest)-len(inner)):]
		}
		text = strings.TrimPrefix(code+": ", ": ") + strings.Trim(rest, " \n\\\":=,-}")
	}
	return strings.TrimRight(words.Clip(text, 220), ".: ")
}

func (q *inquiry) deleteFailed(m message) *blocker {
	e, _ := signal.ParseCloudError(m.text) // Other text leaves it empty.
	b := newBlocker(rules.DeleteFailed, rankDeleteFailed, "the cloud refuses to delete it",
		q.autoscaler+" drained the node, and the cloud refused to delete its machine: "+refusalIn(m.text, e)+".")
	advice := "Correct what the cloud's error names, or delete the machine in the cloud yourself"
	switch lower := strings.ToLower(m.text); {
	case e.Action != "":
		advice = "Allow " + cmp.Or(e.Principal, "the autoscaler's identity") + " to call " + e.Action
	case strings.Contains(lower, "scopelocked"):
		advice = "Remove the lock on the node resource group"
	case strings.Contains(lower, "protect") || strings.Contains(lower, "disableapitermination"):
		advice = "Turn off the machine's protection against deletion, if it is no longer wanted"
	}
	return b.likelyIf(true).about(q.node).quote(m.evidence(q.s.Now)).fix(change.Advice(advice+". The autoscaler then tries again by itself", ""))
}

// checkTermination reports a node that Karpenter has drained and whose machine does not go. Only the log has the cloud's error.
func (q *inquiry) checkTermination(since time.Time) {
	if since.IsZero() || !q.podsKnown() {
		return
	}
	drained := since
	for _, m := range slices.Backward(q.heard()) {
		if (m.Kind == signal.DeleteFailed || m.failed && m.Kind != signal.DrainFailed) && (m.at.IsZero() || !m.at.Before(since)) && !strings.Contains(m.text, "the object has been modified") {
			q.add(q.deleteFailed(m))
			return
		}
		if (m.Kind == signal.DrainWaiting || m.Kind == signal.DrainFailed) && m.at.After(drained) {
			drained = m.at
		}
	}
	if q.checking || q.awaitsVolumes() {
		return
	}
	// Before 1.6 no condition dates the end of the drain, so the last sign of a pod stands in.
	if q.claim != nil {
		if c := snapshot.FindCondition(q.claim.Status.Conditions, "Drained"); c.True() {
			drained = c.LastTransitionTime
		} else if last := q.claim.Status.LastPodEventTime; last.After(drained) {
			drained = last
		}
	}
	if q.s.Age(drained) > 30*time.Minute {
		b := newBlocker(rules.DeleteFailed, rankDeleteFailed, "drained, and still there", fmt.Sprintf(
			"Its removal began %s. Its pods are gone and its machine is not, so the cloud probably refuses to delete it.", q.ago(since)))
		q.add(b.likelyIf(true).about(q.node).cite(q.node, "is being deleted, and has no pod left to evict").fix(readTheError))
	}
}

// awaitsVolumes reports whether Karpenter waits for the node's volumes to detach before it deletes the machine.
func (q *inquiry) awaitsVolumes() bool {
	if q.claim != nil {
		if c := snapshot.FindCondition(q.claim.Status.Conditions, "VolumesDetached"); c != nil {
			return c.Status == metav1.ConditionUnknown
		}
	}
	return slices.ContainsFunc(q.heard(), func(m message) bool { return m.reason == "AwaitingVolumeDetachment" && q.s.Age(m.at) < 6*time.Minute })
}
