package render

import (
	"slices"
	"strings"
	"time"

	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// dueIsExplained reports whether a node's report gives its due time in a sentence. Alone, an expiry weeks away would read as the blocker's end.
func dueIsExplained(r *rules.Report, now time.Time) bool {
	texts := slices.Concat(r.Cause.Notes, mapped(r.Findings, findingText), mapped(r.Chain, func(s rules.Step) string { return s.Summary }))
	return aboutNode(r) && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, words.Time(r.Due, now)) })
}

// withThisNode shortens the sources of a node's evidence. Its own name is in the headline, and other nodes' names can fill half a line.
func withThisNode(f rules.Finding, subject rules.Subject) rules.Finding {
	if subject.Kind != "Node" {
		return f
	}
	f.Evidence = mapped(f.Evidence, func(e rules.Evidence) rules.Evidence {
		switch name, isNode := strings.CutPrefix(e.Source, "Node/"); {
		case isNode && name == subject.Name:
			e.Source = "this node"
		case isNode && len(e.Source) > sourceColumns:
			e.Source = name
		}
		return e
	})
	return f
}
