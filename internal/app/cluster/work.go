package cluster

import (
	"context"
	"errors"
	"slices"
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
		} else if w.trouble(ctx, err); err != nil && retry.Sleep(ctx, beat/10) {
			_, _ = w.openQueue(ctx) // in case it was lost, which loses no work
		}
	}
	return ctx.Err()
}

// fetch returns nil if nothing comes for a while, since a server that fails takes the request with it.
func (w *Worker) fetch(ctx context.Context) (jetstream.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*beat)
	defer cancel()
	message, err := w.queue.Next(jetstream.FetchContext(ctx))
	if errors.Is(err, natsgo.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return message, err
}

// take does an item. No answer to the queue needs to arrive: at worst the item
// comes again, and is found done.
func (w *Worker) take(ctx context.Context, message jetstream.Msg) error {
	stop := keep(message)
	done, err := w.do(ctx, message.Data())
	switch stop(); {
	case err == nil:
		_, _ = w.conn.Publish(w.subject("report"), encode(done)), message.Ack()
	case errors.Is(err, checkpoint.ErrFenced):
		w.log.Warn("another worker has taken this one's files over")
		return nil
	default:
		_ = message.Nak()
	}
	return err
}

// keep holds a message back from other workers, until stop is called.
func keep(message jetstream.Msg) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for retry.Sleep(ctx, beat) {
			_ = message.InProgress()
		}
	}()
	return func() {
		cancel()
		<-ended
	}
}

func (w *Worker) do(ctx context.Context, encoded []byte) (report, error) {
	received := time.Now()
	it, err := decode[item](encoded)
	if err != nil {
		return report{}, err
	}
	// A worker that was frozen may have slept through a --redefine.
	if saved, revision, err := get[[]string](ctx, w.state, definitionKey); err == nil && revision != 0 && !slices.Equal(saved, w.plan.Definition()) {
		return report{}, differing(saved, w.plan.Definition())
	}
	a := &attempt{Worker: w, item: &it}
	defer a.close()
	err = a.run(ctx)
	w.log.Debug("took an item", zap.Int("lane", it.Lane), zap.Int("files", len(it.Files)), zap.Duration("took", time.Since(received)), zap.Error(err))
	return report{it.Lane, it.Number, a.Again}, err
}
