package extsort

import (
	"cmp"
	"container/heap"
	"context"
	"iter"
	"slices"
	"sort"
)

// A slice is all the items in one range of the order. Its parts are each sorted, and come in the
// order of their runs, so a stable sort of them all gives the order of the input to ties.
type slice[L any] struct {
	parts []L
	// len is how many of its first items are wanted.
	len int
}

// newSliceSorter returns a function for one goroutine. Its result is valid until the next call.
func newSliceSorter[L any](f Format[L]) func(slice[L]) L {
	var all L
	sort := f.NewSorter()
	return func(s slice[L]) L {
		all = f.Slice(all, 0, 0)
		for _, part := range s.parts {
			all = f.Append(all, part)
		}
		return f.Slice(sort(all), 0, s.len)
	}
}

// A cursor is a place in a run.
type cursor[L any] struct {
	run  int
	next func() (L, error, bool)
	// page is what is left of the present page. It is empty only at the end of the run.
	page L
	// passed are the pages that belong wholly to the next slice.
	passed []L
}

// A merger is a heap of the cursors that have items left, by the last item of their pages.
type merger[L any] struct {
	format Format[L]
	heap   []*cursor[L]
}

func (m *merger[L]) Len() int      { return len(m.heap) }
func (m *merger[L]) Swap(i, j int) { m.heap[i], m.heap[j] = m.heap[j], m.heap[i] }
func (m *merger[L]) Push(c any)    { m.heap = append(m.heap, c.(*cursor[L])) }

func (m *merger[L]) Pop() any {
	m.heap = m.heap[:len(m.heap)-1]
	return nil
}

func (m *merger[L]) Less(i, j int) bool {
	f, a, b := m.format, m.heap[i], m.heap[j]
	return cmp.Or(f.Compare(a.page, f.Len(a.page)-1, b.page, f.Len(b.page)-1), a.run-b.run) < 0
}

// merge cuts runs into slices, in order. It compares only a few items of each page.
func merge[L any](ctx context.Context, f Format[L], runs []*run[L]) iter.Seq2[slice[L], error] {
	return func(yield func(slice[L], error) bool) {
		m, cursors := &merger[L]{format: f}, make([]*cursor[L], len(runs))
		for i, r := range runs {
			next, stop := iter.Pull2(r.pages(ctx, f))
			defer stop()
			page, err, ok := next()
			if err != nil {
				yield(slice[L]{}, err)
				return
			}
			cursors[i] = &cursor[L]{run: i, next: next, page: page}
			if ok {
				heap.Push(m, cursors[i])
			}
		}
		for m.Len() > 0 {
			if s, err := m.cut(cursors); !yield(s, err) || err != nil {
				return
			}
		}
	}
}

// cut passes the pages that end first, and returns all items up to the end of the last of those.
func (m *merger[L]) cut(cursors []*cursor[L]) (s slice[L], err error) {
	f := m.format
	var bound cursor[L]
	// The pages are enough to pay for a search in each run.
	for pages := max(16, len(cursors)/8); pages > 0 && m.Len() > 0; pages-- {
		var more bool
		c := m.heap[0]
		bound, c.passed = *c, append(c.passed, c.page)
		c.page, err, more = c.next()
		switch {
		case err != nil:
			return s, err
		case more:
			heap.Fix(m, 0)
		default:
			heap.Pop(m)
		}
	}
	last := f.Len(bound.page) - 1
	for _, c := range cursors {
		s.parts = append(s.parts, c.passed...)
		c.passed = slices.Delete(c.passed, 0, len(c.passed))
		size := f.Len(c.page)
		n := sort.Search(size, func(i int) bool { return cmp.Or(f.Compare(c.page, i, bound.page, last), c.run-bound.run) >= 0 })
		if n > 0 {
			s.parts, c.page = append(s.parts, f.Slice(c.page, 0, n)), f.Slice(c.page, n, size)
		}
	}
	for _, part := range s.parts {
		s.len += f.Len(part)
	}
	return s, nil
}
