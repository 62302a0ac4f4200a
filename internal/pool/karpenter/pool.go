package karpenter

import (
	"cmp"
	"strings"

	"example.com/why-pending/internal/finding"
	"example.com/why-pending/internal/machine"
	"example.com/why-pending/internal/pool"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
)

// A Pool is a NodePool with what belongs to it.
type Pool struct {
	NodePool *snapshot.NodePool
	// Class is nil if it does not exist or was not read.
	Class *snapshot.NodeClass
	// Claims are sorted by name, and include those being deleted.
	Claims []*snapshot.NodeClaim

	c      *Controller
	info   pool.Info
	flavor machine.Flavor
}

func (c *Controller) newPool(np *snapshot.NodePool, nodes []*snapshot.Node, claims []*snapshot.NodeClaim) *Pool {
	ref := np.Spec.Template.Spec.NodeClassRef
	return &Pool{NodePool: np, Claims: claims, c: c, flavor: machine.FlavorOf(cmp.Or(ref.Group, ref.APIVersion)), info: pool.Info{
		ID: "NodePool/" + np.Name, Name: np.Name, Autoscaler: pool.Karpenter, Source: "NodePool/" + np.Name,
		Size: words.Count(len(nodes), "node"), Nodes: nodes, Weight: np.Spec.Weight,
	}}
}

// Info implements pool.Pool.
func (p *Pool) Info() *pool.Info { return &p.info }

// Static reports whether the pool keeps a fixed number of nodes: it neither grows for pods nor consolidates.
func (p *Pool) Static() bool { return p.NodePool.Spec.Replicas != nil }

// Admit implements pool.Pool.
func (p *Pool) Admit(*snapshot.Snapshot, pool.Request) pool.Admission { return pool.Admission{} }

func isBeta(np *snapshot.NodePool) bool { return strings.HasSuffix(np.APIVersion, "/v1beta1") }

// Lint returns the mistakes in a NodePool's manifest.
func Lint(*snapshot.Snapshot, *snapshot.NodePool) []finding.Finding { return nil }
