package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// readsEveryPod tells the collector, which the whole process shares, that the heap will be large if the cluster is.
var readsEveryPod atomic.Bool

// noteArrivals tells a question that turns out to need every pod by how many have come.
func noteArrivals(resource string, objects int) {
	const manyPods = 10_000
	if resource == "pods" && objects > manyPods {
		readsEveryPod.Store(true)
	}
}

// paceCollection suits the garbage collector to a short run whose heap is either tiny or mostly kept.
// It puts off the first collection, since most runs would spend a fifth of their time on those at 4, 8 and 16 MB.
// After that, it keeps a large heap from doubling between collections.
func paceCollection() {
	const first = 48 << 20
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(-1)
	limit := debug.SetMemoryLimit(first)
	var adjust func(struct{})
	adjust = func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		debug.SetGCPercent(growth(live[0].Value.Uint64()))
		debug.SetMemoryLimit(limit)
		runtime.AddCleanup(new([64]byte), adjust, struct{}{})
	}
	runtime.AddCleanup(new([64]byte), adjust, struct{}{})
}

// growth returns by what percentage a live heap may grow until the next collection. A question about one object keeps less
// than small even on 5,000 nodes, and is cheap to collect. One about every pod is not, so it takes all the room up to a ceiling.
func growth(live uint64) int {
	const small, ceiling, tight, least, most = 72 << 20, 250 << 20, 25, 20, 200
	if live < small && !readsEveryPod.Load() {
		return tight
	}
	return min(max(least, int(100*ceiling/max(live, 1))-100), most)
}
