package explain

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/rules"
)

// Watch asks a live cluster a question, and calls report with the answer and again whenever it changes.
// It returns nil after an answer whose verdict is OK, and otherwise the error of report or of ctx.
// It outlives dropped connections.
//
// A named node that goes is reported as OK. When a named pod is deleted, the watch goes on with its workload;
// if it had none, the error is a [*NotFoundError].
func (c *Cluster) Watch(ctx context.Context, q Question, report func(*Answer) error) error {
	if c.server == nil {
		return errors.New("only a live cluster can be watched")
	}
	in, err := c.parse(q)
	if err != nil {
		return err
	}
	w := &watch{cluster: c, in: in, report: report}
	for {
		if err := w.run(ctx); !errors.Is(err, errNewSubject) {
			return err
		}
	}
}

// errNewSubject ends a reading, so that another can gather what the new subject needs.
var errNewSubject = errors.New("the subject has changed")

type watch struct {
	cluster *Cluster
	in      *inquiry
	report  func(*Answer) error
	// last is the latest answer, reported or not.
	last *Answer
	// gone has a report for each named node that has gone.
	gone []rules.Report
}

func (w *watch) run(ctx context.Context) error {
	reading, err := w.cluster.gather(ctx, w.in)
	if err != nil {
		return err
	}
	return reading.Watch(ctx, func() (bool, error) {
		a, err := settle(ctx, reading, w.diagnose)
		if err != nil {
			return false, err
		}
		last := w.last
		w.last = a
		if last == nil || a.Verdict != last.Verdict || len(a.Reports) != len(last.Reports) || len(a.Changes(last)) > 0 {
			err = w.report(a)
		}
		return a.Verdict == rules.OK, err
	})
}

func (w *watch) diagnose(s *snapshot.Snapshot, wants *snapshot.Wants) (*Answer, error) {
	if w.last != nil && len(w.in.WhatIf) == 0 {
		if err := w.followSubjects(s); err != nil {
			return nil, err
		}
	}
	a := &Answer{Question: w.in.Question, evidence: s}
	if len(w.in.subjects) > 0 || len(w.gone) == 0 {
		var err error
		if a, err = w.cluster.diagnose(s, w.in, wants); err != nil {
			return nil, err
		}
	}
	a.Reports = append(a.Reports, w.gone...)
	a.finish()
	return a, nil
}

// followSubjects deals with the named objects that have gone since the last answer.
func (w *watch) followSubjects(s *snapshot.Snapshot) error {
	var left []snapshot.Ref
	var err error
	for _, ref := range w.in.subjects {
		if _, exists := s.Find(ref); !exists {
			if ref.Kind == snapshot.KindNode {
				w.gone = append(w.gone, goneReport(ref))
				continue
			}
			heir, ok := heirOf(w.last.evidence, ref)
			if !ok {
				return notFound(ref, "was deleted", nil)
			}
			ref, err = heir, errNewSubject
		}
		if !slices.Contains(left, ref) {
			left = append(left, ref)
		}
	}
	w.in.subjects = left
	if err != nil {
		w.in.Names = nil
		for _, ref := range left {
			w.in.Names = append(w.in.Names, strings.ToLower(string(ref.Kind))+"/"+ref.Name)
		}
	}
	return err
}

// heirOf returns the workload that replaces a pod.
func heirOf(before *snapshot.Snapshot, ref snapshot.Ref) (snapshot.Ref, bool) {
	if pod := before.Pod(ref.Namespace, ref.Name); ref.Kind == snapshot.KindPod && pod != nil {
		if owner := before.WorkloadOf(pod); owner != nil && slices.Contains(subjectKinds, owner.Kind) {
			return snapshot.RefOf(owner), true
		}
	}
	return ref, false
}

func goneReport(ref snapshot.Ref) rules.Report {
	return rules.Report{
		Subject: subjectOf(ref), Affected: []string{ref.Name}, Verdict: rules.OK,
		Cause: rules.Finding{ID: rules.Removable, Summary: "The node is gone.", Confidence: rules.Certain},
	}
}

// Changes returns the reports that say something which an earlier answer did not.
// A figure that drifts, such as an age or the free memory, is no change.
func (a *Answer) Changes(earlier *Answer) []rules.Report {
	said := make(map[string]bool, len(earlier.Reports))
	for i := range earlier.Reports {
		said[gist(&earlier.Reports[i])] = true
	}
	var changed []rules.Report
	for i := range a.Reports {
		if !said[gist(&a.Reports[i])] {
			changed = append(changed, a.Reports[i])
		}
	}
	return changed
}

// figures matches a word that begins with a digit, and a plural's ending that may depend on it.
var figures = regexp.MustCompile(`(^|[\s(])\d[\w.:%]*|s\b`)

func gist(r *rules.Report) string {
	var steps []string
	for _, step := range r.Chain {
		steps = append(steps, step.Result)
	}
	return fmt.Sprint(r.Subject, len(r.Affected), r.Cause.ID, r.Cause.Confidence, r.Cause.Object, steps, figures.ReplaceAllString(r.Cause.Summary, "$1"))
}
