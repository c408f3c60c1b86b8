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

const (
	// lanesAtOnce is how many lanes are visited together, when all have to be.
	lanesAtOnce = 16
	// maxWaiting is how many files a first listing may be ahead of the workers.
	maxWaiting = 200_000
)

// A leader finds files and queues them in items, for as long as its worker has the lease.
type leader struct {
	*Worker
	// rosters has one for each input, and listed says which inputs this leader has listed.
	rosters []*roster
	listed  []bool
	placer  *placer
	store   checkpoint.Store
	reports chan *natsgo.Msg

	// begun says that the partitions know of the present round. The listings in inRound wait for its end.
	begun   bool
	inRound []chan struct{}
	// The listings in ahead wait until fewer files do.
	ahead []chan struct{}
}

// lead returns nil once a replay is complete.
func (w *Worker) lead(ctx context.Context) error {
	store, err := w.openLane(ctx, rosterLane, false)
	if err != nil {
		return err
	}
	defer store.Close()
	l := &leader{Worker: w, placer: &placer{Worker: w}, store: store, reports: make(chan *natsgo.Msg, 4*maxItems)}
	for input, assigner := range w.program.Assigners() {
		l.rosters, l.listed = append(l.rosters, newRoster(input, assigner, store)), append(l.listed, false)
	}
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
	for _, r := range l.rosters {
		if err := r.load(ctx); err != nil {
			return err
		}
	}
	if first := l.rosters[0]; first.Items == 0 && !first.Sealed {
		// Outputs check most thoroughly for lane 0, so it runs once, before any other.
		if err := l.runEmptyLane(ctx, 0, filesink.DeferredPublish{Phase: filesink.Hold}); err != nil {
			return err
		}
	}
	if err := l.process(ctx); err != nil {
		return err
	}
	return l.complete(ctx)
}

// process returns nil once all of a replay's output is committed, and only has to be shown.
func (l *leader) process(ctx context.Context) error {
	subscription, err := l.conn.ChanSubscribe(l.subject("report"), l.reports)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }() // it fails only with the connection
	defer l.placer.start(ctx)()
	if first := l.rosters[0]; !first.Sealed {
		if err := l.distribute(ctx); err != nil {
			return err
		}
		first.Sealed = true
		if err := l.saveTotals(ctx); err != nil {
			return err
		}
	}
	return l.drain(ctx)
}

// distribute returns nil once a replay's items are all done.
func (l *leader) distribute(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	listings := make(chan listing)
	for input, r := range l.rosters {
		report := func(findings filesource.Findings) {
			found := listing{input, findings, make(chan struct{})}
			select {
			case listings <- found:
			case <-ctx.Done():
			}
			select {
			case <-found.taken:
			case <-ctx.Done():
			}
		}
		group.Go(func() error { return flow.Guard(func() error { return r.assigner.Run(ctx, report) }) })
	}
	group.Go(func() error { return flow.Guard(func() error { return l.follow(ctx, listings) }) })
	return group.Wait()
}

// follow reacts to listings, reports and time. It returns nil once a replay has nothing left to do.
func (l *leader) follow(ctx context.Context, listings <-chan listing) error {
	if err := l.resumeRounds(ctx); err != nil {
		return err
	}
	ticks := time.NewTicker(heartbeatPeriod)
	defer ticks.Stop()
	for caughtUp := false; ; {
		select {
		case found := <-listings:
			if err := l.take(ctx, found); err != nil {
				return err
			}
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
		if waiting.Files < maxWaiting {
			l.ahead = resume(l.ahead)
		}
		if slices.Contains(l.listed, false) || len(items) > 0 || waiting != (Backlog{}) {
			continue
		}
		if err := l.endRound(ctx); err != nil || l.mode == job.Replay {
			return err
		}
		if !caughtUp {
			caughtUp = true
			l.log.Info("caught up")
		}
	}
}

// outstanding returns the items that are out, and the files that are in none yet.
func (l *leader) outstanding() (items []*item, waiting Backlog) {
	for _, r := range l.rosters {
		own, backlog := r.outstanding()
		items, waiting = append(items, own...), Backlog{waiting.Files + backlog.Files, waiting.Bytes + backlog.Bytes}
	}
	return items, waiting
}

func (l *leader) takeReport(message *natsgo.Msg) {
	switch done, err := decode[report](message.Data); {
	case err != nil: // it counts as lost, and requeue makes up for it
	case done.Number == 0:
		l.placer.drained.Store(done.Lane, true)
	case inputOf(done.Lane) < len(l.rosters):
		l.rosters[inputOf(done.Lane)].finish(done)
	}
}

func (l *leader) takeReports() {
	for len(l.reports) > 0 {
		l.takeReport(<-l.reports)
	}
}

// advance saves the rosters, and queues the items that can be made.
func (l *leader) advance(ctx context.Context) error {
	l.takeReports()
	for _, r := range l.rosters {
		items, err := r.advance(ctx, l.round())
		if err != nil {
			return err
		} else if len(items) == 0 {
			continue
		}
		if err := l.beginRound(ctx); err != nil {
			return err
		}
		l.logTransient(ctx, l.enqueue(ctx, items))
	}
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
	var busy []int
	for _, r := range l.rosters {
		busy = append(busy, r.redo(lanes)...)
	}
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
	lanes := l.partitions()
	for _, r := range l.rosters {
		lanes = append(lanes, r.usedLanes()...)
	}
	released := new(filesink.Released)
	err := eachLane(ctx, lanes, func(ctx context.Context, lane int) error {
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
	j, err := l.build(l.program.Outputs(), job.Options{Store: store}, publish)
	if err != nil {
		return err
	}
	return j.Run(ctx)
}

func eachLane(ctx context.Context, lanes []int, visit func(ctx context.Context, lane int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(lanesAtOnce)
	for _, lane := range lanes {
		group.Go(func() error { return visit(ctx, lane) })
	}
	return group.Wait()
}
