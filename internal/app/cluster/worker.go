package cluster

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesource"
)

// errComplete ends the workers of a replay.
var errComplete = errors.New("the replay is complete")

// A Worker is this process as a member of a cluster.
type Worker struct {
	*cluster
	// Completed is when the replay finished, if that was before this worker joined.
	Completed time.Time

	program *job.Program
	mode    job.Mode
	id      string
	joined  time.Time
	queue   jetstream.Consumer
	// shuffles is nil if no step has state.
	shuffles *shuffleStream
	// hosting is the lanes of the partitions that it runs.
	hosting atomic.Pointer[[]int]
	// found is the leader's unassigned files, and nil on other workers. It is a copy, so
	// that a long listing cannot delay a heartbeat.
	found atomic.Pointer[Backlog]
	// lastLogged is when a failure to reach JetStream was last logged, in Unix seconds.
	lastLogged atomic.Int64

	// current is the item that it is working on, or nil.
	current atomic.Pointer[item]
}

// Close closes the connection.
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
	if w.shuffles != nil {
		placements := make(chan *natsgo.Msg, 64)
		if _, err := w.conn.ChanSubscribe(w.subject("placement"), placements); err != nil {
			return err
		}
		present.Go(func() { w.host(ctx, placements, end) })
	}
	present.Go(func() { w.heartbeat(ctx, end) })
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

// build makes the job for one run of a lane. Only a replay defers its output.
func (w *Worker) build(part *job.Program, options job.Options, publish filesink.DeferredPublish) (*job.Job, error) {
	options.Assignment = cmp.Or(options.Assignment, new(filesource.Assignment))
	if w.mode == job.Replay {
		options.Assignment.Final, options.Publish = true, &publish
	}
	return part.Build(options)
}

// logTransient logs an error that may go away by itself, at most once a minute. err may be nil.
func (w *Worker) logTransient(ctx context.Context, err error) {
	const intervalSeconds = 60
	if now := time.Now().Unix(); err != nil && ctx.Err() == nil && now >= w.lastLogged.Load()+intervalSeconds {
		w.lastLogged.Store(now)
		w.log.Warn("waiting for JetStream; nothing is lost meanwhile", zap.String("cause", err.Error()))
	}
}

// Summary counts what this worker has done so far.
func (w *Worker) Summary() job.Summary {
	summary := w.program.Snapshot().Summary
	summary.Seconds = time.Since(w.joined).Round(time.Millisecond).Seconds()
	return summary
}

// Unreachable names what the worker is waiting for.
func (w *Worker) Unreachable() []string {
	if !w.conn.IsConnected() {
		return []string{"cluster"}
	}
	return w.program.Snapshot().Unreachable()
}

func (w *Worker) describe() Presence {
	p := Presence{ID: w.id, PID: os.Getpid(), Joined: w.joined.UTC(), Summary: w.Summary(), Unreachable: w.Unreachable(), Status: w.program.Status()}
	p.Host, _ = os.Hostname() // it is only shown
	if found := w.found.Load(); found != nil {
		p.Leader, p.Found = true, *found
	}
	if lanes := w.hosting.Load(); lanes != nil {
		p.Partitions = *lanes
	}
	if it := w.current.Load(); it != nil {
		for _, f := range it.Files {
			p.Reading.add(f, 1)
		}
	}
	return p
}
