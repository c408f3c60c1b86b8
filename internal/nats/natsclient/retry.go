package natsclient

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/base/retry"
)

// replyTimeout is how long a request waits for its reply.
const replyTimeout = 5 * time.Second

func (c *Client) retryPolicy() retry.Policy {
	return retry.Policy{
		Temporary: IsTemporary, FirstPause: 2 * time.Millisecond, MaxPause: 400 * time.Millisecond,
		Observer: c.outage, Grace: time.Second,
	}
}

// Retry repeats try for as long as its errors are temporary. A wait of more than a
// second is logged as an outage.
func (c *Client) Retry(ctx context.Context, try func() error) error {
	return c.retryPolicy().Do(ctx, func(context.Context) error {
		err := try()
		// A server that is stopping or starting briefly has no JetStream for any account.
		if c.dialed && HasCode(err, jetstream.JSErrCodeJetStreamNotEnabledForAccount) {
			err = Temporary(err)
		}
		if !IsTemporary(err) {
			return err
		}
		if denied := Denied(c.Conn); denied != nil && isUnanswered(err) {
			return denied
		}
		err = explainTemporary(err)
		c.outage.update(err)
		return err
	})
}

// Call makes one exchange with the server. It gives up after replyTimeout, or as soon
// as the connection is lost, since the reply is lost with it.
func Call[T any](ctx context.Context, c *Client, exchange func(context.Context) (T, error)) (T, error) {
	ctx, cancelTimeout := context.WithTimeout(ctx, replyTimeout)
	defer cancelTimeout()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	// Most replies come before the first poll, and so need no goroutine.
	const pollInterval = 100 * time.Millisecond
	session := c.Session()
	defer time.AfterFunc(pollInterval, func() {
		for c.Conn.IsConnected() && c.Session() == session {
			if !retry.Sleep(ctx, pollInterval) {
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
