package snapshot

import "sync"

type memo struct {
	built  *Snapshot
	values sync.Map
}

// Memo returns compute's result for key, computing it once for a built snapshot and all its forks.
// compute is given the snapshot as it was built, so the result says nothing of what a fork has changed.
func Memo[T any](s *Snapshot, key any, compute func(built *Snapshot) T) T {
	once, ok := s.memo.values.Load(key)
	if !ok {
		built := s.memo.built
		once, _ = s.memo.values.LoadOrStore(key, sync.OnceValue(func() T { return compute(built) }))
	}
	return once.(func() T)()
}
