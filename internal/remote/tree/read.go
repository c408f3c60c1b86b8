package tree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// Open implements filestore.Store. The first read opens the file.
func (s *Store) Open(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	server, name, err := s.locate(info.Path)
	if err != nil {
		return nil, err
	}
	server.contact.Made() // the file has been listed, if only by another worker
	return &content{ctx: ctx, server: server, name: name, info: info}, nil
}

// Stream implements filestore.Streamer.
func (s *Store) Stream(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	return s.Open(ctx, info)
}

// A content is a file that is opened again after a connection has failed.
type content struct {
	ctx    context.Context
	server *server
	name   string
	info   filestore.Info

	mu sync.Mutex
	// idle are the handles that no read is using. Each read has one to itself.
	idle []*handle
}

// A handle is a file that is open on one connection.
type handle struct {
	*connection
	file filestore.Content // nil until it is read
	next int64             // where the last read ended
}

func (c *content) ReadAt(p []byte, offset int64) (n int, err error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	h, atEnd := c.take(offset), false
	err = h.do(c.ctx, func(conn Conn) (err error) {
		if h.file == nil {
			h.file, err = conn.Open(c.name, c.info)
			if err != nil {
				return err
			}
		}
		n, err = h.file.ReadAt(p, offset)
		atEnd = err == io.EOF //nolint:errorlint // a wrapped one is a closed connection
		if atEnd {
			return nil
		}
		return err
	})
	if err != nil {
		go h.close()
		if errors.Is(err, fs.ErrPermission) {
			err = remote.Fail(errors.Join(fs.ErrPermission, filestore.ErrInaccessible), "%v", err)
		}
		return n, err
	}
	h.next = offset + int64(n)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, h)
	if atEnd {
		return n, io.EOF
	}
	return n, nil
}

// take returns a handle. It prefers one whose last read ended at offset.
func (c *content) take(offset int64) *handle {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idle) == 0 {
		return &handle{connection: c.server.acquire()}
	}
	last := len(c.idle) - 1
	for i, h := range c.idle {
		if h.next == offset {
			c.idle[i], c.idle[last] = c.idle[last], h
		}
	}
	h := c.idle[last]
	c.idle = c.idle[:last]
	return h
}

// Close closes the handles. A later read opens the file again.
func (c *content) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.idle {
		go h.close() // nothing was written, so nobody waits for the answer
	}
	c.idle = nil
	return nil
}

func (h *handle) close() {
	defer h.release()
	if h.file != nil {
		_ = h.do(context.Background(), func(Conn) error { return h.file.Close() })
	}
}

// activityTimeout bounds the calls that have no context.
const activityTimeout = 5 * time.Second

// mutable implements filestore.Mutable. A server reports no events, and at most says
// whether a file is open.
type mutable struct{ store *Store }

func (m mutable) Activity(info filestore.Info, content []byte) (activity filestore.Activity, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), activityTimeout)
	defer cancel()
	err = m.store.do(ctx, info.Path, func(conn Conn, name string) (err error) {
		if len(content) > 0 {
			if err := readStart(conn, name, info, content); err != nil {
				return err
			}
		}
		// In this order, a writer that adds to the file and closes it cannot be missed.
		activity.Writer, err = conn.Writer(name)
		if err != nil {
			return err
		}
		return checkUnchanged(conn, name, info)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = filestore.ErrUnavailable
	}
	activity.Certain = activity.Writer != filestore.WriterUnknown
	return activity, err
}

func readStart(conn Conn, name string, info filestore.Info, content []byte) error {
	file, err := conn.Open(name, info)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.ReadAt(content, 0)
	if errors.Is(err, io.EOF) {
		return filestore.ErrChanged
	}
	return err
}

// Rename also takes a file that has been written to since info described it.
func (m mutable) Rename(info filestore.Info, to string) error {
	return m.store.move(context.Background(), info, to, checkSameFile)
}

func (m mutable) Sync(folder string) error {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	return m.store.do(ctx, folder, Conn.SyncFolder)
}

func (mutable) Follow(string) error             { return nil }
func (mutable) FollowLink(filestore.Info) error { return nil }
func (mutable) LostWrites() []string            { return nil }
