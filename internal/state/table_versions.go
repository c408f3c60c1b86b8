package state

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
)

// A Watch calls read for the present version of a table, and then for each later one that is
// complete, until ctx ends. unchanged says whether that version is still the table's.
type Watch = func(ctx context.Context, read func(unchanged func() bool) error) error

// A Table is the table of a lookup, of which a T is one version. It is read when the stage's pipeline
// starts. That keeps none of it in its state, so each run reads all of the table again.
type Table[T any] struct {
	// Load reads a version, on a pipeline of its own. It cleans up if it fails. earlier is
	// the version in use, or nil.
	Load func(ctx context.Context, p *flow.Pipeline, earlier *T) (*T, error)
	// Close frees a version that is no longer in use.
	Close func(*T) error
	// Watch, unless nil, has an endless pipeline load each new version.
	Watch Watch
	// Report, unless nil, is told why a new version is not used, or with nil that it is.
	Report func(error)

	stage   *flow.Stage
	current atomic.Pointer[T]
	// replaced is set while batches may still use an earlier version. released says that none does.
	replaced atomic.Bool
	released chan struct{}
}

// Current returns the version to use for a batch.
func (t *Table[T]) Current() *T { return t.current.Load() }

// WithTable ties a table to a stage, and returns the stream in which to look items up.
func WithTable[T, Item any](in flow.Stream[Item], stage *flow.Stage, t *Table[T]) flow.Stream[Item] {
	t.stage, t.released = stage, make(chan struct{}, 1)
	stage.OnOpen(t.open)
	if t.Watch == nil {
		return in
	}
	// No batch outlives the commit of the barrier after it.
	pass := func(_ context.Context, in, out *flow.Batch[Item]) error {
		if in.Barrier != nil && t.replaced.Swap(false) {
			in.Barrier.AfterCommit(func(context.Context) error {
				t.released <- struct{}{}
				return nil
			})
		}
		out.Items, out.Origins = in.Items, in.Origins
		return nil
	}
	return flow.Apply(in, func() flow.Step[Item, Item] { return pass })
}

func (t *Table[T]) open(ctx context.Context) error {
	t.stage.OnClose(func() error {
		if current := t.Current(); current != nil {
			return t.Close(current)
		}
		return nil
	})
	if t.Watch == nil || !t.stage.Pipeline().Endless() {
		return t.loadFirst(ctx)
	}
	// The watch outlasts a request to stop, because batches go on until the last commit.
	watching, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	t.stage.OnClose(func() error {
		cancel()
		watcher.Wait()
		return nil
	})
	loaded := make(chan error, 1)
	watcher.Go(func() { t.watch(watching, loaded) })
	select {
	case err := <-loaded:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *Table[T]) load(ctx context.Context) (*T, error) {
	options := t.stage.Pipeline().Options()
	return t.Load(ctx, flow.New(flow.Options{Workers: options.Workers, Log: options.Log}), t.Current())
}

func (t *Table[T]) loadFirst(ctx context.Context) error {
	first, err := t.load(ctx)
	if err == nil {
		t.current.Store(first)
	}
	return err
}

// watch sends the outcome of the first load, and goes on with later versions.
func (t *Table[T]) watch(ctx context.Context, loaded chan<- error) {
	first := true
	err := flow.Guard(func() error {
		return t.Watch(ctx, func(unchanged func() bool) error {
			if !first {
				return t.reload(ctx, unchanged)
			}
			err := t.loadFirst(ctx)
			first = false
			loaded <- err
			return err
		})
	})
	if first {
		loaded <- cmp.Or(err, errors.New("the watch of its table ended before it had found a version"))
	} else if err != nil && ctx.Err() == nil {
		t.report(err)
	}
}

func (t *Table[T]) reload(ctx context.Context, unchanged func() bool) error {
	next, err := t.load(ctx)
	switch torn := ctx.Err() != nil || !unchanged() || t.Current() == nil; {
	case torn && err == nil:
		return t.Close(next)
	case torn:
		return nil // the version after it comes next
	case err != nil:
		t.report(err)
		return err
	}
	earlier := t.current.Swap(next)
	t.report(nil)
	t.replaced.Store(true)
	t.stage.CheckpointBy(time.Now())
	select {
	case <-t.released:
	case <-ctx.Done():
	}
	return t.Close(earlier)
}

func (t *Table[T]) report(err error) {
	if t.Report != nil {
		t.Report(err)
	}
	if err != nil {
		t.stage.Log().Warn("the new version of a lookup's table cannot be used, so the earlier one stays", zap.Error(err))
	} else {
		t.stage.Log().Info("reloaded a lookup's table")
	}
}
