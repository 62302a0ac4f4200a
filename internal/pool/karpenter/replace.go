package karpenter

import (
	"example.com/why-pending/internal/machine"
	"example.com/why-pending/internal/pool"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/rules"
)

// A Replacement answers: could one new node hold all these pods?
type Replacement struct {
	// Pool is the first, in Karpenter's order, that has such a node. It is nil if none has.
	Pool *Pool
	// Options are the machine types that would serve, cheapest first (smallest first where prices are unknown).
	Options []Option
	// New is a node of the first option.
	New *pool.NewNode
	// MinTypes is how many options the pool's minValues need, counted from the first. It is 0 without minValues.
	MinTypes int
	// Homeless is a pod for which no pool has a new node even if it comes alone, and Why says why in a clause.
	// With neither Pool nor Homeless, the pods need more than one new node.
	Homeless *snapshot.Pod
	Why      string
	// Unknown lists what could change the answer and could not be read.
	Unknown []rules.Missing
}

// An Option is a machine type, with the offerings of it that the pool and the pods allow.
type Option struct {
	Type *machine.Type
	// CapacityTypes are sorted: on-demand, reserved, spot.
	CapacityTypes []string
	// Cheapest and Dearest are hourly prices, or 0 if unknown. Dearest is what consolidation compares: the highest price
	// of the capacity type that would be launched (reserved, else spot, else on-demand).
	Cheapest, Dearest float64
}

// Replace says whether one new node could hold the pods. s is a fork from which the node to be replaced
// and its pods were removed; a pool's limits are then free of that node.
func (c *Controller) Replace(s *snapshot.Snapshot, pods []*snapshot.Pod) Replacement {
	return Replacement{}
}

// TypeOf returns the node's machine type, or nil if it is unknown.
func (c *Controller) TypeOf(node *snapshot.Node) *machine.Type {
	t, _ := c.catalog.Lookup(node.MachineType())
	return t
}

// Price returns the hourly price of the node's offering.
func (c *Controller) Price(node *snapshot.Node) (price float64, known bool) {
	if t := c.TypeOf(node); t != nil {
		return t.PriceOf(node.Zone(), node.Labels[LabelCapacityType])
	}
	return 0, false
}

// A Choice is why a claim got its machine type.
type Choice struct {
	// Summary is one or two sentences: the pool that won and why, and why this type.
	Summary string
	// Evidence says what was requested and which options there were.
	Evidence []rules.Evidence
}

// Choice explains the machine type of a launched claim.
func (c *Controller) Choice(claim *snapshot.NodeClaim) Choice { return Choice{} }
