package nats

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
)

// A link is one user's connection, and its way of outlasting outages.
type link struct {
	conn   *nats.Conn
	js     jetstream.JetStream
	shared bool
	outage *outage
}

// A dialer makes a link.
type dialer struct {
	Connection
	at    address
	log   *zap.Logger      // may be nil
	stats *flow.StageStats // may be nil
	// patient waits for a server that is absent from the start. Otherwise that
	// is taken for a wrong address.
	patient bool
}

// dial connects, and then repeats prepare until JetStream has answered it.
func (d dialer) dial(ctx context.Context, prepare func(context.Context, *link) error) (*link, error) {
	l := &link{conn: d.Conn, shared: d.Conn != nil, outage: &outage{
		log: cmp.Or(d.log, zap.NewNop()).With(zap.String("server", d.at.hosts)), stats: cmp.Or(d.stats, new(flow.StageStats)),
	}}
	connect := func() (err error) {
		if l.conn == nil {
			l.conn, err = d.connect(d.at)
		}
		return err
	}
	var err error
	if d.patient {
		err = l.retry(ctx, connect)
	} else {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 3*answerTimeout)
		defer cancel()
		err = connect()
	}
	if err != nil {
		return nil, err
	}
	if !l.shared {
		l.conn.SetDisconnectErrHandler(func(conn *nats.Conn, cause error) {
			if !conn.IsClosed() {
				l.outage.begin(cmp.Or(cause, nats.ErrDisconnected), true)
			}
		})
		l.conn.SetReconnectHandler(func(*nats.Conn) { l.outage.end() })
	}
	if l.js, err = jetstream.New(l.conn); err == nil {
		err = l.retry(ctx, func() error { return prepare(ctx, l) })
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// survey connects only for as long as it takes to describe something.
func (c Connection) survey(ctx context.Context, at address, describe func(context.Context, *link) (string, error)) (description string, err error) {
	l, err := dialer{Connection: c, at: at}.dial(ctx, func(ctx context.Context, l *link) (err error) {
		description, err = describe(ctx, l)
		return err
	})
	if err != nil {
		return "", at.about(err)
	}
	l.close()
	return description, nil
}

func (l *link) close() {
	if !l.shared {
		l.conn.Close()
	}
}

// session changes whenever the connection has been lost and made again.
func (l *link) session() uint64 { return l.conn.Stats().Reconnects }

// replicas is how many copies a new stream gets if the user has not said.
func (l *link) replicas() int {
	if l.conn.ConnectedClusterName() != "" {
		return 3
	}
	return 1
}

// requireServer fails if the server is older than 2.minor.
func (l *link) requireServer(minor int, purpose string) error {
	var have [2]int
	version := l.conn.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &have[0], &have[1]); err != nil {
		return nats.ErrDisconnected
	}
	if have[0] == 2 && have[1] < minor {
		return fmt.Errorf("%s needs NATS server 2.%d or later, and this is %s: upgrade it", purpose, minor, version)
	}
	return nil
}
