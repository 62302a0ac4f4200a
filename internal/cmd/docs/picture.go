package main

import (
	"context"
	"fmt"
	"html"
	"regexp"
	"strings"

	"example.com/why-pending/explain"
	"example.com/why-pending/internal/render"
)

// colouredDemo returns what a terminal gets from `kubectl why-pending --demo`.
func colouredDemo(ctx context.Context) (string, error) {
	demo := explain.Demos(explain.Pods)[0]
	cluster, err := demo.Open(ctx, explain.Options{})
	if err != nil {
		return "", err
	}
	answer, err := cluster.Ask(ctx, demo.Question)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = render.Write(&out, answer, render.Style{Format: render.Text, Color: true})
	return out.String(), err
}

// The picture's measures, in pixels but for columns.
const (
	columns    = 100
	cellWidth  = 8
	lineHeight = 17
	margin     = 16
)

var escapeRE = regexp.MustCompile("\x1b\\[([0-9;]*)m")

// classes maps the codes that render uses to CSS classes. Any other code resets.
var classes = map[string]string{"1": "bold", "2": "faint", "31": "red", "32": "green", "33": "yellow", "36": "cyan"}

const pictureHead = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>The output of kubectl why-pending --demo</title>
<style>
text{font:13px ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace;fill:#dde1e6;white-space:pre}
.bold{font-weight:bold}.faint{fill:#98a1ad}.red{fill:#ff8078}.green{fill:#6fd88b}.yellow{fill:#e8c35c}.cyan{fill:#6ccfe0}
</style>
<rect width="100%%" height="100%%" rx="6" fill="#15191f"/>
`

// picture draws coloured text as a terminal would, folding lines that are too long.
func picture(text string) string {
	var rows []string
	for line := range strings.Lines(text) {
		rows = append(rows, fold(strings.TrimSuffix(line, "\n"))...)
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, pictureHead, columns*cellWidth+2*margin, len(rows)*lineHeight+2*margin)
	for i, row := range rows {
		if row != "" {
			fmt.Fprintf(&svg, `<text x="%d" y="%d" xml:space="preserve">%s</text>`+"\n", margin, margin+i*lineHeight+13, row)
		}
	}
	return svg.String() + "</svg>\n"
}

// fold returns a line as rows of tspan elements.
func fold(line string) []string {
	rows, used := []string{""}, 0
	codes := escapeRE.FindAllStringSubmatch(line, -1)
	for i, part := range escapeRE.Split(line, -1) {
		var style []string
		if i > 0 {
			for code := range strings.SplitSeq(codes[i-1][1], ";") {
				style = append(style, classes[code])
			}
		}
		for rest := []rune(part); len(rest) > 0; {
			if used == columns {
				rows, used = append(rows, ""), 0
			}
			n := min(len(rest), columns-used)
			span := html.EscapeString(string(rest[:n]))
			if class := strings.TrimSpace(strings.Join(style, " ")); class != "" {
				span = `<tspan class="` + class + `">` + span + `</tspan>`
			}
			rows[len(rows)-1] += span
			rest, used = rest[n:], used+n
		}
	}
	return rows
}
