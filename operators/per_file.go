package operators

import (
	"cmp"

	"github.com/streamer/streamer/flow"
)

// Indexed is an item with its place in its file.
type Indexed[T any] struct {
	flow.Origin
	// Index counts the file's items that reached the step before this one.
	Index int64
	Item  T
}

// WithIndex numbers the items of each file from 0.
func WithIndex[T any](in flow.Stream[T], options ...Option) flow.Stream[Indexed[T]] {
	return PerFile(in, func(_ *struct{}, item Indexed[T], emit func(Indexed[T])) error {
		emit(item)
		return nil
	}, options...)
}

// fileProgress is how far PerFile has come in one file.
type fileProgress[S any] struct {
	Items        int64
	Offset, Line int64 // of the last item
	State        S
}

// PerFile is Process with a state for each file, such as its header. f sees a
// file's items in order and with their index. Both state and index carry on when
// a file grows or a run resumes in the middle of it.
func PerFile[A, S, B any](in flow.Stream[A], f func(state *S, item Indexed[A], emit func(B)) error, options ...Option) flow.Stream[B] {
	files, in := newTable[string, fileProgress[S]](in, "per file", "", options)
	var current *flow.File
	progressAt := func(origin flow.Origin) *fileProgress[S] {
		file, key := origin.File, ""
		if file != nil {
			key = cmp.Or(file.ID, file.Path)
		}
		e := files.update(key)
		// Without an ID, a replaced file shows only by an offset that has gone backwards.
		last := flow.Origin{File: file, Offset: e.value.Offset, Line: e.value.Line}
		if file != current && file != nil && file.ID == "" && !last.Before(origin) {
			e.value = fileProgress[S]{}
		}
		current = file
		return &e.value
	}
	return withState(in, files, func(in *flow.Batch[A], out *flow.Batch[B]) error {
		emit := func(result B) { out.Items = append(out.Items, result) }
		tryEach(in, out, func(i int) error {
			origin := in.Origin(i)
			file := progressAt(origin)
			file.Items, file.Offset, file.Line = file.Items+1, origin.Offset, origin.Line
			return f(&file.State, Indexed[A]{origin, file.Items - 1, in.Items[i]}, emit)
		})
		return nil
	})
}
