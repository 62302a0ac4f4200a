// Package lazy puts off work until its result is first wanted.
package lazy

import (
	"regexp"
	"sync"
	"testing"
)

// A Regexp is compiled on first use: a run needs few, and compiling all would delay its start.
type Regexp func() *regexp.Regexp

// MustCompile is regexp.MustCompile, put off until the result is called. A test binary does not put it off, so that it finds every mistake.
func MustCompile(expr string) Regexp {
	re := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
	if testing.Testing() {
		re()
	}
	return re
}

// Load returns the value that a cache has under key. Only the first caller computes it, and the others wait for that.
// Finding a value allocates nothing, which sync.OnceValue would spoil by keeping compute.
func Load[K comparable, T any](cache *sync.Map, key K, compute func() T) T {
	found, ok := cache.Load(key)
	if !ok {
		found, _ = cache.LoadOrStore(key, &entry[T]{})
	}
	e := found.(*entry[T])
	e.once.Do(func() { e.value, e.computed = compute(), true })
	if !e.computed {
		panic("the computation of a cached value panicked in another call")
	}
	return e.value
}

type entry[T any] struct {
	once     sync.Once
	value    T
	computed bool
}
