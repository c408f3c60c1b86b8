package nats

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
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
