package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/retry"
)

// work takes items, one at a time, until ctx ends or one cannot be done.
func (w *Worker) work(ctx context.Context) error {
	for ctx.Err() == nil {
		message, err := w.fetch(ctx)
		if message != nil {
			if err := w.take(ctx, message); err != nil {
				return err
			}
			continue
		}
		w.logTransient(ctx, err)
		if err != nil && retry.Sleep(ctx, heartbeatPeriod/10) {
			_, _ = w.openQueue(ctx) // creates the queue again if it was lost; the leader refills it
		}
	}
	return ctx.Err()
}

// fetch waits briefly for an item, and returns nil if none comes. The wait is short
// because a request is lost without notice when its server fails.
func (w *Worker) fetch(ctx context.Context) (jetstream.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*heartbeatPeriod)
	defer cancel()
	message, err := w.queue.Next(jetstream.FetchContext(ctx))
	if errors.Is(err, natsgo.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return message, err
}

// take runs an item and reports the result. The report and the acknowledgement may be
// lost: the item then comes again, and its lane shows that it is done.
func (w *Worker) take(ctx context.Context, message jetstream.Msg) error {
	// This keeps the item from going to another worker, also while this one is stopping.
	stop := everyHeartbeat(context.WithoutCancel(ctx), func(context.Context) { _ = message.InProgress() })
	done, err := w.runItem(ctx, message.Data())
	stop()
	switch {
	case err == nil:
		_ = w.conn.Publish(w.subject("report"), encode(done))
		_ = message.Ack()
	case errors.Is(err, checkpoint.ErrFenced):
		w.log.Warn("another worker has taken this one's files over")
		return nil
	default:
		_ = message.Nak()
	}
	return err
}

// everyHeartbeat calls f in the background, first after one period. stop waits for the last call to end.
func everyHeartbeat(ctx context.Context, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for retry.Sleep(ctx, heartbeatPeriod) {
			f(ctx)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (w *Worker) runItem(ctx context.Context, encoded []byte) (report, error) {
	received := time.Now()
	it, err := decode[item](encoded)
	if err != nil {
		return report{}, err
	}
	if err := w.checkDefinition(ctx); err != nil {
		return report{}, err
	}
	a := &attempt{Worker: w, item: &it}
	defer a.close()
	err = a.run(ctx)
	w.log.Debug("took an item", zap.Int("lane", it.Lane), zap.Int("files", len(it.Files)), zap.Duration("took", time.Since(received)), zap.Error(err))
	return report{it.Lane, it.Number, a.Again}, err
}
