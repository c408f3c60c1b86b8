package nats

import (
	"context"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A Feed is a plain subscription to a subject, without JetStream, so messages that are
// sent while it is disconnected are lost. As s3.Config.Feed it delivers the bucket
// notifications that MinIO publishes.
type Feed struct {
	// URL is nats://HOST:PORT/SUBJECT.
	URL        string
	Connection Connection
}

// Validate reports the mistakes that can be found without a server.
func (f Feed) Validate() error { return Input{URL: f.URL}.Validate() }

// Check reaches the server, and takes no message from it.
func (f Feed) Check(context.Context) error {
	return f.use(func(*nats.Conn, string) error { return nil })
}

// Follow calls take with each message until ctx ends. It calls connected once it has
// subscribed, and again after each reconnection.
func (f Feed) Follow(ctx context.Context, connected func(missed bool), take func(message []byte) bool) error {
	return f.use(func(conn *nats.Conn, subject string) error {
		reconnected := conn.StatusChanged(nats.CONNECTED)
		defer conn.RemoveStatusListener(reconnected)
		subscription, err := conn.Subscribe(subject, func(message *nats.Msg) { take(message.Data) })
		if err != nil {
			return err
		}
		defer func() { _ = subscription.Unsubscribe() }()
		for {
			_ = conn.Flush() // if it fails, a reconnection follows
			// On a shared connection the violation may concern another subject.
			if denied := natsclient.Denied(conn); denied != nil && strings.Contains(denied.Error(), strconv.Quote(subject)) {
				return denied
			}
			connected(true)
			select {
			case <-reconnected:
			case <-ctx.Done():
				return nil
			}
		}
	})
}

// use calls work with a connection, and names the feed in any error.
func (f Feed) use(work func(conn *nats.Conn, subject string) error) error {
	address, err := Input{URL: f.URL}.parse()
	if err != nil {
		return err
	}
	conn := f.Connection.Conn
	if conn == nil {
		conn, err = Connect(f.URL, f.Connection)
		if err != nil {
			return address.Wrap(err)
		}
		defer conn.Close()
	}
	return address.Wrap(work(conn, address.Path))
}
