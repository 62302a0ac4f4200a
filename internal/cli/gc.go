package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// delayCollection puts off the first garbage collection until the heap is worth it. Most runs are over by then,
// and would otherwise spend a fifth of their time on collections at 4, 8 and 16 MB.
func delayCollection() {
	const first = 48 << 20
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	percent, limit := debug.SetGCPercent(-1), debug.SetMemoryLimit(first)
	runtime.AddCleanup(new([64]byte), func(struct{}) {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}, struct{}{})
}
