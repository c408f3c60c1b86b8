package tree

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// idleTime is how long a connection outlasts its work. It spans the usual time between listings.
const idleTime = 20 * time.Second

// A server is a host and the connections to it that take new work.
type server struct {
	driver  *Driver
	host    string
	contact remote.Contact

	mu          sync.Mutex
	connections []*connection
}

// A connection is made by its first call, and closed once it is idle or has failed.
type connection struct {
	server  *server
	link    *link
	connect func() (Conn, error)

	// The server's mutex guards these.
	users int
	idle  *time.Timer
}

// acquire returns the connection with the least work. It must be released.
func (s *server) acquire() *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	busy := !slices.ContainsFunc(s.connections, func(c *connection) bool { return c.users == 0 })
	if busy && len(s.connections) < s.driver.Connections {
		c := &connection{server: s, link: newLink(s.host)}
		c.connect = sync.OnceValues(func() (Conn, error) { return s.driver.Connect(s.host, c.link.dial) })
		c.idle = time.AfterFunc(idleTime, c.closeIfUnused)
		s.connections = append(s.connections, c)
	}
	c := slices.MinFunc(s.connections, func(a, b *connection) int { return a.users - b.users })
	c.users++
	return c
}

func (c *connection) release() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.users--
	switch {
	case c.users > 0:
	case slices.Contains(c.server.connections, c):
		c.idle.Reset(idleTime)
	default:
		c.idle.Reset(0)
	}
}

// retire keeps new work from the connection. The caller holds the server's mutex.
func (c *connection) retire() {
	c.server.connections = slices.DeleteFunc(c.server.connections, func(other *connection) bool { return other == c })
}

func (c *connection) closeIfUnused() {
	c.server.mu.Lock()
	unused := c.users == 0
	if unused {
		c.retire()
		c.users = -1 // the timer may have been set again meanwhile
	}
	c.server.mu.Unlock()
	if unused {
		c.link.cut()
		if conn, err := c.connect(); err == nil {
			_ = conn.Close() // its sockets are closed already
		}
	}
}

// do makes a call, and classifies its error.
func (c *connection) do(ctx context.Context, call func(Conn) error) error {
	stop := c.link.watch(ctx)
	conn, err := c.connect()
	broken := err != nil
	if broken {
		err = c.server.contact.Failed("%v", c.link.explain(err))
	} else {
		c.server.contact.Made()
		err = call(conn)
		if err != nil {
			err = conn.Classify(err)
		}
		broken = errors.Is(err, filestore.ErrUnavailable)
		if broken {
			err = remote.Fail(filestore.ErrUnavailable, "%v", c.link.explain(err))
		}
	}
	stop(!broken)
	if broken || c.link.isCut() {
		c.server.mu.Lock()
		c.retire()
		c.server.mu.Unlock()
	}
	if broken && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
