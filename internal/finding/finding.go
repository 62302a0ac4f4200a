// Package finding is a blocker as the models and rules pass it around: what a report shows, its rank, and its fixes.
package finding

import (
	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/rules"
)

// A Finding is a blocker or a warning, with the changes that would remove it.
type Finding struct {
	rules.Finding
	Class Class
	// Brief is the finding in a few words, for a row of the decision chain: "at its maximum".
	Brief string
	// Changes are alternatives, best first. Every blocker has at least one.
	Changes []change.Change
}

// A Class ranks the blockers of one pool, or of one node. The lowest is the cause.
type Class int

// The classes.
const (
	// Intrinsic would stop the pod on a new, empty node too. For a node, it is a specific blocker that stays.
	Intrinsic Class = iota
	// Supply keeps a pool from growing: a maximum, a limit, a quota, the cloud. For a node, it is a general blocker that stays.
	Supply
	// Room is the state of the present nodes, which a new node would cure.
	Room
	// Wait passes by itself.
	Wait
	// Warning blocks nothing.
	Warning
)

// Cite returns a fact about an object as evidence. The fact reads on from the object's name.
func Cite(obj snapshot.Object, fact string) rules.Evidence {
	return rules.Evidence{Source: snapshot.RefOf(obj).String(), Fact: fact}
}
