package files

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
)

// A heldLog waits for the objects to be read: klog's lines have no year, and theirs gives it.
type heldLog struct {
	src  source
	text *spool
	// required is set if the file was named and holds nothing else.
	required bool
}

func (t *textSink) hasLogs() bool {
	return slices.ContainsFunc(t.logs, func(s *spool) bool { return !s.empty() })
}

// excuseLogs notes that a file is of use whatever its log lines turn out to be.
func (r *reading) excuseLogs(src source) {
	for i := range r.logs {
		r.logs[i].required = r.logs[i].required && r.logs[i].src != src
	}
}

// logReference returns the moment before which klog's lines are taken to lie. Nodes report every few minutes, so their
// logs are of the year that is nearest; other objects may be of any age.
func (r *reading) logReference(newest time.Time) time.Time {
	present := later(time.Now(), newest)
	if halfYearOn := newest.AddDate(0, 6, 0); r.Builder.Count(snapshot.KindNode) > 0 && !newest.IsZero() && halfYearOn.Before(present) {
		return halfYearOn
	}
	return present
}

// readLogs keeps the logs that are an autoscaler's. Any other program's would only move the time.
func (r *reading) readLogs(reference time.Time) error {
	for _, held := range r.logs {
		log, err := signal.ReadLog(held.text.replay(), reference)
		switch {
		case len(log.Entries) > 0:
			r.Context.Log = signal.MergeLogs(r.Context.Log, &log)
			if err != nil {
				r.warn("%s: %v", held.src.name, err)
			}
		case !held.required:
		case log.Recognized == 0:
			return fmt.Errorf("%s: %w: no object in it has an apiVersion and a kind", held.src.name, errNotKubernetes)
		default:
			r.warn("%s: %v", held.src.name, errNoDecisions)
		}
	}
	return nil
}

var errNoDecisions = errors.New("no line of the log tells of a decision of Cluster Autoscaler or Karpenter")
