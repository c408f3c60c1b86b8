// Package natsclient is what NATS inputs, outputs and states have in common: URLs and
// subjects, a Client that waits out outages, and finding and reading streams.
package natsclient

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

// A Client is the connection of one input, output or state.
type Client struct {
	Conn *nats.Conn
	JS   jetstream.JetStream
	// Log names the servers in each line.
	Log *zap.Logger

	shared bool // Conn belongs to the caller, and stays open
	dialed bool // Dial has succeeded, so JetStream is known to work for this user
	outage *outage
}

// A Dialer makes a Client.
type Dialer struct {
	Connection Connection
	Address    Address
	// Log, if set, is told of outages.
	Log *zap.Logger
	// Down, if set, is true while the server or the stream cannot be reached.
	Down *atomic.Bool
	// Refused, if set, holds the cause while a server that answers makes a call wait.
	Refused *atomic.Pointer[error]
	// Wait waits for a server that is absent from the start. Otherwise Dial fails,
	// because the address is probably wrong.
	Wait bool
}

// Dial connects, and then retries setUp until it succeeds or fails for good.
func (d Dialer) Dial(ctx context.Context, setUp func(context.Context, *Client) error) (*Client, error) {
	log := cmp.Or(d.Log, zap.NewNop()).With(zap.String("server", d.Address.Hosts))
	c := &Client{
		Conn: d.Connection.Conn, Log: log, shared: d.Connection.Conn != nil,
		outage: &outage{log: log, down: cmp.Or(d.Down, new(atomic.Bool)), refused: cmp.Or(d.Refused, new(atomic.Pointer[error]))},
	}
	if !d.Wait {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 3*replyTimeout)
		defer cancel()
	}
	if !c.shared {
		if err := d.connect(ctx, c); err != nil {
			return nil, err
		}
	}
	var err error
	c.JS, err = d.Connection.JetStream(c.Conn)
	if err == nil {
		err = c.Retry(ctx, func() error { return setUp(ctx, c) })
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.dialed = true
	return c, nil
}

// connect gives c a connection of its own, whose outages are reported at once.
func (d Dialer) connect(ctx context.Context, c *Client) error {
	policy := c.retryPolicy()
	policy.Grace = 0
	if !d.Wait {
		policy.MaxTries, policy.Observer = 1, nil
	}
	err := policy.Do(ctx, func(context.Context) (err error) {
		c.Conn, err = d.Connection.connect(d.Address)
		return err
	})
	if err != nil {
		return err
	}
	c.Conn.SetDisconnectErrHandler(func(conn *nats.Conn, cause error) {
		if !conn.IsClosed() {
			c.outage.disconnected(cmp.Or(cause, nats.ErrDisconnected))
		}
	})
	c.Conn.SetReconnectHandler(func(*nats.Conn) { c.outage.end() })
	return nil
}

// describeOnce connects for as long as describe takes.
func (c Connection) describeOnce(ctx context.Context, address Address, describe func(context.Context, *Client) (string, error)) (description string, err error) {
	client, err := Dialer{Connection: c, Address: address}.Dial(ctx, func(ctx context.Context, client *Client) (err error) {
		description, err = describe(ctx, client)
		return err
	})
	if err != nil {
		return "", address.Wrap(err)
	}
	client.Close()
	return description, nil
}

// Close closes the connection, unless it is shared.
func (c *Client) Close() {
	if !c.shared {
		c.Conn.Close()
	}
}

// Session returns a number that changes at each reconnection. Messages and replies
// that were under way in an earlier session may be lost.
func (c *Client) Session() uint64 { return c.Conn.Stats().Reconnects }

// APISubject returns the subject of a JetStream API call, such as STREAM.INFO.ORDERS,
// in the client's domain.
func (c *Client) APISubject(call string) string {
	if domain := c.JS.Options().Domain; domain != "" {
		return "$JS." + domain + ".API." + call
	}
	return jetstream.DefaultAPIPrefix + call
}

// RequireServer fails if the connected server is older than 2.minor.
func (c *Client) RequireServer(minor int, purpose string) error {
	var have [2]int
	version := c.Conn.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &have[0], &have[1]); err != nil {
		return nats.ErrDisconnected // the version is empty while there is no connection
	}
	if have[0] == 2 && have[1] < minor {
		return fmt.Errorf("%s needs NATS server 2.%d or later, and this is %s: upgrade it", purpose, minor, version)
	}
	return nil
}
