package natstest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

// A Cluster is three servers.
type Cluster struct {
	Servers []*Server
	// URL names them all: nats://HOST:PORT,HOST:PORT,HOST:PORT.
	URL string

	t testing.TB
}

// StartCluster runs a cluster in this process, and returns once it can hold
// replicated streams.
func StartCluster(t testing.TB) *Cluster { return newCluster(t, serve) }

// SpawnCluster is StartCluster with a process for each server.
func SpawnCluster(t testing.TB) *Cluster { return newCluster(t, spawn) }

func newCluster(t testing.TB, launch func(string) (func(), error)) *Cluster {
	t.Helper()
	routes := []string{FreeAddress(t), FreeAddress(t), FreeAddress(t)}
	c := &Cluster{t: t}
	var hosts []string
	for i, route := range routes {
		config := fmt.Sprintf(`cluster {name: test, listen: %q, routes: ["nats://%s"]}`, route, strings.Join(routes, `", "nats://`))
		s := newServer(t, launch, fmt.Sprint("node", i), []string{config})
		c.Servers, hosts = append(c.Servers, s), append(hosts, strings.TrimPrefix(s.URL, "nats://"))
	}
	c.URL = "nats://" + strings.Join(hosts, ",")
	js := Connect(t, c.URL)
	defer js.Conn().Close()
	eventually(t, func(ctx context.Context) error {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "READY", Replicas: 3, Storage: jetstream.MemoryStorage})
		return err
	})
	eventually(t, func(ctx context.Context) error {
		if err := js.DeleteStream(ctx, "READY"); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
	return c
}

// Leader waits until a stream has a leader, and returns it.
func (c *Cluster) Leader(stream string) (leader *Server) {
	c.t.Helper()
	js := Connect(c.t, c.URL)
	defer js.Conn().Close()
	eventually(c.t, func(ctx context.Context) error {
		found, err := js.Stream(ctx, stream)
		if err != nil {
			return err
		}
		for _, s := range c.Servers {
			if s.Name == found.CachedInfo().Cluster.Leader {
				leader = s
				return nil
			}
		}
		return fmt.Errorf("stream %s has no leader", stream)
	})
	return leader
}
