package nats

import (
	"github.com/nats-io/nats.go"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A Connection says how to reach the servers that a URL names. The zero value
// suits a server without authentication, and a URL that holds the credentials.
type Connection struct {
	// Credentials is the path of a .creds file, and NKey that of an NKey seed.
	Credentials, NKey string
	// Token, or User and Password, are sent as they are.
	Token, User, Password string
	// CA is the path of the certificates that verify the server. Cert and Key are
	// the paths of the client's own certificate and key. Any of them turns TLS on.
	CA, Cert, Key string
	// Domain is the JetStream domain that holds the streams and buckets, such as a
	// hub's when the URL names a leaf node. The default is that of the connected server.
	Domain string
	// Conn, if set, is used in place of a new connection, and is left open. Of the other
	// fields only Domain then applies. Make it with Connect.
	Conn *nats.Conn
}

// Connect opens a connection that inputs, outputs and stores can share, as
// Connection.Conn. Once open it reconnects for ever. The caller closes it.
func Connect(url string, connection Connection) (*nats.Conn, error) {
	return natsclient.Connection(connection).Connect(url)
}

// locations tells apart two stages that have the same subject. The servers are not part
// of a stage's kind, so they can move without the state being lost.
func locations(address natsclient.Address, connection Connection) []string {
	return []string{address.Hosts + "/" + connection.Domain}
}
