package lazy

import (
	"strings"
	"sync"
	"testing"
)

func TestLoadComputesOnceAndThenAllocatesNothing(t *testing.T) {
	var cache sync.Map
	key, calls := strings.Repeat("k", 3), 0
	allocations := testing.AllocsPerRun(10, func() {
		if got := Load(&cache, key, func() int { calls++; return len(key) }); got != 3 {
			t.Errorf("got %d, want 3", got)
		}
	})
	if calls != 1 || allocations != 0 {
		t.Errorf("got %d computations and %v allocations, want 1 and 0", calls, allocations)
	}
}

func TestLoadGivesNoValueAfterAPanic(t *testing.T) {
	var cache sync.Map
	for call := range 2 {
		func() {
			defer func() { _ = recover() }()
			got := Load(&cache, "k", func() int { panic("broken") })
			t.Errorf("call %d: got %d, want a panic", call, got)
		}()
	}
}
