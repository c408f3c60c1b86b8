// Package extsort is the stable external merge sort under the command's --sort and the library's Sort.
//
// Items are gathered in buffers of a few MiB, which workers sort into runs. A run stays in memory
// while there is room, and otherwise goes to disk. When the input ends, the runs are cut into
// slices that each cover a range of the order, and workers sort those. So both phases use all cores,
// and work within the processor's cache.
package extsort

import (
	"context"

	"github.com/streamer/streamer/flow"
)

// A Format handles lists of items, of type L. The zero L is empty. Its methods run concurrently.
type Format[L any] interface {
	Len(list L) int
	// Size returns about how many bytes the items take in memory.
	Size(list L) int
	// Slice returns some of the items, without copying them.
	Slice(list L, from, to int) L
	// Append copies the items of more to the end of a list, as the built-in append does.
	Append(list, more L) L
	// Compare compares item i of a with item j of b.
	Compare(a L, i int, b L, j int) int
	// NewSorter returns a function for one goroutine, which sorts a list stably and may change it.
	// The result is valid until the next call.
	NewSorter() func(L) L

	// Storable reports whether items can be encoded. If not, they must all fit in memory.
	Storable() bool
	Encode(dst []byte, list L) ([]byte, error)
	// Decode reads what Encode wrote, and may keep data.
	Decode(data []byte) (L, error)
}

const (
	// A run has a sixteenth of the bytes that came before it, within these bounds.
	minRunBytes, maxRunBytes = 2 << 20, 16 << 20
	// sortOverhead is about what a sorter needs for each item, in bytes.
	sortOverhead = 48
	// maxSorters bounds the buffers that are sorted at once, so that many cores do not make runs small.
	maxSorters = 8
)

// A Sort is the state of one sort in a pipeline. With a store, each checkpoint has all items so far.
type Sort[L any] struct {
	// Limit, unless 0, is how many of the first items are wanted.
	Limit int
	// OnCutoff is told, if there is a Limit, of an item that later ones must sort before to be wanted.
	OnCutoff func(list L, i int)
	// Unsaved says that checkpoints need not have the items, because they come again after a crash.
	Unsaved bool
	// Restored are lists that come before the input. They may be set until that starts.
	Restored []L

	format Format[L]
	stage  *flow.Stage
	runs   *runSet[L]

	filling *buffer[L]
	// idle holds the buffers that are not in use. Waiting for one bounds the memory.
	idle chan *buffer[L]
	// filled is the size of the buffers so far.
	filled int
}

// A buffer holds items in the order of their arrival.
type buffer[L any] struct {
	items L
	bytes int
	sort  func(L) L
	// last says that the input ends with it.
	last bool
}

// New returns the sort of a stage.
func New[L any](stage *flow.Stage, format Format[L]) *Sort[L] {
	buffers := min(stage.Pipeline().Options().Workers, maxSorters) + 1
	s := &Sort[L]{format: format, stage: stage, runs: newRunSet(stage, format), idle: make(chan *buffer[L], buffers)}
	for range buffers {
		s.idle <- &buffer[L]{sort: format.NewSorter()}
	}
	return s
}

// Apply returns the items of a stream in order, once it has ended. A list of the result is valid
// for as long as its batch.
func (s *Sort[L]) Apply(in flow.Stream[L]) flow.Stream[L] {
	runs := flow.Apply(flow.Pipe(in, s.fill), func() flow.Step[*buffer[L], *run[L]] { return s.makeRuns })
	return flow.Apply(flow.Pipe(runs, s.collect), s.newSliceSorter)
}

// fill copies items to a buffer, and hands that on when it is full or a checkpoint needs it.
func (s *Sort[L]) fill(ctx context.Context, in *flow.Batch[L], emit func(flow.Batch[*buffer[L]]) error) error {
	handOn := func() error {
		full := s.filling
		s.filling, s.filled = nil, s.filled+full.bytes
		return emit(flow.Batch[*buffer[L]]{Items: []*buffer[L]{full}})
	}
	lists := in.Items
	if s.Restored != nil {
		lists, s.Restored = append(s.Restored, lists...), nil
	}
	for _, list := range lists {
		if s.filling == nil {
			select {
			case s.filling = <-s.idle:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		s.add(s.filling, list)
		if s.filling.bytes+sortOverhead*s.format.Len(s.filling.items)/2 >= s.runBytes() {
			if err := handOn(); err != nil {
				return err
			}
		}
	}
	if in.Barrier == nil || s.filling == nil {
		return nil
	}
	s.filling.last = in.Barrier.Drained
	return handOn()
}

func (s *Sort[L]) runBytes() int {
	// A buffer, its sorted copy and the sorter's entries are thrice the run. All get half of the memory.
	return min(max(s.filled/16, minRunBytes), maxRunBytes, s.runs.memory()/(6*cap(s.idle)))
}

func (s *Sort[L]) add(b *buffer[L], list L) {
	f := s.format
	b.items, b.bytes = f.Append(b.items, list), b.bytes+f.Size(list)
	if s.Limit == 0 || f.Len(b.items)/2 < s.Limit {
		return
	}
	var empty L
	b.items = f.Append(empty, f.Slice(b.sort(b.items), 0, s.Limit))
	b.bytes = f.Size(b.items)
	s.OnCutoff(b.items, s.Limit-1)
}

// makeRuns sorts buffers, on all workers at once.
func (s *Sort[L]) makeRuns(ctx context.Context, in *flow.Batch[*buffer[L]], out *flow.Batch[*run[L]]) error {
	f, saves := s.format, s.stage.Pipeline().Durable() && !s.Unsaved
	for _, b := range in.Items {
		if n := f.Len(b.items); n > 0 {
			r, err := s.runs.add(ctx, f.Slice(b.sort(b.items), 0, s.wanted(n, 0)), saves && !b.last)
			if err != nil {
				return s.runs.explain(err)
			}
			out.Items = append(out.Items, r)
		}
		b.items, b.bytes = f.Slice(b.items, 0, 0), 0
		s.idle <- b
	}
	return nil
}

// wanted returns how many of n items are wanted after a number of earlier ones.
func (s *Sort[L]) wanted(n, earlier int) int {
	if s.Limit == 0 {
		return n
	}
	return min(n, s.Limit-earlier)
}

// collect puts the runs in order, and merges them when the input has ended.
func (s *Sort[L]) collect(ctx context.Context, in *flow.Batch[*run[L]], emit func(flow.Batch[slice[L]]) error) error {
	s.runs.list = append(s.runs.list, in.Items...)
	if in.Barrier == nil {
		return nil
	}
	if !in.Barrier.Drained {
		s.runs.save()
		return nil
	}
	s.runs.forget(in.Barrier)
	for range cap(s.idle) {
		<-s.idle // its memory is of more use to the merge
	}
	runs, err := s.runs.reduce(ctx)
	if err != nil {
		return s.runs.explain(err)
	}
	emitted := 0
	for next, err := range merge(ctx, s.format, runs) {
		if err != nil {
			return s.runs.explain(err)
		}
		next.len = s.wanted(next.len, emitted)
		if next.len == 0 {
			break
		}
		emitted += next.len
		s.stage.Stats.Records.Add(int64(next.len))
		if err := emit(flow.Batch[slice[L]]{Items: []slice[L]{next}}); err != nil {
			return err
		}
	}
	return s.runs.close()
}

func (s *Sort[L]) newSliceSorter() flow.Step[slice[L], L] {
	sort := newSliceSorter(s.format)
	return func(_ context.Context, in *flow.Batch[slice[L]], out *flow.Batch[L]) error {
		if len(in.Items) > 0 { // they come one at a time
			out.Items = append(out.Items, sort(in.Items[0]))
		}
		return nil
	}
}
