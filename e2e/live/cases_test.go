package live

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/internal/gather/live"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
	"example.com/why-pending/rules"
	"example.com/why-pending/rules/pending"
	"example.com/why-pending/rules/scaledown"
)

// However a case is read, the answer is the same.
func TestCases(t *testing.T) {
	c := lab.Start(t, lab.Options{Plugins: true, Audit: true})
	user := c.User(t, shipped(t, c, "why-pending")...)
	d := newDoor(t, user)
	for _, q := range sample(t, 7) {
		t.Run(q.Name, func(t *testing.T) {
			load(t, c, q)
			d.at(q.At, nil)
			saved := filepath.Join(t.TempDir(), "saved.json")
			file := answer(t, d.kubectl(t, words(q, "-f", q.Cluster, "--at", q.At.Format(time.RFC3339))...))
			printed := d.kubectl(t, words(q, "--save", saved)...)
			usual := answer(t, printed)

			// A server can show that an object does not exist, where the file leaves out its whole kind.
			if r := &file.Reports[0]; strings.HasPrefix(r.Cause.Object, "ServiceAccount/") {
				r.Cause.Confidence = rules.Certain
			}
			agree(t, "live against the file", file.Reports, usual.Reports)
			agree(t, "--thorough against the file", file.Reports, answer(t, d.kubectl(t, words(q, "--thorough")...)).Reports)
			staged := inStages(t, user, q)
			// It may be less sure for the pods that it did not scan, if it says so.
			if r := &staged[0]; r.Cause.Confidence == rules.Likely && len(r.Missing) > len(file.Reports[0].Missing) {
				t.Logf("in stages it is only likely, for lack of %v", r.Missing)
				r.Cause.Confidence = file.Reports[0].Cause.Confidence
			}
			agree(t, "in stages against the file", file.Reports, staged)
			if diff := cmp.Diff(printed.Stdout, d.kubectl(t, q.Command, "-o", "json", "-f", saved).Stdout); diff != "" {
				t.Errorf("what --save wrote (-live +saved):\n%s", diff)
			}
			for _, m := range missing(usual) {
				if m.Why == snapshot.Forbidden {
					t.Errorf("the role does not allow %s", m.What)
				}
			}
		})
	}
	audit(t, user)
}

// inStages reads a case as it would a cluster of thousands of nodes. No flag asks for that.
func inStages(t *testing.T, user *lab.User, q testcluster.Question) []rules.Report {
	cluster, err := live.Open(user.Config, live.Options{Staged: true, NoLogs: true, Now: func() time.Time { return q.At }})
	must(t, err)
	ref := subjectOf(q)
	reading, err := cluster.Gather(t.Context(), live.Question{ScaleDown: ref.Kind == snapshot.KindNode, Subjects: []snapshot.Ref{ref}, Namespace: q.Namespace()})
	must(t, err)
	reading.Context.Log = q.Snapshot(t).Log
	for {
		var reports []rules.Report
		s, wants := reading.Snapshot(), &snapshot.Wants{}
		switch subject, _ := s.Find(ref); subject := subject.(type) {
		case *snapshot.Node:
			reports = scaledown.Diagnose(s, []*snapshot.Node{subject}, scaledown.Options{Wants: wants})
		default:
			reports = pending.Diagnose(s, []snapshot.Object{subject}, pending.Options{Wants: wants})
		}
		more, err := reading.More(t.Context(), wants)
		if must(t, err); !more {
			return reports
		}
	}
}

func subjectOf(q testcluster.Question) snapshot.Ref {
	if q.Command != "why-pending" {
		return snapshot.Ref{Kind: snapshot.KindNode, Name: q.Subject()}
	}
	typed, name, hasType := strings.Cut(q.Subject(), "/")
	if !hasType {
		typed, name = "pod", typed
	}
	kind := map[string]snapshot.Kind{
		"pod": snapshot.KindPod, "deploy": snapshot.KindDeployment, "deployment": snapshot.KindDeployment, "job": snapshot.KindJob,
		"sts": snapshot.KindStatefulSet, "statefulset": snapshot.KindStatefulSet, "ds": snapshot.KindDaemonSet, "daemonset": snapshot.KindDaemonSet,
	}[typed]
	return snapshot.Ref{Kind: kind, Namespace: q.Namespace(), Name: name}
}
