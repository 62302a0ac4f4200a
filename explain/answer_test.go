package explain

import (
	"slices"
	"testing"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/rules"
)

func TestVerdictAndOrder(t *testing.T) {
	every, named := Question{About: Nodes}, Question{About: Nodes, Names: []string{"a"}}
	for _, tt := range []struct {
		name     string
		question Question
		causes   []rules.ID // of a, b, c and d
		order    string
		want     rules.Verdict
	}{
		{"nothing is ok", every, nil, "", rules.OK},
		{"blocked wins", every, []rules.ID{rules.Removable, rules.Cooldown, rules.Unknown, rules.PDBBlocks}, "dcba", rules.Blocked},
		{"unknown wins over waiting", every, []rules.ID{rules.Cooldown, rules.Unknown, rules.Cooldown}, "bac", rules.Unsure},
		{"a busy node counts if named", named, []rules.ID{rules.UtilizationHigh}, "a", rules.Blocked},
		{"and not otherwise", every, []rules.ID{rules.UtilizationHigh, rules.MinCountReached, rules.Cooldown}, "abc", rules.Waiting},
	} {
		a := &Answer{Question: tt.question, evidence: &snapshot.Snapshot{}}
		for i, id := range slices.Backward(tt.causes) {
			a.Reports = append(a.Reports, rules.Report{Subject: rules.Subject{Name: "abcd"[i : i+1]}, Verdict: id.Verdict(), Cause: rules.Finding{ID: id}})
		}
		a.finish()
		order := ""
		for _, r := range a.Reports {
			order += r.Subject.Name
		}
		if a.Verdict != tt.want || order != tt.order {
			t.Errorf("%s: %s in order %q, want %s in %q", tt.name, a.Verdict, order, tt.want, tt.order)
		}
	}
}

func TestChanges(t *testing.T) {
	saying := func(summary string) *Answer {
		return &Answer{Reports: []rules.Report{{Cause: rules.Finding{Summary: summary}}}}
	}
	for _, tt := range []struct {
		before, after string
		want          int
	}{
		{"NodeClaim default-x7 was launched 59s ago.", "NodeClaim default-x7 was launched 1m5s ago.", 0},
		{"1 node had room (9.2Gi) until 12:04 UTC.", "2 nodes had room (980Mi) until 12:05 UTC.", 0},
		{"NodeClaim default-x7 was launched.", "NodeClaim default-x8 was launched.", 1},
		{"NodeClaim default-x7 was launched.", "NodeClaim default-x7 has registered.", 1},
	} {
		if got := saying(tt.after).Changes(saying(tt.before)); len(got) != tt.want {
			t.Errorf("%q to %q: %d changes, want %d", tt.before, tt.after, len(got), tt.want)
		}
	}
}
