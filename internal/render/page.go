package render

import (
	"slices"
	"strings"

	"github.com/fatih/color"

	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// The screen that the text view fits.
const (
	screenLines   = 50
	screenColumns = 100
)

// A page collects lines of text. Its methods take raw text, and escape and wrap it.
type page struct {
	// listed is set for a list of reports, where ids on only the shorter headlines would distract.
	listed bool
	Style
	detail
	lines []string
	// left counts what the detail had no room for, in the order met.
	left []omission
}

type omission struct {
	one, many string
	count     int
}

// A tone is how text is coloured. The zero value leaves it alone.
type tone []color.Attribute

var (
	strong = tone{color.Bold}
	faint  = tone{color.Faint}
	good   = tone{color.FgGreen}
	bad    = tone{color.FgRed}
	wary   = tone{color.FgYellow}
	typed  = tone{color.FgCyan}
)

func toneOf(v rules.Verdict) tone {
	switch v {
	case rules.Blocked:
		return bad
	case rules.OK:
		return good
	}
	return wary
}

func (p *page) paint(t tone, text string) string {
	if !p.Color || t == nil || text == "" {
		return text
	}
	c := color.New(t...)
	c.EnableColor()
	return c.Sprint(text)
}

// clean makes raw text safe to measure and print.
func (p *page) clean(text string) string {
	if text = Escape(text); p.ASCII {
		return toASCII(text)
	}
	return text
}

// add appends a line that is already clean.
func (p *page) add(indent int, line string) {
	p.lines = append(p.lines, strings.TrimRight(strings.Repeat(" ", indent)+line, " "))
}

// gap separates what follows from what came before.
func (p *page) gap() {
	if len(p.lines) > 0 && p.lines[len(p.lines)-1] != "" {
		p.add(0, "")
	}
}

func (p *page) heading(title string) {
	p.gap()
	p.add(0, p.paint(strong, title))
}

// say adds a paragraph.
func (p *page) say(indent int, text string) { p.labelled(indent, nil, "", text) }

// labelled adds a paragraph that begins with a word or a mark of our own, in a tone.
func (p *page) labelled(indent int, t tone, label, text string) {
	switch {
	case text == "":
	case label == "":
		p.hang(indent, "", 0, 0, text, p.paragraphLines)
	default:
		p.hang(indent, p.paint(t, label)+" ", columnsOf(label)+1, 2, text, p.paragraphLines)
	}
}

// hang adds lead, which is clean and takes leadColumns, then text, in at most limit lines of which the later hang by hanging columns.
func (p *page) hang(indent int, lead string, leadColumns, hanging int, text string, limit int) {
	first, rest := screenColumns-indent-leadColumns, screenColumns-indent-hanging
	lines := wrap(p.clean(text), first, rest)
	if len(lines) > limit {
		room := rest
		if limit == 1 {
			room = first
		}
		lines[limit-1] = clip(lines[limit-1]+" "+lines[limit]+ellipsis, room)
		lines = lines[:limit]
		p.omit(1, "long line", "long lines")
	}
	p.add(indent, lead+lines[0])
	for _, line := range lines[1:] {
		p.add(indent+hanging, line)
	}
}

// command adds a shell line, alone and unbroken, so that it can be copied.
func (p *page) command(line string) {
	if line != "" {
		p.add(4, p.paint(typed, Escape(line)))
	}
}

// A row is a line of a table.
type row struct {
	tone  tone
	cells []string
}

func cells(texts ...string) row { return row{cells: texts} }

// lastColumn is the least room that a table leaves to its last column.
const lastColumn = 24

// table adds aligned rows, each with the same number of cells. The last column wraps; where the others
// leave it too little room, the widest is shortened.
func (p *page) table(indent int, rows []row) {
	if len(rows) == 0 {
		return
	}
	last := len(rows[0].cells) - 1
	widths := make([]int, last)
	needed := 0
	for _, r := range rows {
		for i := range widths {
			widths[i] = max(widths[i], columnsOf(p.clean(r.cells[i])))
		}
		needed = max(needed, min(columnsOf(p.clean(r.cells[last])), lastColumn))
	}
	for span(widths) > screenColumns-indent-max(needed, 2*len(ellipsis)) {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	for _, r := range rows {
		var lead strings.Builder
		for i, w := range widths {
			if w > 0 {
				lead.WriteString(pad(clipMiddle(p.clean(r.cells[i]), w), w+2))
			}
		}
		start := len(p.lines)
		p.hang(indent, lead.String(), span(widths), span(widths), r.cells[last], p.rowLines)
		p.tint(start, r.tone)
	}
}

// tint colours the lines from start on.
func (p *page) tint(start int, t tone) {
	for i := start; i < len(p.lines); i++ {
		p.lines[i] = p.paint(t, p.lines[i])
	}
}

// span returns the columns that a table's cells take, with the gaps after them. An empty column takes none.
func span(widths []int) int {
	total := 0
	for _, w := range widths {
		if w > 0 {
			total += w + 2
		}
	}
	return total
}

func pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(columns-columnsOf(text), 0))
}

// omit records that things were left out.
func (p *page) omit(count int, one, many string) {
	if count <= 0 {
		return
	}
	if i := slices.IndexFunc(p.left, func(o omission) bool { return o.one == one }); i >= 0 {
		p.left[i].count += count
		return
	}
	p.left = append(p.left, omission{one, many, count})
}

// first returns at most limit items, and records the rest as left out.
func first[T any](p *page, items []T, limit int, one, many string) []T {
	p.omit(len(items)-limit, one, many)
	return items[:min(len(items), limit)]
}

// footer says what was left out, and how to see it.
func (p *page) footer() {
	if len(p.left) == 0 {
		return
	}
	var things []string
	for _, o := range p.left {
		things = append(things, count(o.count, o.one, o.many))
	}
	p.gap()
	p.add(0, p.paint(faint, clip("-o wide shows the rest: "+words.List(things, 4)+".", screenColumns)))
}
