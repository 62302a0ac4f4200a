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
	s, built := c.s, c.s.Built()
	var t tally
	shift := func(p *snapshot.Pod, node *snapshot.Node, by int) {
		if domain, ok := k.domain(node); ok && k.selects(p) {
			if t.delta == nil {
				t.delta = map[string]int{}
			}
			t.delta[domain] += by
		}
	}
	if c.own != nil {
		shift(c.own, s.Node(c.own.NodeName), -1)
	}
	if s.Namespaces.Edited() {
		// Which pods a term selects may have changed.
		t.census = k.census(s)
		return t
	}
	t.census = snapshot.Memo(s, k.id, k.census)
	// First move the built pods of each edited node to where that node is now, then apply the changes to pods.
	for before, now := range s.Nodes.Edits() {
		if node := cmp.Or(before, now); node != nil {
			for _, p := range built.PodsOn(node.Name) {
				if k.selects(p) {
					shift(p, before, -1)
					shift(p, now, 1)
				}
			}
		}
	}
	for p := range s.PodsGone() {
		if holdsNode(p) && k.selects(p) {
			shift(p, s.Node(p.NodeName), -1)
		}
	}
	for _, p := range s.PodsPut() {
		if holdsNode(p) && k.selects(p) {
			shift(p, s.Node(p.NodeName), 1)
		}
	}
	return t
}
