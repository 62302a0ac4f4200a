// Package lazy has regular expressions that are compiled on first use: a run needs few, and compiling all would delay its start.
package lazy

import (
	"regexp"
	"sync"
	"testing"
)

// A Regexp returns a compiled expression.
type Regexp func() *regexp.Regexp

// MustCompile is regexp.MustCompile, put off until the result is called. A test binary does not put it off, so that it finds every mistake.
func MustCompile(expr string) Regexp {
	re := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
	if testing.Testing() {
		re()
	}
	return re
}
