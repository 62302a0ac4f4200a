package scaledown

import (
	"sync"

	"example.com/why-pending/internal/drain"
	"example.com/why-pending/internal/fleet"
	"example.com/why-pending/internal/lazy"
	"example.com/why-pending/internal/snapshot"
)

// A cluster is what the inquiries about one snapshot share. It is safe for concurrent use.
type cluster struct {
	s       *snapshot.Snapshot
	fleet   *fleet.Fleet
	budgets *drain.Budgets
	wants   *snapshot.Wants
	// survey is set when many nodes are asked about. checking is set on the fork of a fix, where old messages no longer count.
	survey, checking bool

	cache sync.Map
}

func newCluster(s *snapshot.Snapshot, wants *snapshot.Wants) *cluster {
	return &cluster{s: s, fleet: fleet.Of(s), budgets: drain.NewBudgets(s), wants: wants}
}

// once computes a value once for a cluster. Unlike snapshot.Memo it sees what a fork has changed.
func once[T any](c *cluster, key any, compute func() T) T {
	return lazy.Load(&c.cache, key, compute)
}
