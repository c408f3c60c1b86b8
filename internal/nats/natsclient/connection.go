package natsclient

import (
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/base/option"
)

// A Connection says how to reach the servers. It has the fields of the public
// nats.Connection, which documents them and converts to this type.
type Connection struct {
	Credentials, NKey     string
	Token, User, Password string
	CA, Cert, Key         string
	Domain                string
	Conn                  *nats.Conn
}

// Connect opens a connection to the servers that a URL names. Once open, it
// reconnects for ever. The caller closes it.
func (c Connection) Connect(url string) (*nats.Conn, error) {
	address, err := ParseAddress(url)
	if err != nil {
		return nil, err
	}
	return c.connect(address)
}

func (c Connection) connect(address Address) (*nats.Conn, error) {
	options := []nats.Option{
		nats.Name("streamer"), nats.Token(c.Token), nats.UserInfo(c.User, c.Password),
		nats.MaxReconnects(-1), nats.ReconnectWait(200 * time.Millisecond), nats.IgnoreAuthErrorAbort(),
		nats.Timeout(replyTimeout), nats.FlusherTimeout(2 * replyTimeout), nats.PingInterval(replyTimeout),
		// Nothing is buffered during an outage. A buffered message could arrive after
		// its sender has searched the stream for it and sent it again.
		nats.ReconnectBufSize(-1),
		// The default handler prints to standard error. See Denied and OnDenied instead.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	if c.Credentials != "" {
		options = append(options, nats.UserCredentials(c.Credentials))
	}
	if c.NKey != "" {
		nkey, err := nats.NkeyOptionFromSeed(c.NKey)
		if err != nil {
			return nil, option.Errorf("--nats-nkey: %w", err)
		}
		options = append(options, nkey)
	}
	if c.CA != "" {
		options = append(options, nats.RootCAs(c.CA))
	}
	if c.Cert != "" || c.Key != "" {
		options = append(options, nats.ClientCert(c.Cert, c.Key))
	}
	conn, err := nats.Connect(strings.Join(address.servers, ","), options...)
	switch {
	case err == nil:
		return conn, nil
	case IsTemporary(err):
		return nil, option.Errorf("cannot reach %s: %w; start a server there, or use --serve-nats", address.Hosts, err)
	case errors.Is(err, nats.ErrAuthorization):
		return nil, option.Errorf("%s: %w; check --nats-creds, --nats-nkey, --nats-token, or --nats-user and --nats-password", address.Hosts, err)
	}
	return nil, option.Errorf("connecting to %s: %w; check the options for NATS credentials and TLS", address.Hosts, err)
}

// JetStream returns the API of the connection's domain.
func (c Connection) JetStream(conn *nats.Conn, options ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	if c.Domain == "" {
		return jetstream.New(conn, options...)
	}
	if !isLiteral(c.Domain) || strings.Contains(c.Domain, ".") {
		return nil, option.Errorf("--nats-domain %q must be one word, without dots, spaces or wildcards", c.Domain)
	}
	return jetstream.NewWithDomain(conn, c.Domain, options...)
}

// Denied returns the permission violation that the server last reported, or nil.
// A request that is denied gets no reply, so it looks like a timeout.
func Denied(conn *nats.Conn) error { return explainDenied(conn.LastError()) }

// OnDenied has report called whenever the server denies conn a publication or a
// subscription. The call that was denied returns no error, so this is the only sign.
func OnDenied(conn *nats.Conn, report func(error)) {
	conn.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if denied := explainDenied(err); denied != nil {
			report(denied)
		}
	})
}

// CreateReplicated calls create with the number of replicas for a new stream or
// bucket. If wanted is 0, that is 3 where JetStream is clustered, and otherwise 1.
func CreateReplicated[T any](js jetstream.JetStream, wanted int, create func(replicas int) (T, error)) (T, error) {
	if wanted != 0 {
		return create(wanted)
	}
	// A cluster name proves nothing, since a lone leaf node has one too. Nor does the
	// connected server say anything about another domain. So JetStream itself is asked.
	if js.Conn().ConnectedClusterName() != "" || js.Options().Domain != "" {
		created, err := create(3)
		if !HasCode(err, codeNotClustered, codeNoTier) {
			return created, err
		}
	}
	return create(1)
}
