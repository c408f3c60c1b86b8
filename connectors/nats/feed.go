package nats

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
)

// A Feed is a plain subscription to a subject, without JetStream, so messages that are
// sent while it is disconnected are lost. As s3.Config.Feed it delivers the bucket
// notifications that MinIO publishes.
type Feed struct {
	// URL is nats://HOST:PORT/SUBJECT.
	URL        string
	Connection Connection
}

// Validate finds the mistakes that need no server to tell.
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
			connected(true)
			select {
			case <-reconnected:
			case <-ctx.Done():
				return nil
			}
		}
	})
}

// use lends a connection, and names the feed in any error.
func (f Feed) use(work func(conn *nats.Conn, subject string) error) error {
	at, err := Input{URL: f.URL}.parse()
	if err != nil {
		return err
	}
	conn := f.Connection.Conn
	if conn == nil {
		if conn, err = Connect(f.URL, f.Connection); err == nil {
			defer conn.Close()
		}
	}
	if err == nil {
		err = work(conn, at.Path)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", Redact(f.URL), err)
	}
	return nil
}
