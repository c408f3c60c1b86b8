package nats

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
)

// answerTimeout is how long a server may be silent before it is asked again.
const answerTimeout = 5 * time.Second

// JetStream's error codes, where the client has no name for them.
const (
	codeAccountFull   jetstream.ErrorCode = 10002
	codeNoPeers       jetstream.ErrorCode = 10005
	codeNoResources   jetstream.ErrorCode = 10023
	codeOverlap       jetstream.ErrorCode = 10065
	codeStoreFailed   jetstream.ErrorCode = 10077
	codeIDInFlight    jetstream.ErrorCode = 10158
	codeWriteInFlight jetstream.ErrorCode = 10164
	codeNotAtomic     jetstream.ErrorCode = 10174
	codeBatchDropped  jetstream.ErrorCode = 10176
	codeBatchTooLarge jetstream.ErrorCode = 10199
	codeBatchRepeated jetstream.ErrorCode = 10201
	codeManyBatches   jetstream.ErrorCode = 10210
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// temporary marks an error that waiting may cure.
type temporary struct{ error }

func (t temporary) Unwrap() error { return t.error }

func isTemporary(err error) bool {
	if _, ok := errors.AsType[temporary](err); ok {
		return true
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return (refusal.Code == 503 || refusal.Code == 429 || hasCode(err, codeAccountFull, codeNoPeers)) &&
			!hasCode(err, jetstream.JSErrCodeJetStreamNotEnabledForAccount)
	}
	return isUnanswered(err)
}

func isUnanswered(err error) bool {
	// A TLS alert is an OpError too, but is an answer.
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op != "remote error"
	}
	return slices.ContainsFunc([]error{
		context.DeadlineExceeded, io.EOF, nats.ErrTimeout, nats.ErrNoServers, nats.ErrNoResponders,
		nats.ErrDisconnected, nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting,
	}, func(target error) bool { return errors.Is(err, target) })
}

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

// explain adds to a temporary error what a user can do about it.
func explain(err error) error {
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("JetStream does not answer, so it is starting, electing a leader or not enabled (nats-server -js): %w", err)
	case hasCode(err, codeAccountFull, codeNoResources, codeStoreFailed):
		return fmt.Errorf("the stream is full: purge what has been read, or raise its limit (for --serve-nats, --serve-nats-max-size): %w", err)
	case hasCode(err, codeNoPeers):
		return fmt.Errorf("too few servers are up: start them, or lower --nats-replicas: %w", err)
	}
	return err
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
