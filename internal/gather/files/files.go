// Package files reads a cluster from saved files and pasted text, and writes the file of --save.
package files

import (
	"context"
	"fmt"
	"time"

	"example.com/why-pending/internal/snapshot"
)

// Saved is what the inputs say of a cluster.
type Saved struct {
	// Builder holds the objects, and how much of each kind the inputs cover.
	Builder *snapshot.Builder
	// Context is the other evidence. Its Now is never zero.
	Context snapshot.Context
	// Question is what was asked when the input was written by Save, and otherwise nil.
	Question *Question
	// Warnings say what was skipped, for stderr.
	Warnings []string
}

// Snapshot builds the snapshot.
func (s *Saved) Snapshot() *snapshot.Snapshot { return s.Builder.Build(s.Context) }

// Read reads the inputs as one cluster. A zero now is the moment that the inputs were saved, else their newest timestamp.
func Read(ctx context.Context, inputs []Input, now time.Time) (*Saved, error) {
	b := &snapshot.Builder{}
	for _, in := range inputs {
		objects, err := Manifests(in, "default")
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			b.Add(o)
		}
		if err := ctx.Err(); err != nil {
			return nil, fmt.Errorf("%s: %w", in.Name, err)
		}
	}
	for _, a := range snapshot.APIs() {
		rare := a.Kind == snapshot.KindConfigMap || a.Kind == snapshot.KindServiceAccount || a.Kind == snapshot.KindLease || a.Kind == snapshot.KindPodMetrics
		b.Cover(a.Kind, snapshot.Coverage{All: b.Count(a.Kind) > 0 || b.Count(snapshot.KindNamespace) > 0 && !rare, Why: snapshot.NotInInput})
	}
	if now.IsZero() {
		now = b.Newest()
	}
	return &Saved{Builder: b, Context: snapshot.Context{Now: now}}, nil
}
