package signal

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/why-pending/internal/lazy"
	"example.com/why-pending/rules"
)

// ids is shorthand for the tables of this package.
type ids = []rules.ID

// union appends the ids that list does not hold yet.
func union(list []rules.ID, more ...rules.ID) []rules.ID {
	for _, id := range more {
		if !slices.Contains(list, id) {
			list = append(list, id)
		}
	}
	return list
}

// capture returns the first group of re that matched something in text.
func capture(re lazy.Regexp, text string) string {
	m := re().FindStringSubmatch(text)
	for i := 1; i < len(m); i++ {
		if m[i] != "" {
			return m[i]
		}
	}
	return ""
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(p string) bool { return strings.Contains(text, p) })
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(text, p) })
}

// number returns s as an integer, or otherwise if it is not one.
func number(s string, otherwise int) int {
	n, err := strconv.Atoi(s)
	if err != nil {
		return otherwise
	}
	return n
}

// list splits at commas and spaces, and returns nil for an empty list.
func list(s string) []string {
	items := strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune(", \t\n[]\"", r) })
	if len(items) == 0 {
		return nil
	}
	return items
}

// oneLine folds every run of white space into one space.
func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

// shorten cuts s to at most limit bytes, between characters, and marks the cut.
func shorten(s string, limit int) string {
	const mark = "..."
	if len(s) <= limit {
		return s
	}
	end := limit - len(mark)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + mark
}

// goTime matches a time as Go's %v prints it, without the monotonic reading.
const goTime = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)? [+-]\d{4}`

var goTimeRE = lazy.MustCompile(goTime)

// parseTime reads RFC 3339 or Go's own layout into UTC, and returns zero for anything else.
func parseTime(s string) time.Time {
	t, err := time.Parse(time.RFC3339Nano, s)
	if err != nil {
		t, err = time.Parse("2006-01-02 15:04:05 -0700", goTimeRE().FindString(s))
	}
	if err != nil {
		return time.Time{}
	}
	return storable(t)
}

// storable returns t in UTC, or zero if JSON could not hold it.
func storable(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 1970 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}
