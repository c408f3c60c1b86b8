package natstest

import (
	"context"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// StartLeaf runs two standalone servers in this process: a hub with the JetStream domain
// "hub", and a leaf node of it with the domain "leaf". It returns once they are connected.
// leafConfig adds lines to the leaf's configuration file.
func StartLeaf(t testing.TB, leafConfig ...string) (hub, leaf *Server) {
	t.Helper()
	address := FreeAddress(t)
	hub = newServer(t, serve, "hub", []string{"jetstream {domain: hub}", fmt.Sprintf("leafnodes {listen: %q}", address)})
	leaf = newServer(t, serve, "leaf", append(leafConfig, "jetstream {domain: leaf}", fmt.Sprintf(`leafnodes {remotes: [{url: "nats://%s"}]}`, address)))
	conn := Connect(t, hub.URL).Conn()
	defer conn.Close()
	js, err := jetstream.NewWithDomain(conn, "leaf")
	expect.NoError(t, err)
	eventually(t, func(ctx context.Context) error {
		_, err := js.AccountInfo(ctx)
		return err
	})
	return hub, leaf
}
