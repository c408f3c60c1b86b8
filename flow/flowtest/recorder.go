package flowtest

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/streamer/streamer/flow"
)

// A Recorder is an exactly-once destination in memory, which outlives the
// pipelines that write to it. The zero value is ready to use.
type Recorder[T any] struct {
	mu        sync.Mutex
	prepared  [][]T // by intent; nil once committed
	committed []T
}

// Record ends a stream in the recorder.
func (r *Recorder[T]) Record(in flow.Stream[T]) {
	flow.To(in, in.Pipeline().Stage("recorder"), &recording[T]{recorder: r})
}

// Items returns what has been committed.
func (r *Recorder[T]) Items() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.committed)
}

type recording[T any] struct {
	recorder *Recorder[T]
	written  []T
}

func (*recording[T]) Open(context.Context) error { return nil }
func (*recording[T]) Close() error               { return nil }

func (s *recording[T]) Write(_ context.Context, items []T) error {
	s.written = append(s.written, items...)
	return nil
}

func (s *recording[T]) Prepare(context.Context, *flow.Barrier) (flow.Flush, error) {
	r, items := s.recorder, s.written
	s.written = nil
	if items == nil {
		return nil, nil
	}
	return func(context.Context) ([]byte, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.prepared = append(r.prepared, items)
		return []byte(strconv.Itoa(len(r.prepared) - 1)), nil
	}, nil
}

func (s *recording[T]) Commit(_ context.Context, intent []byte) error {
	i, err := strconv.Atoi(string(intent))
	if err != nil {
		return err
	}
	r := s.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	r.committed, r.prepared[i] = append(r.committed, r.prepared[i]...), nil
	return nil
}
