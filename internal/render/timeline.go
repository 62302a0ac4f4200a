package render

import (
	"io"
	"slices"

	"example.com/why-pending/explain"
	"example.com/why-pending/rules"
)

// A Timeline prints the answers of a watch, one after another.
type Timeline struct {
	To    io.Writer
	Style Style
	last  *explain.Answer
}

// Add prints the next answer: a line of JSON, or a document of YAML or Markdown. As text, the first answer is printed
// in full, and the later ones as what has changed, each after its time in UTC.
func (t *Timeline) Add(a *explain.Answer) error {
	last := t.last
	t.last = a
	switch t.Style.Format {
	case JSON:
		return writeJSON(t.To, a, "")
	case YAML, Markdown:
		if last != nil {
			separator := map[Format]string{YAML: "---\n", Markdown: "\n---\n\n"}[t.Style.Format]
			if _, err := io.WriteString(t.To, separator); err != nil {
				return err
			}
		}
		return Write(t.To, a, t.Style)
	}
	if last == nil {
		return writeLines(t.To, append(text(a, t.Style), ""))
	}
	changed := a.Changes(last)
	p, _ := fit(t.Style, screenLines, listCuts, func(p *page) { p.news(a, changed, last) })
	return writeLines(t.To, p.lines)
}

// news draws the reports that have changed. A fix is shown only with a cause that is new.
func (p *page) news(a *explain.Answer, changed []rules.Report, last *explain.Answer) {
	clock := a.Time.UTC().Format("15:04:05") + "  "
	for _, r := range first(p, changed, p.reports, "change", "changes") {
		if slices.ContainsFunc(last.Reports, func(old rules.Report) bool { return old.Subject == r.Subject && old.Cause.ID == r.Cause.ID }) {
			r.Fixes = nil
		}
		p.brief(clock, &r, a)
	}
	if len(changed) == 0 {
		p.hang(0, clock, len(clock), len(clock), remaining(a), p.paragraphLines)
	}
}

// remaining sums up an answer that has only lost reports.
func remaining(a *explain.Answer) string {
	if len(a.Reports) == 0 {
		return a.Summary
	}
	return count(len(a.Reports), "report is", "reports are") + " left."
}
