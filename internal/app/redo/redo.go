// Package redo sends a pipeline's rejected records through it again, each exactly once.
//
// The rejects are read back from where they were written. Each request begins a round, and
// each reject carries the number of the round in which it was written. So a round takes the
// rejects of earlier rounds and never its own, and the state needs only a few numbers.
//
//	redo.go     rounds and requests
//	source.go   the source that gives one input its rejects
//	store.go    reading the rejects back
//	trail.go    what steps and outputs add to a record's trail, and how they follow it
package redo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
)

const (
	stageID   = "redo"
	roundsKey = "rounds"
)

// rounds is what the state keeps. The rejects of the rounds from Finished up to, but not
// including, Current are due.
type rounds struct{ Current, Finished int }

func loadRounds(ctx context.Context, store checkpoint.Store) (r rounds, err error) {
	saved, err := store.Get(ctx, "stage/"+stageID, roundsKey)
	if err != nil || saved == nil {
		return r, err
	}
	if json.Unmarshal(saved, &r) != nil {
		return r, fmt.Errorf("the state's record of redo --rejects: %w", checkpoint.ErrDamaged)
	}
	return r, nil
}

func (r rounds) encode() []byte {
	text, _ := json.Marshal(r) // it has only numbers
	return text
}

// Request has the next run on a store send the rejects again. No pipeline may be running on it.
func Request(ctx context.Context, store checkpoint.Store) error {
	r, err := loadRounds(ctx, store)
	if err != nil {
		return err
	}
	r.Current++
	delta := checkpoint.Delta{}
	delta.Put("stage/"+stageID, roundsKey, r.encode())
	return store.Save(ctx, delta)
}

// Pending reports whether a store has a request that no run has finished.
func Pending(ctx context.Context, store checkpoint.Store) (bool, error) {
	r, err := loadRounds(ctx, store)
	return r.Finished < r.Current, err
}

// A Result counts the records of a request.
type Result struct {
	// Sent went through the pipeline, which then made Rejected rejects of them.
	Sent, Rejected int64
	// Left cannot be sent by themselves, and are among the new rejects as they were.
	Left int64
}

// ErrNotRunning reports that the pipeline has not started, or has ended.
var ErrNotRunning = errors.New("the pipeline is not running")

// A Redo is the part of one pipeline that redoes rejects. All its methods but Request are
// called while the pipeline is built. Those do nothing on a nil *Redo.
type Redo struct {
	stage   *flow.Stage
	store   Store
	sink    *flow.Stage // that of the rejects
	sources []*source
	outputs []string
	// repeats counts the steps that make several records of one. remembers says that a step
	// keeps something of the records that it passes on.
	repeats   int
	remembers bool

	mu        sync.Mutex
	running   bool
	rounds    rounds
	requested bool // a round begins at the next barrier
	visible   int  // the rejects of the rounds before it can be read
	committed int  // the Finished that is committed
	result    Result
	reported  Result        // that of the round that finished last
	failure   error         // why the rejects could not be read
	changed   chan struct{} // closed when any of the above changes
}

// New adds a Redo to a pipeline that has state, and whose rejects go to a store.
func New(p *flow.Pipeline, store Store) *Redo {
	r := &Redo{stage: p.Stage(stageID), store: store, changed: make(chan struct{})}
	r.stage.OnRecovered(func(ctx context.Context) error {
		saved, err := loadRounds(ctx, p.Store())
		r.update(func() { r.running, r.rounds, r.visible, r.committed = true, saved, saved.Finished, saved.Finished })
		r.stage.OnClose(func() error {
			r.update(func() { r.running = false })
			return nil
		})
		if saved.Finished < saved.Current {
			r.stage.CheckpointBy(time.Now())
		}
		return err
	})
	return r
}

func (r *Redo) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

// await waits until done, which is called with the lock held, is true.
func (r *Redo) await(ctx context.Context, done func() bool) error {
	for {
		r.mu.Lock()
		ok, changed := done(), r.changed
		r.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Request has the running pipeline send its rejects again, and waits until that is committed.
func (r *Redo) Request(ctx context.Context) (result Result, err error) {
	if slices.ContainsFunc(r.sources, func(s *source) bool { return !s.Watch }) {
		return result, errors.New("a process that ends with its input has the state: ask again once it has ended")
	}
	var round int
	r.update(func() {
		if r.running {
			r.requested, r.failure, round = true, nil, r.rounds.Current+1
		}
	})
	if round == 0 {
		return result, ErrNotRunning
	}
	r.stage.CheckpointBy(time.Now())
	waited := r.await(ctx, func() bool {
		result, err = r.reported, r.failure
		if r.committed < round && !r.running {
			err = errors.New("the pipeline has stopped before it was done; its next run goes on")
			if r.requested {
				err = ErrNotRunning
			}
		}
		return r.committed >= round || err != nil
	})
	return result, errors.Join(err, waited)
}

// Write ends the pipeline's rejects in a sink, after it has completed their trails.
func (r *Redo) Write(rejects flow.Stream[flow.Reject], to func(flow.Stream[flow.Reject]) *flow.Stage) *flow.Stage {
	if r == nil {
		return to(rejects)
	}
	r.sink = to(flow.Serial(rejects, r.stamp))
	return r.sink
}

func (r *Redo) stamp(_ context.Context, in, out *flow.Batch[flow.Reject]) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	out.Items, out.Origins = append(out.Items, in.Items...), in.Origins
	for i := range out.Items {
		trail := &out.Items[i].Trail
		if trail.Earlier != nil {
			r.result.Rejected++
			*trail = continued(*trail)
		}
		trail.State, trail.Round = r.stage.Pipeline().Store().Owner().ID, r.rounds.Current
	}
	if in.Barrier != nil {
		r.checkpoint(in.Barrier)
	}
	return nil
}

// checkpoint begins and ends rounds. The lock is held.
func (r *Redo) checkpoint(barrier *flow.Barrier) {
	before := r.rounds
	if r.requested {
		r.requested = false
		r.rounds.Current++
	}
	reached := r.rounds.Current
	for _, s := range r.sources {
		reached = min(reached, s.reached)
	}
	r.rounds.Finished = max(r.rounds.Finished, reached)
	now, result := r.rounds, r.result
	if now == before && r.visible == now.Current {
		return
	}
	r.stage.Put(roundsKey, now.encode())
	if r.visible < now.Current {
		filesink.Roll(r.sink)
	}
	if now.Finished > before.Finished {
		r.result = Result{}
	}
	barrier.AfterCommit(func(context.Context) error {
		r.update(func() {
			r.visible = now.Current
			if now.Finished > before.Finished {
				r.committed, r.reported = now.Finished, result
				r.stage.Log().Info("sent the rejected records through again",
					zap.Int64("records", result.Sent), zap.Int64("rejected_again", result.Rejected), zap.Int64("left", result.Left))
			}
		})
		return nil
	})
}
