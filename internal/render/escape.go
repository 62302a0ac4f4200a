package render

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// unsafe reports whether a terminal or an editor would act on r rather than show it:
// controls, bidirectional and other invisible formatting, and line separators.
func unsafe(r rune) bool {
	return unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Escape returns text as one line that a terminal only shows. What it would act on is spelt as in a Go string: \n, \x1b, \u202e.
func Escape(text string) string { return escapeIf(text, unsafe) }

func escapeIf(text string, escaped func(rune) bool) string {
	text = strings.ToValidUTF8(text, "?")
	if !strings.ContainsFunc(text, escaped) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if !escaped(r) {
			b.WriteRune(r)
			continue
		}
		b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
	}
	return b.String()
}

var plainPunctuation = strings.NewReplacer(
	"‘", "'", "’", "'", "“", `"`, "”", `"`, "–", "-", "—", "-", "…", "...", "→", "->", "×", "x", "≥", ">=", "≤", "<=", "\u00a0", " ",
)

// toASCII spells text without the characters that a locale other than UTF-8 would garble.
func toASCII(text string) string {
	return escapeIf(plainPunctuation.Replace(text), func(r rune) bool { return r >= utf8.RuneSelf })
}

// columnsOf returns the columns that text takes on a terminal. It never counts too few.
func columnsOf(text string) int {
	n := 0
	for _, r := range text {
		n += runeColumns(r)
	}
	return n
}

func runeColumns(r rune) int {
	if r >= utf8.RuneSelf {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			return 2
		}
	}
	return 1
}

// splitAt splits text after as many characters as fit in the columns.
func splitAt(text string, columns int) (head, rest string) {
	for i, r := range text {
		if columns -= runeColumns(r); columns < 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

const ellipsis = "..."

// clip cuts the end off text that does not fit in the columns.
func clip(text string, columns int) string {
	if columnsOf(text) <= columns {
		return text
	}
	head, _ := splitAt(text, columns-len(ellipsis))
	return head + ellipsis
}

// clipMiddle cuts the middle out of a name that does not fit, since generated names differ at their ends.
func clipMiddle(name string, columns int) string {
	total := columnsOf(name)
	if total <= columns {
		return name
	}
	keep := max(columns-len(ellipsis), 2)
	head, _ := splitAt(name, keep/2)
	_, tail := splitAt(name, total-keep/2+1)
	return head + ellipsis + tail
}

// wrap breaks text at spaces into lines of at most first columns, then rest columns. A longer word is broken.
func wrap(text string, first, rest int) []string {
	var lines []string
	for room := first; ; room = rest {
		head, tail := splitAt(text, room)
		if tail == "" {
			return append(lines, head)
		}
		if space := strings.LastIndexByte(head, ' '); tail[0] != ' ' && space > 0 {
			head, tail = text[:space], text[space:]
		}
		lines = append(lines, strings.TrimRight(head, " "))
		if text = strings.TrimLeft(tail, " "); text == "" {
			return lines
		}
	}
}
