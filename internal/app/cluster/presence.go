package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/base/retry"
)

// The keys of the presence bucket.
const (
	leaseKey     = "leader"
	workerPrefix = "worker."
)

// A Presence is a worker's description of itself, as of its last heartbeat.
type Presence struct {
	ID     string    `json:"-"`
	Host   string    `json:"host"`
	PID    int       `json:"pid"`
	Joined time.Time `json:"joined"`
	Leader bool      `json:"leader"`
	// Reading is the files of its item. Found is the files that a leader has not yet assigned.
	Reading Backlog `json:"reading"`
	Found   Backlog `json:"-"`
	// Partitions are the lanes of those that it runs.
	Partitions  []int       `json:"partitions,omitempty"`
	Unreachable []string    `json:"unreachable,omitempty"`
	Summary     job.Summary `json:"this_run"`
	Status      job.Status  `json:"pipeline"`
}

// heartbeat shows that the worker is alive until ctx ends, and runs the leader while
// the worker holds the lease.
func (w *Worker) heartbeat(ctx context.Context, end context.CancelCauseFunc) {
	var resign func() // nil unless it leads
	deposed := make(chan struct{}, 1)
	for {
		holds, err := w.renewLease(ctx)
		switch {
		case holds && resign == nil:
			resign = w.startLeading(ctx, end, deposed)
		case resign != nil && (len(deposed) > 0 || !holds && err == nil):
			resign()
			resign = nil
		}
		_, putErr := w.presence.Put(ctx, workerPrefix+w.id, encode(w.describe()))
		w.logTransient(ctx, putErr)
		if w.mode == job.Replay {
			if _, revision, _ := get[time.Time](ctx, w.state, completeKey); revision != 0 {
				end(errComplete)
			}
		}
		if !retry.Sleep(ctx, heartbeatPeriod) {
			break
		}
	}
	if resign != nil {
		resign()
	}
}

// startLeading runs the leader until resign is called. It signals deposed if another
// leader fences this one.
func (w *Worker) startLeading(ctx context.Context, end context.CancelCauseFunc, deposed chan struct{}) (resign func()) {
	w.log.Info("this worker now finds the input")
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		switch err := w.lead(ctx); {
		case errors.Is(err, checkpoint.ErrFenced):
			deposed <- struct{}{}
		case err == nil || ctx.Err() == nil:
			end(cmp.Or(err, errComplete))
		}
	}()
	return func() {
		cancel()
		<-ended
		if len(deposed) > 0 {
			<-deposed
		}
	}
}

// renewLease takes or keeps the lease. After an error, who holds it is unknown.
func (w *Worker) renewLease(ctx context.Context) (holds bool, err error) {
	holder, revision, err := get[string](ctx, w.presence, leaseKey)
	if err != nil || revision != 0 && holder != w.id {
		return false, err
	}
	err = set(ctx, w.presence, leaseKey, w.id, revision)
	return err == nil, err
}

// leave deletes the worker's lease and presence, so that the others need not wait for them to expire.
func (w *Worker) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatPeriod)
	defer cancel()
	if holder, revision, _ := get[string](ctx, w.presence, leaseKey); holder == w.id {
		_ = w.presence.Delete(ctx, leaseKey, jetstream.LastRevision(revision))
	}
	_ = w.presence.Delete(ctx, workerPrefix+w.id)
}

// absent reports whether a worker is known to have stopped its heartbeat.
func (c *cluster) absent(ctx context.Context, id string) bool {
	_, revision, err := get[Presence](ctx, c.presence, workerPrefix+id)
	return revision == 0 && err == nil
}

// workers returns those that are present, oldest first.
func (c *cluster) workers(ctx context.Context) ([]Presence, error) {
	workers := []Presence{}
	keys, err := c.presence.Keys(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoKeysFound) {
		return nil, err
	}
	for _, key := range keys {
		if !strings.HasPrefix(key, workerPrefix) {
			continue
		}
		if p, revision, err := get[Presence](ctx, c.presence, key); err != nil {
			return nil, err
		} else if revision != 0 {
			workers = append(workers, p)
		}
	}
	slices.SortFunc(workers, func(a, b Presence) int { return a.Joined.Compare(b.Joined) })
	return workers, nil
}
