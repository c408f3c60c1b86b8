package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/nats/natsstore"
)

// lanesAtOnce is how many lanes are visited together, when all have to be.
const lanesAtOnce = 16

// A leader finds files and queues them in items, for as long as its worker has the lease.
type leader struct {
	*Worker
	*roster
	store   checkpoint.Store
	reports chan *natsgo.Msg
}

// lead returns nil once a replay is complete.
func (w *Worker) lead(ctx context.Context) error {
	store, err := w.openLane(ctx, rosterLane, false)
	if err != nil {
		return err
	}
	defer store.Close()
	l := &leader{Worker: w, roster: newRoster(w.program.Assigner()), store: store, reports: make(chan *natsgo.Msg, 4*maxItems)}
	w.found.Store(new(Backlog))
	defer w.found.Store(nil)
	return unlessFenced(ctx, store, flow.Guard(func() error { return l.run(ctx) }))
}

// unlessFenced replaces an error by ErrFenced if another worker has taken the lane over,
// because that can make a run fail in any way.
func unlessFenced(ctx context.Context, store *natsstore.Store, err error) error {
	if err != nil && ctx.Err() == nil && errors.Is(store.Confirm(ctx), checkpoint.ErrFenced) {
		return checkpoint.ErrFenced
	}
	return err
}

func (l *leader) run(ctx context.Context) error {
	err := l.load(ctx, l.store)
	if err == nil && l.Items == 0 && !l.Sealed {
		// Outputs check most thoroughly for lane 0, so it runs once, before any other.
		err = l.runEmptyLane(ctx, 0, filesink.DeferredPublish{Phase: filesink.Hold})
	}
	if err == nil && !l.Sealed {
		err = l.distribute(ctx)
	}
	if err != nil {
		return err
	}
	return l.complete(ctx)
}

// distribute returns nil once a replay's items are all done.
func (l *leader) distribute(ctx context.Context) error {
	subscription, err := l.conn.ChanSubscribe(l.subject("report"), l.reports)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }() // it fails only with the connection
	group, ctx := errgroup.WithContext(ctx)
	listed := make(chan struct{}, 1)
	group.Go(func() error {
		return flow.Guard(func() error {
			return l.assigner.Run(ctx, func(changes []filesource.Change) {
				l.add(changes)
				select {
				case listed <- struct{}{}:
				default:
				}
			})
		})
	})
	group.Go(func() error { return flow.Guard(func() error { return l.follow(ctx, listed) }) })
	return group.Wait()
}

// follow reacts to listings, reports and time. It returns nil once a replay has nothing left to do.
func (l *leader) follow(ctx context.Context, listed <-chan struct{}) error {
	ticks := time.NewTicker(heartbeatPeriod)
	defer ticks.Stop()
	for anyListing, caughtUp := false, false; ; {
		select {
		case <-listed:
			anyListing = true
		case message := <-l.reports:
			l.takeReport(message)
		case <-ticks.C:
			l.logTransient(ctx, cmp.Or(l.requeue(ctx), l.takeRedo(ctx)))
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := l.advance(ctx); err != nil {
			return err
		}
		items, waiting := l.outstanding()
		l.found.Store(&waiting)
		if !anyListing || caughtUp || len(items) > 0 || waiting != (Backlog{}) {
			continue
		}
		caughtUp = true
		if l.mode == job.Replay {
			return nil
		}
		l.log.Info("caught up")
	}
}

func (l *leader) takeReport(message *natsgo.Msg) {
	// A report that cannot be read counts as lost, and requeue makes up for it.
	if done, err := decode[report](message.Data); err == nil {
		l.finish(done)
	}
}

func (l *leader) takeReports() {
	for len(l.reports) > 0 {
		l.takeReport(<-l.reports)
	}
}

// advance saves the roster, and queues the items that can be made.
func (l *leader) advance(ctx context.Context) error {
	l.takeReports()
	items, unsaved := l.newItems()
	if len(unsaved) == 0 {
		return nil
	}
	if err := l.store.Save(ctx, unsaved); err != nil {
		return err
	}
	l.logTransient(ctx, l.enqueue(ctx, items))
	return nil
}

// requeue makes up for lost items and lost reports: an item that is done is only reported again.
func (l *leader) requeue(ctx context.Context) error {
	if items, _ := l.outstanding(); len(items) == 0 {
		return nil
	}
	queued, err := l.queued(ctx)
	if err != nil {
		return err
	}
	l.takeReports()
	items, _ := l.outstanding()
	return l.enqueue(ctx, slices.DeleteFunc(items, func(it *item) bool { return queued[l.subjectOf(it)] > 0 }))
}

// takeRedo runs the lanes in which Redo has marked files.
func (l *leader) takeRedo(ctx context.Context) error {
	lanes, revision, err := get[[]int](ctx, l.state, redoKey)
	if err != nil || revision == 0 {
		return err
	}
	busy := l.redo(lanes)
	if err := l.advance(ctx); err != nil || len(busy) == len(lanes) {
		return err
	}
	if len(busy) > 0 {
		return set(ctx, l.state, redoKey, busy, revision)
	}
	return l.state.Delete(ctx, redoKey, jetstream.LastRevision(revision))
}

// complete makes a replay's output visible. Each step may be repeated by the next leader.
func (l *leader) complete(ctx context.Context) error {
	l.Sealed = true
	delta := checkpoint.Delta{}
	delta.Put(totalsTable, totalsKey, encode(l.totals))
	if err := l.store.Save(ctx, delta); err != nil {
		return err
	}
	released := new(filesink.Released)
	err := eachLane(ctx, l.LastLane, func(ctx context.Context, lane int) error {
		return l.runEmptyLane(ctx, lane, filesink.DeferredPublish{Phase: filesink.Release, Released: released})
	})
	if err == nil {
		err = l.runEmpty(ctx, l.store, filesink.DeferredPublish{Phase: filesink.Complete, Released: released})
	}
	if err != nil {
		return err
	}
	err = retryRequest(ctx, func(ctx context.Context) error {
		_, err := l.state.Put(ctx, completeKey, encode(time.Now()))
		return err
	})
	if err != nil {
		return fmt.Errorf("the output is committed, but the other workers cannot be told: %w", err)
	}
	_ = l.conn.Publish(l.subject("complete"), nil) // they also look for the key
	return nil
}

func (l *leader) runEmptyLane(ctx context.Context, lane int, publish filesink.DeferredPublish) error {
	store, err := l.openLane(ctx, lane, false)
	if err != nil {
		return err
	}
	defer store.Close()
	return unlessFenced(ctx, store, l.runEmpty(ctx, store, publish))
}

// runEmpty runs the job on no files, for what its outputs do as they open.
func (l *leader) runEmpty(ctx context.Context, store checkpoint.Store, publish filesink.DeferredPublish) error {
	j, err := l.build(store, new(filesource.Assignment), publish)
	if err != nil {
		return err
	}
	return j.Run(ctx)
}

func eachLane(ctx context.Context, last int, visit func(ctx context.Context, lane int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(lanesAtOnce)
	for lane := rosterLane + 1; lane <= last; lane++ {
		group.Go(func() error { return visit(ctx, lane) })
	}
	return group.Wait()
}
