package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/filesource"
)

// Redo has a cluster read the chosen files again. It returns how many they are,
// and whether a worker is running.
func Redo(ctx context.Context, s *spec.Spec, selection filesource.Selection) (count int, running bool, err error) {
	c, r, err := connectAsClient(ctx, s)
	if err != nil {
		return 0, false, err
	}
	defer c.conn.Close()
	if definition, _, err := get[[]string](ctx, c.state, definitionKey); err != nil {
		return 0, false, err
	} else if slices.Contains(definition, job.Replay.String()) {
		return 0, false, job.Refuse(errors.New("a replay's output is committed once: replay those files under another --name, to another output"))
	}
	var mu sync.Mutex
	var lanes []int
	err = eachLane(ctx, r.lanes, func(ctx context.Context, lane int) error {
		chosen, err := c.redoIn(ctx, lane, selection)
		mu.Lock()
		defer mu.Unlock()
		count += chosen
		if chosen > 0 {
			lanes = append(lanes, lane)
		}
		return err
	})
	if len(lanes) == 0 {
		return 0, false, err
	}
	err = errors.Join(err, retryRequest(ctx, func(ctx context.Context) error {
		workers, _ := c.workers(ctx) // this only affects the message
		running = len(workers) > 0
		earlier, revision, err := get[[]int](ctx, c.state, redoKey)
		if err != nil {
			return err
		}
		return set(ctx, c.state, redoKey, append(earlier, lanes...), revision)
	}))
	return count, running, err
}

// redoIn marks the chosen files of one lane. It first looks whether there are any,
// because taking the lane over interrupts its worker.
func (c *cluster) redoIn(ctx context.Context, lane int, selection filesource.Selection) (count int, err error) {
	err = c.withLane(ctx, lane, true, func(store checkpoint.Store) (err error) {
		count, err = filesource.Redo(ctx, dryRun{store}, selection)
		return err
	})
	if err != nil || count == 0 {
		return count, err
	}
	// A worker may take the lane back before the change is saved.
	whileFenced := retry.Policy{
		Temporary:  func(err error) bool { return errors.Is(err, checkpoint.ErrFenced) },
		FirstPause: time.Millisecond, MaxPause: heartbeatPeriod,
	}
	err = whileFenced.Do(ctx, func(ctx context.Context) error {
		return c.withLane(ctx, lane, false, func(store checkpoint.Store) (err error) {
			count, err = filesource.Redo(ctx, store, selection)
			return err
		})
	})
	return count, err
}

// dryRun is a store that drops every change.
type dryRun struct{ checkpoint.Store }

func (dryRun) Save(context.Context, checkpoint.Delta) error { return nil }
