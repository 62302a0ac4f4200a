package fit

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"example.com/why-pending/internal/snapshot"
)

// A counter counts some of the bound pods by topology domain.
type counter struct {
	id counterID
	// candidates select at least the pods that selects accepts.
	candidates []snapshot.PodQuery
	selects    func(*snapshot.Pod) bool
	// nodes are those whose pods count. Nil stands for all that have the topology key.
	nodes *nodeSet
}

// Counters with equal ids count alike.
type counterID struct {
	filter                      Filter
	namespace, pods, nodes, key string
}

// A census is a counter's result, for the domains where it is not zero.
type census struct {
	counts map[string]int
	total  int
	// rising lists the domains by count.
	rising func() []string
	// members has the pods of each domain, by namespace and name.
	members func() map[string][]*snapshot.Pod
}

// A tally is the census of the built snapshot, which checks share, and how a fork differs from it.
type tally struct {
	*census
	delta map[string]int
}

func (t tally) in(domain string) int { return t.counts[domain] + t.delta[domain] }

func (t tally) sum() int {
	sum := t.total
	for _, d := range t.delta {
		sum += d
	}
	return sum
}

// lowest returns how many domains hold a pod, and the smallest count among them. If skipping, it leaves out the domain skip.
func (t tally) lowest(skip string, skipping bool) (occupied, least int) {
	occupied = len(t.counts)
	see := func(count int) {
		if least == 0 || count < least {
			least = count
		}
	}
	for domain := range t.delta {
		if t.counts[domain] > 0 {
			occupied--
		}
		if count := t.in(domain); count > 0 {
			occupied++
			if !skipping || domain != skip {
				see(count)
			}
		}
	}
	for _, domain := range t.rising() {
		if _, changed := t.delta[domain]; !changed && (!skipping || domain != skip) {
			see(t.counts[domain])
			break
		}
	}
	if skipping && t.in(skip) > 0 {
		occupied--
	}
	return occupied, least
}

func (k *counter) domain(node *snapshot.Node) (string, bool) {
	if node == nil {
		return "", false
	}
	value, ok := node.Labels[k.id.key]
	return value, ok && (k.nodes == nil || k.nodes.has(node))
}

// each visits the pods that count in s.
func (k *counter) each(s *snapshot.Snapshot, visit func(p *snapshot.Pod, domain string)) {
	for _, q := range k.candidates {
		for p := range s.PodsMatching(q) {
			if p.NodeName != "" && k.selects(p) {
				if domain, ok := k.domain(s.Node(p.NodeName)); ok {
					visit(p, domain)
				}
			}
		}
	}
}

func (k *counter) census(s *snapshot.Snapshot) *census {
	c := &census{counts: map[string]int{}}
	var pods []*snapshot.Pod
	k.each(s, func(p *snapshot.Pod, domain string) {
		c.counts[domain]++
		pods = append(pods, p)
	})
	c.total = len(pods)
	key := k.id.key // The census outlives the counter, which holds on to a fork.
	c.rising = sync.OnceValue(func() []string {
		return slices.SortedFunc(maps.Keys(c.counts), func(a, b string) int { return cmp.Compare(c.counts[a], c.counts[b]) })
	})
	c.members = sync.OnceValue(func() map[string][]*snapshot.Pod {
		members := map[string][]*snapshot.Pod{}
		for _, p := range pods {
			domain := s.Node(p.NodeName).Labels[key]
			members[domain] = append(members[domain], p)
		}
		return members
	})
	return c
}

// count leaves out the pod itself. After the first time it costs as much as the fork's changes, however many pods match.
func (c *Check) count(k *counter) tally {
	s := c.s
	var t tally
	shift := func(node *snapshot.Node, by int) {
		if domain, ok := k.domain(node); ok {
			if t.delta == nil {
				t.delta = map[string]int{}
			}
			t.delta[domain] += by
		}
	}
	if c.own != nil && k.selects(c.own) {
		shift(s.Node(c.own.NodeName), -1)
	}
	if s.Namespaces.Edited() {
		// Which pods a term selects may have changed.
		t.census = k.census(s)
		return t
	}
	t.census = snapshot.Memo(s, k.id, k.census)
	for _, m := range c.moves() {
		if k.selects(m.pod) {
			shift(m.from, -1)
			shift(m.to, 1)
		}
	}
	return t
}

// A move is a pod that a fork has put on a node or taken off one, or whose node it has changed. Either node may be nil.
type move struct {
	pod      *snapshot.Pod
	from, to *snapshot.Node
}

// moves returns how the fork's bound pods differ from the built ones. It is for Prepare alone, which finds them once for all counters.
func (c *Check) moves() []move {
	s, built := c.s, c.s.Built()
	if c.moved != nil || !s.PodsEdited() && !s.Nodes.Edited() {
		return c.moved
	}
	c.moved = make([]move, 0, 64)
	add := func(m move) {
		if holdsNode(m.pod) && m.from != m.to {
			c.moved = append(c.moved, m)
		}
	}
	// First move the built pods of each edited node to where that node is now, then apply the changes to pods.
	for before, now := range s.Nodes.Edits() {
		if node := cmp.Or(before, now); node != nil {
			for _, p := range built.PodsOn(node.Name) {
				add(move{p, before, now})
			}
		}
	}
	for p := range s.PodsGone() {
		add(move{pod: p, from: s.Node(p.NodeName)})
	}
	for _, p := range s.PodsPut() {
		add(move{pod: p, to: s.Node(p.NodeName)})
	}
	return c.moved
}
