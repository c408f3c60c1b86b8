package operators

import (
	"context"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/state/extsort"
	"github.com/streamer/streamer/operators/internal/exact"
)

var errEndlessSort = errors.New("a sort needs input that ends: use Top, or sort within a Window")

// Sort emits the items in the order of compare, which is like cmp.Compare, when the input ends.
// Ties keep their order, and compare runs on several goroutines at once. Items that outgrow the
// pipeline's MaxMemory go to disk, if a Store could hold their type. With a Store, each run that
// ends sorts what is new.
func Sort[T any](in flow.Stream[T], compare func(a, b T) int, options ...Option) flow.Stream[T] {
	p := in.Pipeline()
	stage := newStage(p, flow.Identity{Kind: "sort", Shape: reflect.TypeFor[T]().String()}, options)
	in = in.Through(stage)
	link, format := newChainLink(stage), &itemFormat[T]{compare: compare}
	sort := extsort.New(stage, format)
	stage.OnOpen(func(ctx context.Context) error {
		if p.Endless() {
			return inStep(stage, errEndlessSort)
		}
		sort.Unsaved = link.recomputed
		if !format.Storable() && (!p.Durable() || link.recomputed) {
			return nil
		}
		return inStep(stage, format.stored.open(ctx, stage, "sorted"))
	})
	detach := exact.Detacher[T]()
	lists := flow.Apply(in, func() flow.Step[T, []T] {
		var items []T
		return func(_ context.Context, in *flow.Batch[T], out *flow.Batch[[]T]) error {
			if p.Memory().Limit() == 0 {
				out.Items = append(out.Items, in.Items)
				return nil
			}
			items = append(items[:0], in.Items...)
			for i := range items {
				detach(&items[i]) // so that they hold no more memory than they count for
			}
			out.Items = append(out.Items, items)
			return nil
		}
	})
	return stateless(sort.Apply(lists), func(in *flow.Batch[[]T], out *flow.Batch[T]) {
		for _, items := range in.Items {
			out.Items = append(out.Items, items...)
		}
	})
}

// An itemFormat is the extsort.Format of a slice.
type itemFormat[T any] struct {
	compare func(a, b T) int
	stored  storedType[T]
}

func (*itemFormat[T]) Len(items []T) int                        { return len(items) }
func (*itemFormat[T]) Slice(items []T, from, to int) []T        { return items[from:to] }
func (*itemFormat[T]) Append(items, more []T) []T               { return append(items, more...) }
func (f *itemFormat[T]) Compare(a []T, i int, b []T, j int) int { return f.compare(a[i], b[j]) }

// Size measures a sample, since measuring takes about as long as sorting.
func (*itemFormat[T]) Size(items []T) int {
	const samples = 64
	var referenced, measured int64
	for i := 0; i < len(items); i += len(items)/samples | 1 {
		referenced, measured = referenced+exact.Size(&items[i]), measured+1
	}
	return len(items) * (unchecked.SizeOf[T]() + int(referenced/max(measured, 1)))
}

func (*itemFormat[T]) Storable() bool { return exact.Storable[T]() }

func (f *itemFormat[T]) Encode(dst []byte, items []T) (_ []byte, err error) {
	dst = binary.AppendUvarint(append(dst, f.stored.prefix...), uint64(len(items)))
	for i := 0; i < len(items) && err == nil; i++ {
		dst, err = exact.Append(dst, &items[i])
	}
	return dst, err
}

func (f *itemFormat[T]) Decode(data []byte) (items []T, err error) {
	r := varint.Reader{Rest: data}
	shape, items := r.Uint(), make([]T, r.Uint())
	if shape >= uint64(len(f.stored.readers)) {
		return nil, checkpoint.ErrDamaged
	}
	for i := 0; i < len(items) && err == nil; i++ {
		r.Rest, err = f.stored.readers[shape](r.Rest, &items[i])
	}
	return items, err
}

// NewSorter returns a merge sort that starts from the stretches that are in order already.
func (f *itemFormat[T]) NewSorter() func([]T) []T {
	var spare []T
	var ends []int
	return func(items []T) []T {
		ends, spare = f.sortStretches(items, ends[:0]), slices.Grow(spare[:0], len(items))[:len(items)]
		for to := spare; len(ends) > 1; items, to = to, items {
			start := 0
			for i := 0; i < len(ends); i += 2 {
				middle, end := ends[i], ends[min(i+1, len(ends)-1)]
				f.merge(to[start:end], items[start:middle], items[middle:end])
				ends[i/2], start = end, end
			}
			ends = ends[:(len(ends)+1)/2]
		}
		return items
	}
}

// sortStretches appends the ends of sorted stretches, and lengthens short ones by insertion.
func (f *itemFormat[T]) sortStretches(items []T, ends []int) []int {
	const shortest = 6
	for start, end := 0, 1; start < len(items); start, end = end, end+1 {
		for ; end < len(items); end++ {
			if f.compare(items[end], items[end-1]) >= 0 {
				continue
			}
			if end-start >= shortest {
				break
			}
			for at := end; at == end || at > start && f.compare(items[at], items[at-1]) < 0; at-- {
				items[at], items[at-1] = items[at-1], items[at]
			}
		}
		ends = append(ends, end)
	}
	return ends
}

func (f *itemFormat[T]) merge(merged, a, b []T) {
	for ; len(a) > 0 && len(b) > 0; merged = merged[1:] {
		if f.compare(b[0], a[0]) < 0 {
			merged[0], b = b[0], b[1:]
		} else {
			merged[0], a = a[0], a[1:]
		}
	}
	copy(merged[copy(merged, a):], b)
}
