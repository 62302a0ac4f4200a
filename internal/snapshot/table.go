package snapshot

import (
	"maps"
	"slices"
	"sort"
	"strings"
)

// An Object is anything that a snapshot holds.
type Object interface {
	GetNamespace() string
	GetName() string
}

type key struct{ namespace, name string }

func keyOf(o Object) key { return key{o.GetNamespace(), o.GetName()} }

func (k key) compare(other key) int {
	if k.namespace != other.namespace {
		return strings.Compare(k.namespace, other.namespace)
	}
	return strings.Compare(k.name, other.name)
}

// A Table holds the objects of one kind. That it lacks an object proves nothing unless Snapshot.Knows says so.
type Table[T Object] struct {
	sorted []T
	// byKey indexes the objects as built; changed overrides it in a fork, with the zero T for a removal.
	// Both maps and sorted are replaced, never edited, so a copy of a Table is independent of it.
	byKey   map[key]entry
	changed map[key]T
}

// All returns the objects, sorted by namespace and name.
func (t *Table[T]) All() []T { return t.sorted }

// Len returns the number of objects.
func (t *Table[T]) Len() int { return len(t.sorted) }

// Edited reports whether a fork has changed the table since it was built.
func (t *Table[T]) Edited() bool { return len(t.changed) > 0 }

// EditedAny reports whether a fork has put, replaced or removed an object that matches.
func (t *Table[T]) EditedAny(match func(T) bool) bool {
	for k, after := range t.changed {
		_, built := t.byKey[k]
		if _, present := t.position(k); built && match(t.built(k)) || present && match(after) {
			return true
		}
	}
	return false
}

// In returns the objects of one namespace, sorted by name.
func (t *Table[T]) In(namespace string) []T {
	from := sort.Search(len(t.sorted), func(i int) bool { return t.sorted[i].GetNamespace() >= namespace })
	to := sort.Search(len(t.sorted), func(i int) bool { return t.sorted[i].GetNamespace() > namespace })
	return t.sorted[from:to:to]
}

// Get returns the object of that name, or nil. The namespace of a cluster-wide object is empty.
func (t *Table[T]) Get(namespace, name string) T {
	k := key{namespace, name}
	if obj, ok := t.changed[k]; ok {
		return obj
	}
	return t.built(k)
}

func (t *Table[T]) built(k key) T {
	obj, _ := t.byKey[k].object.(T)
	return obj
}

func (t *Table[T]) position(k key) (int, bool) {
	return slices.BinarySearchFunc(t.sorted, k, func(o T, k key) int { return keyOf(o).compare(k) })
}

// anyTable is a Table whose element type the caller does not know.
type anyTable interface {
	fill(objects map[key]entry)
	share(other anyTable)
	find(k key) (Object, bool)
	put(obj Object)
	remove(k key)
	each(yield func(Object) bool) bool
}

// fill takes objects over.
func (t *Table[T]) fill(objects map[key]entry) {
	type named struct {
		name   string
		object T
	}
	byNamespace := map[string][]named{}
	for k, e := range objects {
		byNamespace[k.namespace] = append(byNamespace[k.namespace], named{k.name, e.object.(T)})
	}
	t.sorted, t.byKey = make([]T, 0, len(objects)), objects
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		in := byNamespace[namespace]
		slices.SortFunc(in, func(a, b named) int { return strings.Compare(a.name, b.name) })
		for _, n := range in {
			t.sorted = append(t.sorted, n.object)
		}
	}
}

func (t *Table[T]) share(other anyTable) { *t = *other.(*Table[T]) }

func (t *Table[T]) find(k key) (Object, bool) {
	if i, ok := t.position(k); ok {
		return t.sorted[i], true
	}
	return nil, false
}

func (t *Table[T]) put(obj Object) {
	k := keyOf(obj)
	i, found := t.position(k)
	after := i
	if found {
		after++
	}
	t.sorted = slices.Concat(t.sorted[:i], []T{obj.(T)}, t.sorted[after:])
	t.override(k, obj.(T))
}

func (t *Table[T]) remove(k key) {
	if i, found := t.position(k); found {
		var none T
		t.sorted = slices.Concat(t.sorted[:i], t.sorted[i+1:])
		t.override(k, none)
	}
}

func (t *Table[T]) override(k key, obj T) {
	changed := make(map[key]T, len(t.changed)+1)
	maps.Copy(changed, t.changed)
	changed[k] = obj
	t.changed = changed
}

func (t *Table[T]) each(yield func(Object) bool) bool {
	for _, obj := range t.sorted {
		if !yield(obj) {
			return false
		}
	}
	return true
}
