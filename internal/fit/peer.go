package fit

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/why-pending/internal/snapshot"
)

// peers is the state of required inter-pod affinity.
type peers struct {
	// attracts has, for each affinity term, the pods that match all the terms: one that matches only some is no peer.
	attracts []tally
	// waived is set if a domain needs no peer: the pod is the first of a group that attracts itself, or peers may be unread.
	waived  bool
	repels  []repulsion
	shunned []shunning
}

// A repulsion is one of the pod's own anti-affinity terms.
type repulsion struct {
	term  *snapshot.Term
	pods  tally
	first func() map[string]*snapshot.Pod
}

// A shunning has, for the domains of one topology key, the first pod whose anti-affinity keeps this pod out.
type shunning struct {
	key string
	by  map[string]carrier
}

type carrier struct {
	pod  *snapshot.Pod
	term *snapshot.Term
}

func termID(t *snapshot.Term) string {
	return fmt.Sprintf("%t %s %q %t %s;", t.LabelSelector != nil, t.Pods, t.Namespaces, t.NamespaceSelector != nil, t.InNamespaces)
}

// termQueries select the pods that a term, carried by a pod of namespace home, may match. No pod is in two of them.
func termQueries(t *snapshot.Term, home string) []snapshot.PodQuery {
	switch {
	case t.NamespaceSelector != nil:
		return []snapshot.PodQuery{{Selector: t.Pods}}
	case len(t.Namespaces) == 0:
		return []snapshot.PodQuery{{Namespace: home, Selector: t.Pods}}
	}
	var queries []snapshot.PodQuery
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(t.Namespaces))) {
		queries = append(queries, snapshot.PodQuery{Namespace: namespace, Selector: t.Pods})
	}
	return queries
}

// readsNamespaces reports whether a term selects namespaces by more than their name.
func readsNamespaces(t *snapshot.Term) bool {
	if t.NamespaceSelector == nil {
		return false
	}
	requirements, _ := t.InNamespaces.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() != corev1.LabelMetadataName })
}

// matches reports whether a term, carried by a pod of namespace home, surely selects p.
func (c *Check) matches(t *snapshot.Term, home string, p *snapshot.Pod) bool {
	return c.s.Reaches(t, home, p.Namespace) && t.Pods.Matches(labels.Set(p.Labels)) && c.sureOf(t, p.Namespace)
}

func (c *Check) sureOf(t *snapshot.Term, namespace string) bool {
	return !readsNamespaces(t) || slices.Contains(t.Namespaces, namespace) || c.s.Knows(snapshot.KindNamespace, "", namespace)
}

func (c *Check) isPeer(p *snapshot.Pod) bool {
	for i := range c.pod.Spec.Attracts {
		if !c.matches(&c.pod.Spec.Attracts[i], c.pod.Namespace, p) {
			return false
		}
	}
	return true
}

// knowsTerm reports whether all that one of the pod's terms looks at was read, and records what was not.
func (c *Check) knowsTerm(t *snapshot.Term, queries []snapshot.PodQuery) bool {
	pods := c.knowsPods(InterPodAffinity, queries...)
	nodes := t.TopologyKey == corev1.LabelHostname || c.knowsAll(InterPodAffinity, snapshot.KindNode)
	namespaces := !readsNamespaces(t) || c.knowsAll(InterPodAffinity, snapshot.KindNamespace)
	return pods && nodes && namespaces
}

func (c *Check) preparePeers() {
	c.prepareAttraction()
	home := c.pod.Namespace
	for i := range c.pod.Spec.Repels {
		term := &c.pod.Spec.Repels[i]
		k := &counter{
			id:         counterID{filter: InterPodAffinity, namespace: home, pods: c.shape.repels[i], key: term.TopologyKey},
			candidates: termQueries(term, home), selects: func(p *snapshot.Pod) bool { return c.matches(term, home, p) },
		}
		c.knowsTerm(term, k.candidates)
		c.peers.repels = append(c.peers.repels, repulsion{term, c.count(k), sync.OnceValue(func() map[string]*snapshot.Pod { return c.firstByDomain(k) })})
	}
	c.prepareShunning()
}

func (c *Check) prepareAttraction() {
	terms, home := c.pod.Spec.Attracts, c.pod.Namespace
	if len(terms) == 0 {
		return
	}
	known, found := true, 0
	for i := range terms {
		k := &counter{
			id:         counterID{filter: InterPodAffinity, namespace: home, pods: c.shape.attracts, key: terms[i].TopologyKey},
			candidates: termQueries(&terms[i], home), selects: c.isPeer,
		}
		known = c.knowsTerm(&terms[i], k.candidates) && known
		c.peers.attracts = append(c.peers.attracts, c.count(k))
		found += c.peers.attracts[i].sum()
	}
	first := found == 0 && c.isPeer(c.pod)
	if first {
		// A peer on a node that was not read would end the exception.
		c.knowsAll(InterPodAffinity, snapshot.KindNode)
	}
	c.peers.waived = first || !known
}

func earlier(a, b *snapshot.Pod) bool {
	return b == nil || cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name)) < 0
}

func (c *Check) firstByDomain(k *counter) map[string]*snapshot.Pod {
	first := map[string]*snapshot.Pod{}
	k.each(c.s, func(p *snapshot.Pod, domain string) {
		if p != c.own && earlier(p, first[domain]) {
			first[domain] = p
		}
	})
	return first
}

func (c *Check) prepareShunning() {
	c.knowsAll(InterPodAffinity, snapshot.KindPod)
	if !c.s.Knows(snapshot.KindNamespace, "", c.pod.Namespace) && anyRepelsByNamespaceLabel(c.s) {
		c.lack(InterPodAffinity, snapshot.KindNamespace)
	}
	for p, term := range c.s.Repelling(c.pod) {
		if p == c.own || !c.sureOf(term, c.pod.Namespace) {
			continue
		}
		node := c.s.Node(p.NodeName)
		if node == nil {
			c.knowsAll(InterPodAffinity, snapshot.KindNode)
			continue
		}
		if domain, ok := node.Labels[term.TopologyKey]; ok {
			by := c.peers.shunnedBy(term.TopologyKey)
			if old := by[domain]; earlier(p, old.pod) || p == old.pod && termIndex(p, term) < termIndex(p, old.term) {
				by[domain] = carrier{p, term}
			}
		}
	}
	slices.SortFunc(c.peers.shunned, func(a, b shunning) int { return cmp.Compare(a.key, b.key) })
}

func termIndex(p *snapshot.Pod, term *snapshot.Term) int {
	return slices.IndexFunc(p.Spec.Repels, func(t snapshot.Term) bool { return t.PodAffinityTerm == term.PodAffinityTerm })
}

func (p *peers) shunnedBy(key string) map[string]carrier {
	for _, sh := range p.shunned {
		if sh.key == key {
			return sh.by
		}
	}
	by := map[string]carrier{}
	p.shunned = append(p.shunned, shunning{key, by})
	return by
}

func anyRepelsByNamespaceLabel(s *snapshot.Snapshot) bool {
	type key struct{}
	return snapshot.Memo(s, key{}, func(built *snapshot.Snapshot) bool {
		for p := range built.Pods() {
			for i := range p.Spec.Repels {
				if holdsNode(p) && readsNamespaces(&p.Spec.Repels[i]) {
					return true
				}
			}
		}
		return false
	})
}

func (c *Check) checkPeers(t *trial) bool {
	return c.checkAttraction(t) && c.checkRepulsion(t) && c.checkShunning(t)
}

func (c *Check) checkAttraction(t *trial) bool {
	for i, peers := range c.peers.attracts {
		term := &c.pod.Spec.Attracts[i]
		domain, ok := t.domain(term.TopologyKey)
		met := ok && (c.peers.waived || peers.in(domain) > 0 || t.settled && slices.ContainsFunc(t.guests, c.isPeer))
		if !met && !fail(t, NoPeer{term, domain, !ok}) {
			return false
		}
	}
	return true
}

func (c *Check) checkRepulsion(t *trial) bool {
	for _, r := range c.peers.repels {
		domain, ok := t.domain(r.term.TopologyKey)
		if !ok {
			continue
		}
		if r.pods.in(domain) > 0 {
			if t.quick {
				return false
			}
			fail(t, Repelled{Term: r.term, Domain: domain, By: r.first()[domain]})
			continue
		}
		i := slices.IndexFunc(t.guests, func(p *snapshot.Pod) bool { return c.matches(r.term, c.pod.Namespace, p) })
		if i >= 0 && !fail(t, Repelled{Term: r.term, Domain: domain, By: t.guests[i]}) {
			return false
		}
	}
	return true
}

func (c *Check) checkShunning(t *trial) bool {
	for _, sh := range c.peers.shunned {
		domain, ok := t.domain(sh.key)
		if by, found := sh.by[domain]; ok && found && !fail(t, Repelled{by.term, domain, by.pod, true}) {
			return false
		}
	}
	for _, p := range t.guests {
		for i := range p.Spec.Repels {
			term := &p.Spec.Repels[i]
			if domain, ok := t.domain(term.TopologyKey); ok && c.matches(term, p.Namespace, c.pod) && !fail(t, Repelled{term, domain, p, true}) {
				return false
			}
		}
	}
	return true
}

// TopologyKeys returns, sorted, the node labels by which spread and inter-pod affinity restrict the pod, other pods' terms included.
func (c *Check) TopologyKeys() []string {
	var keys []string
	for _, sp := range c.spreads {
		keys = append(keys, sp.Constraint.TopologyKey)
	}
	for _, term := range slices.Concat(c.pod.Spec.Attracts, c.pod.Spec.Repels) {
		keys = append(keys, term.TopologyKey)
	}
	for _, sh := range c.peers.shunned {
		keys = append(keys, sh.key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// InDomain returns the NoPeer and Repelled failures of an empty new node with the label key=value, from the terms with that key alone.
// For the hostname, the value makes no difference.
func (c *Check) InDomain(key, value string) []Failure {
	t := trial{node: &snapshot.Node{}, fresh: true}
	t.node.Labels = map[string]string{key: value}
	c.checkPeers(&t)
	return slices.DeleteFunc(t.failures, func(f Failure) bool {
		noPeer, ok := f.(NoPeer)
		return ok && noPeer.Term.TopologyKey != key
	})
}
