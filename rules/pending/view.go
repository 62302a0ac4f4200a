package pending

import (
	"fmt"
	"slices"
	"strings"

	"example.com/why-pending/internal/admit"
	"example.com/why-pending/internal/fit"
	"example.com/why-pending/internal/pool"
	"example.com/why-pending/internal/snapshot"
)

// A view is what the scheduler makes of one pool's present nodes.
type view struct {
	pool pool.Pool
	// sites are the nodes that the scheduler would try. If sampled is set, they are only those that stand for the rest:
	// enough to rank the pool and to count its reasons, but not to name its nodes or add up their room.
	sites   []*site
	sampled bool
	// system is set for a fixed pool that carries the cluster's own pods, beside pools that grow.
	system bool
}

func (v *view) name() string { return v.pool.Info().Name }
func (v *view) grows() bool  { return v.pool.Info().Autoscaler != "" }

// survey tests the pod against every node, or against samples of them. It returns a node that the pod is known to fit, or nil.
func (q *inquiry) survey() (fits *snapshot.Node) {
	grows := slices.ContainsFunc(q.fleet.Pools, func(p pool.Pool) bool { return p.Info().Autoscaler != "" })
	q.views = nil
	for _, p := range q.fleet.Pools {
		v := &view{pool: p}
		v.system = grows && !v.grows() && q.carriesSystem(p.Info())
		if !q.sample(v) {
			q.visit(v)
		}
		for _, at := range v.sites {
			if len(at.failures) == 0 && q.s.KnowsPodsOn(at.node) && (fits == nil || at.node.Name == q.pod.Nominated()) {
				fits = at.node
			}
		}
		q.views = append(q.views, v)
	}
	return fits
}

// sample fills a view with samples, and reports whether it did. Laying out a pool pays only over many pods.
func (q *inquiry) sample(v *view) bool {
	info := v.pool.Info()
	if !q.many || q.opts.Nodes || q.s.Forked() || len(info.Nodes) == 0 || admit.PinnedTo(q.pod) != "" {
		return false
	}
	type key struct{ pool string }
	samples, ok := q.check.Sample(snapshot.Memo(q.s, key{info.ID}, func(built *snapshot.Snapshot) *fit.Herd {
		return fit.NewHerd(built, info.Nodes, func(n *snapshot.Node) string { return fmt.Sprint(n.Zone(), q.overhead(&site{node: n})) })
	}))
	if v.sampled = ok; ok {
		q.fill(v, samples)
	}
	return ok
}

// visit fills a view with all its nodes, unless it has them.
func (q *inquiry) visit(v *view) {
	if v.sites != nil && !v.sampled {
		return
	}
	pinned, nodes := admit.PinnedTo(q.pod), q.nodesOf(v.pool)
	each := make([]fit.Sample, 0, len(nodes))
	for _, n := range nodes {
		if pinned == "" || n.Name == pinned {
			each = append(each, fit.Sample{Node: n, For: 1})
		}
	}
	v.sampled = false
	q.fill(v, each)
}

func (q *inquiry) fill(v *view, samples []fit.Sample) {
	sites := make([]site, len(samples))
	v.sites = make([]*site, len(samples))
	for i, s := range samples {
		at := &sites[i]
		at.node, at.more, at.failures = s.Node, s.For-1, q.check.Node(s.Node)
		at.distance, v.sites[i] = q.measure(at, v), at
	}
}

// visitRoutes gives the routes through present nodes all of those, as it takes to put a blocker into words.
func (q *inquiry) visitRoutes() {
	for _, r := range q.routes {
		if r.sampled {
			q.visit(r.view)
			r.sites, r.sampled = r.closest().sites, false
		}
	}
}

// nodesOf returns a pool's nodes as the snapshot has them now, with those that a simulation has added.
func (q *inquiry) nodesOf(p pool.Pool) []*snapshot.Node {
	nodes := p.Info().Nodes
	for _, n := range q.s.Simulated() {
		if q.fleet.NameOf(n) == p.Info().Name && (n.Pool == p.Info().ID || q.fleet.PoolOf(n) == nil) {
			nodes = append(slices.Clip(nodes), n)
		}
	}
	return nodes
}

func (q *inquiry) carriesSystem(info *pool.Info) bool {
	if len(info.Nodes) == 0 {
		return false
	}
	name := strings.ToLower(info.Name)
	return info.Nodes[0].Labels["kubernetes.azure.com/mode"] == "system" ||
		slices.ContainsFunc([]string{"system", "karpenter", "bootstrap", "addons"}, func(word string) bool { return strings.Contains(name, word) })
}

// closest returns the route through the present nodes that are closest to working, or nil if there is no node.
func (v *view) closest() *route {
	if len(v.sites) == 0 {
		return nil
	}
	r := &route{view: v, distance: slices.MinFunc(v.sites, func(a, b *site) int { return a.distance.compare(b.distance) }).distance, sampled: v.sampled}
	for _, at := range v.sites {
		if at.distance.compare(r.distance) == 0 {
			r.sites = append(r.sites, at)
		}
	}
	return r
}

// countNodes returns how many nodes the sites stand for.
func countNodes(sites []*site) int {
	n := len(sites)
	for _, at := range sites {
		n += at.more
	}
	return n
}
