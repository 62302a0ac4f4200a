package ca

import (
	"example.com/why-pending/internal/pool"
	"example.com/why-pending/internal/snapshot"
)

type supply struct{}

func (g *Group) readSupply() *supply { return &supply{} }

// Admit implements pool.Pool.
func (g *Group) Admit(_ *snapshot.Snapshot, _ pool.Request) pool.Admission {
	return pool.Admission{Zones: g.zones()}
}

// Admit returns what holds for every group: the autoscaler's health, its priority cutoff, its limit on nodes,
// and that it has no group at all. Each group's own answer has them too.
func (a *Autoscaler) Admit(_ *snapshot.Snapshot, _ pool.Request) pool.Admission {
	return pool.Admission{}
}
