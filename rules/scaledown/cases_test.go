package scaledown

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/testcluster"
	"example.com/why-pending/rules"
)

func questions(t *testing.T) []testcluster.Question {
	t.Helper()
	return slices.DeleteFunc(testcluster.Questions(t, "*"), func(q testcluster.Question) bool { return q.Command != "why-not-scaled-down" })
}

func ask(t testing.TB, s *snapshot.Snapshot, name string) rules.Report {
	t.Helper()
	node := s.Node(name)
	if node == nil {
		t.Fatalf("no node %s", name)
	}
	return Diagnose(s, []*snapshot.Node{node}, Options{})[0]
}

func text(v any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	_ = encoder.Encode(v) // Reports always encode.
	return strings.ReplaceAll(out.String(), `\"`, `"`)
}

func TestCases(t *testing.T) {
	for _, q := range questions(t) {
		t.Run(q.Name, func(t *testing.T) {
			s := q.Snapshot(t)
			r := ask(t, s, q.Subject())
			if !slices.Contains(q.Causes, r.Cause.ID) {
				t.Fatalf("cause is %s, want %v:\n%s", r.Cause.ID, q.Causes, text(r))
			}
			said := text(r.Cause) + text(r.Fixes)
			for _, mention := range q.Mentions {
				if !strings.Contains(said, mention) {
					t.Errorf("neither the cause nor a fix names %s:\n%s", mention, said)
				}
			}
			if len(r.Fixes) == 0 {
				t.Error("no fix")
			}
			// The answer must not depend on the autoscaler's log, which managed clusters hide, nor on the other nodes being asked about.
			all := Diagnose(s, s.Nodes.All(), Options{})
			if got := all[slices.Index(s.Nodes.All(), s.Node(q.Subject()))].Cause.ID; got != r.Cause.ID {
				t.Errorf("among all nodes the cause is %s", got)
			}
			if q.Log != "" {
				q.Log = ""
				if got := ask(t, q.Snapshot(t), q.Subject()).Cause.ID; got != r.Cause.ID {
					t.Errorf("without the log the cause is %s", got)
				}
			}
		})
	}
}
