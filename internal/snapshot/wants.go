package snapshot

import "sync"

// Wants collects what a diagnosis needed and the snapshot lacked. On a large live cluster
// they are then fetched and the diagnosis runs again. It is safe for concurrent use, and a nil one collects nothing.
type Wants struct {
	mu      sync.Mutex
	nodes   []string
	queries []PodQuery
	kinds   []Kind
	seen    map[string]bool
}

// PodsOn asks for the pods on a node.
func (w *Wants) PodsOn(node string) {
	w.once(node, func() { w.nodes = append(w.nodes, node) })
}

// Pods asks for the pods that a query selects.
func (w *Wants) Pods(q PodQuery) {
	w.once(q.String(), func() { w.queries = append(w.queries, q) })
}

// AllPods asks for every pod.
func (w *Wants) AllPods() { w.All(KindPod) }

// All asks for every object of a kind, in all namespaces.
func (w *Wants) All(kind Kind) {
	w.once("/"+string(kind), func() { w.kinds = append(w.kinds, kind) })
}

func (w *Wants) once(id string, add func()) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen[id] {
		return
	}
	if w.seen == nil {
		w.seen = map[string]bool{}
	}
	w.seen[id] = true
	add()
}

// Empty reports whether nothing was asked for.
func (w *Wants) Empty() bool {
	nodes, queries, kinds := w.List()
	return len(nodes)+len(queries)+len(kinds) == 0
}

// List returns what was asked for.
func (w *Wants) List() (nodes []string, queries []PodQuery, kinds []Kind) {
	if w == nil {
		return nil, nil, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.nodes, w.queries, w.kinds
}
