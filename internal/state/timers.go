package state

import (
	"container/heap"
	"iter"
)

// Timers holds values by time. Those of one time keep the order in which they were added. The
// zero Timers is empty.
type Timers[T any] struct {
	heap  timerHeap[T]
	added uint64
}

type timer[T any] struct {
	at    int64
	order uint64
	value T
}

// Len returns the number of values.
func (t *Timers[T]) Len() int { return len(t.heap) }

// Add adds a value.
func (t *Timers[T]) Add(at int64, value T) {
	t.added++
	t.heap = append(t.heap, timer[T]{at, t.added, value})
	heap.Fix(&t.heap, len(t.heap)-1)
}

// Next returns the earliest time, if there is any.
func (t *Timers[T]) Next() (at int64, ok bool) {
	if len(t.heap) == 0 {
		return 0, false
	}
	return t.heap[0].at, true
}

// PopUntil removes and yields the values whose time is at or before until, the earliest first.
// That includes those that are added meanwhile.
func (t *Timers[T]) PopUntil(until int64) iter.Seq2[int64, T] {
	return func(yield func(int64, T) bool) {
		for len(t.heap) > 0 && t.heap[0].at <= until {
			first := t.heap[0]
			heap.Pop(&t.heap)
			if !yield(first.at, first.value) {
				return
			}
		}
	}
}

// A timerHeap is a heap.Interface that passes no value through an interface, which would
// allocate.
type timerHeap[T any] []timer[T]

func (h *timerHeap[T]) Len() int      { return len(*h) }
func (h *timerHeap[T]) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *timerHeap[T]) Push(any)      { panic("use Timers.Add") }

func (h *timerHeap[T]) Less(i, j int) bool {
	a, b := &(*h)[i], &(*h)[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (h *timerHeap[T]) Pop() any {
	last := len(*h) - 1
	(*h)[last] = timer[T]{}
	*h = (*h)[:last]
	return nil
}
