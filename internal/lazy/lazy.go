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
func Load[T any](cache *sync.Map, key any, compute func() T) T {
	value, ok := cache.Load(key)
	if !ok {
		value, _ = cache.LoadOrStore(key, sync.OnceValue(compute))
	}
	return value.(func() T)()
}
