package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
)

// A Connection says how to reach the servers that a URL names. The zero value
// suits a server without authentication, and a URL that holds the credentials.
type Connection struct {
	// Credentials is the path of a .creds file, and NKey that of an NKey seed.
	Credentials, NKey string
	// Token, or User and Password, are sent as they are.
	Token, User, Password string
	// CA is the path of the certificates that vouch for the server. Cert and Key
	// are those of the client's own certificate. Any of them turns TLS on.
	CA, Cert, Key string
	// Conn, if set, is used instead of all else, and is left open. Make it with Connect.
	Conn *nats.Conn
}

// Connect opens a connection that inputs, outputs and stores can share, as
// Connection.Conn. Once open it reconnects for ever. The caller closes it.
func Connect(url string, connection Connection) (*nats.Conn, error) {
	at, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	return connection.connect(at)
}

func (c Connection) connect(at address) (*nats.Conn, error) {
	options := []nats.Option{
		nats.Name("streamer"), nats.Token(c.Token), nats.UserInfo(c.User, c.Password),
		nats.MaxReconnects(-1), nats.ReconnectWait(200 * time.Millisecond), nats.IgnoreAuthErrorAbort(),
		nats.Timeout(answerTimeout), nats.FlusherTimeout(2 * answerTimeout), nats.PingInterval(answerTimeout),
		// A message kept for after the reconnection would arrive behind the read-back.
		nats.ReconnectBufSize(-1),
		// The default handler prints. These errors are taken from LastError instead.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	if c.Credentials != "" {
		options = append(options, nats.UserCredentials(c.Credentials))
	}
	if c.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(c.NKey)
		if err != nil {
			return nil, fmt.Errorf("--nats-nkey: %w", err)
		}
		options = append(options, option)
	}
	if c.CA != "" {
		options = append(options, nats.RootCAs(c.CA))
	}
	if c.Cert != "" || c.Key != "" {
		options = append(options, nats.ClientCert(c.Cert, c.Key))
	}
	conn, err := nats.Connect(strings.Join(at.servers, ","), options...)
	switch {
	case err == nil:
		return conn, nil
	case isTemporary(err):
		return nil, fmt.Errorf("cannot reach %s: %w; start a server there, or use --serve-nats", at.hosts, err)
	case errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf("%s: %w; check --nats-creds, --nats-nkey, --nats-token, or --nats-user and --nats-password", at.hosts, err)
	}
	return nil, fmt.Errorf("connecting to %s: %w; check the --nats-… options for credentials and TLS", at.hosts, err)
}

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
