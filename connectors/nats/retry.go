package nats

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
)

// answerTimeout is how long a server may be silent before it is asked again.
const answerTimeout = 5 * time.Second

// retry repeats try for as long as its errors are temporary.
func (l *link) retry(ctx context.Context, try func() error) error {
	start := time.Now()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		err := try()
		if err == nil && pause > 2*time.Millisecond {
			l.outage.end()
		}
		if err == nil || !isTemporary(err) {
			return err
		}
		// A server answers a request that it forbids only on the side.
		if last := l.conn.LastError(); isUnanswered(err) && errors.Is(last, nats.ErrPermissionViolation) {
			return fmt.Errorf("%w; grant that to this NATS user", last)
		}
		if ctx.Err() == nil && (l.conn == nil || time.Since(start) > time.Second) {
			l.outage.begin(explain(err), isUnanswered(err))
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return fmt.Errorf("%w while waiting for NATS: %w", ctx.Err(), explain(err))
		}
	}
}

// ask makes one exchange with the server. It gives up after answerTimeout, or
// once the connection that would carry the answer is gone.
func ask[T any](ctx context.Context, l *link, exchange func(context.Context) (T, error)) (T, error) {
	ctx, timeOut := context.WithTimeout(ctx, answerTimeout)
	defer timeOut()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	const glance = 100 * time.Millisecond
	session := l.session()
	defer time.AfterFunc(glance, func() {
		for l.conn.IsConnected() && l.session() == session {
			select {
			case <-time.After(glance):
			case <-ctx.Done():
				return
			}
		}
		giveUp(nats.ErrDisconnected)
	}).Stop()
	result, err := exchange(ctx)
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), nats.ErrDisconnected) {
		err = nats.ErrDisconnected
	}
	return result, err
}

// An outage reports waiting: one line as it begins and one as it ends.
type outage struct {
	log   *zap.Logger
	stats *flow.StageStats

	mu       sync.Mutex
	reported bool
	quiet    time.Time // until then a full stream is not logged again, since that comes and goes
}

func (o *outage) begin(cause error, down bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stats.Down.Store(down)
	if !o.reported && (down || time.Now().After(o.quiet)) {
		o.reported, o.quiet = true, time.Now().Add(time.Minute)
		o.log.Warn("waiting for NATS; nothing is lost meanwhile", zap.String("cause", cause.Error()))
	}
}

func (o *outage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stats.Down.Store(false)
	if o.reported {
		o.reported = false
		o.log.Info("no longer waiting for NATS")
	}
}
