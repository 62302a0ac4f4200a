// Package rules is the catalogue of causes, and the plain data that a report is made of.
package rules

import "slices"

// A Cause documents one ID.
type Cause struct {
	ID ID
	// Verdict is that of a report with this cause. It is empty for a warning.
	Verdict Verdict
	// Title is a few words for a headline.
	Title string
	// Meaning, Detection and Remedy say what it is, how it is told from its neighbours, and what usually fixes it.
	Meaning, Detection, Remedy string
}

// PendingCauses returns the causes of why-pending. Among blockers of one class, the earlier wins.
func PendingCauses() []Cause { return slices.Clone(pendingCauses) }

// ScaleDownCauses returns the causes and warnings of why-not-scaled-down.
func ScaleDownCauses() []Cause { return slices.Clone(scaleDownCauses) }

// Lookup returns the entry for id. For an ID that both plugins use, it is why-pending's.
func Lookup(id ID) (Cause, bool) {
	for _, causes := range [][]Cause{pendingCauses, scaleDownCauses} {
		if i := slices.IndexFunc(causes, func(c Cause) bool { return c.ID == id }); i >= 0 {
			return causes[i], true
		}
	}
	return Cause{}, false
}

// Verdict returns the verdict of a report whose cause is id.
func (id ID) Verdict() Verdict {
	if c, ok := Lookup(id); ok && c.Verdict != "" {
		return c.Verdict
	}
	return Unsure
}
