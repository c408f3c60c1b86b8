package cluster

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesource"
)

// errComplete ends the workers of a replay.
var errComplete = errors.New("the replay is complete")

// A Worker is this process's share of a cluster.
type Worker struct {
	*cluster
	// Completed is when the replay was, if that was before this worker joined.
	Completed time.Time

	plan   *job.Plan
	mode   job.Mode
	id     string
	joined time.Time
	queue  jetstream.Consumer
	// found is nil unless it leads. It is a copy, so that a long listing cannot delay a heartbeat.
	found atomic.Pointer[Backlog]
	// troubled is when a failure to reach JetStream was last logged, in Unix seconds.
	troubled atomic.Int64

	// current is the item that it is working on, or nil.
	current atomic.Pointer[item]
}

// Close lets go of the connection.
func (w *Worker) Close() { w.conn.Close() }

// Run works until ctx ends, when it returns ctx's cause, or until a replay is complete.
func (w *Worker) Run(ctx context.Context) error {
	if !w.Completed.IsZero() {
		return nil
	}
	ctx, end := w.untilDenied(ctx)
	defer end(nil)
	if w.mode == job.Replay {
		if _, err := w.conn.Subscribe(w.subject("complete"), func(*natsgo.Msg) { end(errComplete) }); err != nil {
			return err
		}
	}
	var present sync.WaitGroup
	present.Go(func() { w.attend(ctx, end) })
	err := w.work(ctx)
	end(err)
	present.Wait()
	w.leave(context.WithoutCancel(ctx))
	if cause := context.Cause(ctx); errors.Is(cause, errComplete) {
		return nil
	} else if errors.Is(err, ctx.Err()) {
		return cause
	}
	return err
}

// build makes the job for one run of a lane.
func (w *Worker) build(store checkpoint.Store, share *filesource.Share, joint filesink.Joint) (*job.Job, error) {
	options := job.Options{Store: store, Share: share}
	if share.Final = w.mode == job.Replay; share.Final {
		options.Joint = &joint
	}
	return w.plan.Build(options)
}

// trouble logs, once in a while, an error that the next attempt may not have.
func (w *Worker) trouble(ctx context.Context, err error) {
	const quiet = 60
	if now := time.Now().Unix(); err != nil && ctx.Err() == nil && now >= w.troubled.Load()+quiet {
		w.troubled.Store(now)
		w.log.Warn("waiting for JetStream; nothing is lost meanwhile", zap.String("cause", err.Error()))
	}
}

// Summary accounts for what this worker has done so far.
func (w *Worker) Summary() job.Summary {
	summary := w.plan.Snapshot().Summary
	summary.Seconds = time.Since(w.joined).Round(time.Millisecond).Seconds()
	return summary
}

// Unreachable names what the worker is waiting for.
func (w *Worker) Unreachable() []string {
	if !w.conn.IsConnected() {
		return []string{"cluster"}
	}
	return w.plan.Snapshot().Unreachable()
}

func (w *Worker) describe() Presence {
	p := Presence{PID: os.Getpid(), Joined: w.joined.UTC(), Summary: w.Summary(), Unreachable: w.Unreachable()}
	p.Host, _ = os.Hostname() // it is only shown
	if found := w.found.Load(); found != nil {
		p.Leader, p.Found = true, *found
	}
	if it := w.current.Load(); it != nil {
		for _, f := range it.Files {
			p.Reading.add(f, 1)
		}
	}
	return p
}
