package record

import (
	"sync"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// keptBytes is the largest buffer that is kept for reuse. One that a huge record has grown
// beyond this is freed.
const keptBytes = 16 << 20

// A Slab is a bump allocator: it hands out slices, and Reset frees them all at once.
type Slab[T any] struct{ used []T }

// Take returns n elements. They are not zeroed.
func (s *Slab[T]) Take(n int) []T {
	start := len(s.used)
	if start+n > cap(s.used) {
		// Slices that were taken keep the old array alive until they are no longer used.
		s.used, start = make([]T, 0, max(cap(s.used)*3/2+n, 64)), 0
	}
	s.used = s.used[:start+n]
	return s.used[start : start+n : start+n]
}

// Return gives back the last n elements that were taken.
func (s *Slab[T]) Return(n int) { s.used = s.used[:len(s.used)-n] }

// clone returns a copy of a slice, or nil if it is nil.
func (s *Slab[T]) clone(from []T) []T {
	if from == nil {
		return nil
	}
	return append(s.Take(len(from))[:0], from...)
}

// A slabMark is how much of a Slab had been taken at some moment.
type slabMark struct{ length, capacity int }

func (s *Slab[T]) mark() slabMark { return slabMark{len(s.used), cap(s.used)} }

// release frees the slices that were taken since a mark.
func (s *Slab[T]) release(m slabMark) {
	if cap(s.used) != m.capacity {
		m.length = 0 // the array is newer than the mark
	}
	s.used = s.used[:m.length]
}

// Reset frees all slices that were taken.
func (s *Slab[T]) Reset() { s.used = Recycle(s.used) }

// Recycle empties a buffer for reuse, unless it has grown too large to keep.
func Recycle[T any](buffer []T) []T {
	if cap(buffer)*unchecked.SizeOf[T]() > keptBytes {
		return nil
	}
	return buffer[:0]
}

// An Arena is the memory that one step on one worker uses for one batch.
type Arena struct {
	Values  Slab[Value]
	Rows    Slab[uint32]
	Columns Slab[Column]
	Objects Slab[jsonscan.Node]
	Texts   Slab[string]
	Traits  Slab[Traits]
	Ints    Slab[int64]
	Bytes   Slab[uint8]
	// Scratch is a buffer for temporary use. Any other user of the arena may overwrite it.
	Scratch []uint32

	floats  Slab[float64]
	bools   Slab[bool]
	vectors Slab[Vector]
	text    []byte
	nested  jsonscan.Parser // for one value at a time
	parts   jsonscan.Parser // for Nodes
}

// A slab is a Slab of any type.
type slab interface {
	Reset()
	mark() slabMark
	release(slabMark)
}

const slabCount = 11

func (a *Arena) slabs() [slabCount]slab {
	return [...]slab{&a.Values, &a.Rows, &a.Columns, &a.Objects, &a.Texts, &a.Traits, &a.Ints, &a.Bytes, &a.floats, &a.bools, &a.vectors}
}

// Reset frees everything that was allocated in the arena.
func (a *Arena) Reset() {
	for _, s := range a.slabs() {
		s.Reset()
	}
	a.text = Recycle(a.text)
	a.parts.Reset()
}

// A Mark is how much of an Arena had been taken at some moment.
type Mark [slabCount]slabMark

// Mark returns the present position, for Release.
func (a *Arena) Mark() (m Mark) {
	for i, s := range a.slabs() {
		m[i] = s.mark()
	}
	return m
}

// Release frees the slices and vectors that were taken since a mark.
func (a *Arena) Release(m Mark) {
	for i, s := range a.slabs() {
		s.release(m[i])
	}
}

// Buffer returns an empty buffer. Append to it and pass the result to Keep, without
// calling Buffer or Keep in between.
func (a *Arena) Buffer() []byte { return a.text[len(a.text):] }

// Keep returns what was appended to Buffer as a string, which is valid until Reset.
func (a *Arena) Keep(buffer []byte) string {
	if len(buffer) <= cap(a.text)-len(a.text) && unchecked.SameStart(buffer, a.Buffer()) {
		a.text = a.text[:len(a.text)+len(buffer)]
	} else {
		a.text = make([]byte, 0, 2*cap(a.text)+min(len(buffer), keptBytes/4)+1024)
	}
	return unchecked.String(buffer)
}

// Text returns any value as text.
func (a *Arena) Text(v Value) string {
	if v.kind != List && v.text != "" || v.kind <= Text {
		return v.text
	}
	return a.Keep(v.AppendText(a.Buffer()))
}

// Sequence returns the rows 0 to n-1.
func (a *Arena) Sequence(n int) []uint32 {
	rows := a.Rows.Take(n)
	for i := copy(rows, firstRows()); i < n; i++ {
		rows[i] = uint32(i)
	}
	return rows
}

// firstRows makes Sequence a copy, which is faster than counting.
var firstRows = sync.OnceValue(func() []uint32 {
	rows := make([]uint32, 16<<10)
	for i := range rows {
		rows[i] = uint32(i)
	}
	return rows
})
