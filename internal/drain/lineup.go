package drain

import (
	"iter"
	"math/bits"
	"slices"
	"sync"
)

// sample is how many destinations explain a refusal.
const sample = 40

// A lineup is destinations in order of name, indexed so that each of many drains need not look at them all.
type lineup struct {
	list []*destination
	// most is a binary tree with its root at 1. Its leaves are the free room of the destinations that were read,
	// and any other entry has the most of each resource that is below it.
	most []room
	// roomiest returns a sample: the destinations with the most free CPU, the roomiest first.
	roomiest func() []*destination
}

func newLineup(list []*destination) *lineup {
	leaves := 1 << bits.Len(uint(len(list)))
	most := make([]room, 2*leaves)
	for i, to := range list {
		if to.read {
			most[leaves+i] = to.free
		}
	}
	for i := leaves - 1; i > 0; i-- {
		a, b := most[2*i], most[2*i+1]
		most[i] = room{max(a.cpu, b.cpu), max(a.memory, b.memory), max(a.pods, b.pods)}
	}
	return &lineup{list, most, sync.OnceValue(func() []*destination { return roomiest(list, sample) })}
}

// withRoom yields, in order, the destinations that were read and had the room before the drain.
func (l *lineup) withRoom(need room) iter.Seq[*destination] {
	return func(yield func(*destination) bool) { l.visit(1, need, yield) }
}

func (l *lineup) visit(at int, need room, yield func(*destination) bool) (more bool) {
	i := at - len(l.most)/2
	switch {
	case !l.most[at].holds(need):
		return true
	case i < 0:
		return l.visit(2*at, need, yield) && l.visit(2*at+1, need, yield)
	}
	return i >= len(l.list) || !l.list[i].read || yield(l.list[i])
}

func roomiest(list []*destination, n int) []*destination {
	top := make([]*destination, 0, n+1)
	for _, to := range list {
		if len(top) == n && to.free.cpu <= top[n-1].free.cpu {
			continue
		}
		i := len(top)
		for i > 0 && top[i-1].free.cpu < to.free.cpu {
			i--
		}
		top = slices.Insert(top, i, to)
		top = top[:min(len(top), n)]
	}
	return top
}
