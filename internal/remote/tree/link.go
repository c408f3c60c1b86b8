package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/remote"
)

const (
	dialTimeout = 10 * time.Second
	// checkInterval is how often a waiting call is looked at. It is also the silence
	// that ends a call whose context has ended.
	checkInterval = 500 * time.Millisecond
)

// Timeout is the silence that ends a connection. It is Hadoop's own, and leaves a
// server the time to sync a large file. Tests lower it.
var Timeout = time.Minute

// A DialFunc opens a socket.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// A link is the sockets of one connection. The clients' calls take no context, so the
// only way to end one is to close those.
type link struct {
	host    string
	life    context.Context
	end     context.CancelCauseFunc
	sockets sync.Map // with *socket keys
}

func newLink(host string) *link {
	life, end := context.WithCancelCause(context.Background())
	return &link{host: host, life: life, end: end}
}

// cut closes all sockets, and refuses new ones.
func (l *link) cut() { l.end(nil) }

func (l *link) isCut() bool { return l.life.Err() != nil }

// explain gives the reason for a cut in place of the error that it caused.
func (l *link) explain(err error) error {
	if l.isCut() {
		return context.Cause(l.life)
	}
	return err
}

func (l *link) dial(_ context.Context, network, address string) (net.Conn, error) {
	s := &socket{link: l}
	l.sockets.Store(s, nil)
	s.wait(1)
	defer s.wait(-1)
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(l.life, network, address)
	if err != nil {
		l.sockets.Delete(s)
		return nil, err
	}
	s.Conn, s.detach = conn, context.AfterFunc(l.life, func() { _ = conn.Close() })
	return s, nil
}

// silence returns the longest time for which a socket has waited without progress.
func (l *link) silence() (longest time.Duration) {
	for key := range l.sockets.Range {
		if s := key.(*socket); s.waiting.Load() > 0 {
			longest = max(longest, time.Since(*s.progress.Load()))
		}
	}
	return longest
}

// watch monitors a call until stop is called. It reports a silent server to
// retry.Stalled, and cuts the link if the silence lasts or ctx has ended.
func (l *link) watch(ctx context.Context) (stop func(answered bool)) {
	start, stopped := time.Now(), make(chan bool)
	timer := time.AfterFunc(checkInterval, func() {
		var endStall func(recovered bool)
		for {
			silence := min(l.silence(), time.Since(start))
			switch {
			case silence >= Timeout || ctx.Err() != nil && silence >= checkInterval:
				l.end(l.noAnswer(silence))
			case silence >= remote.StallAfter && endStall == nil:
				endStall = retry.Stalled(ctx, l.noAnswer(silence))
			}
			select {
			case <-time.After(checkInterval):
			case answered := <-stopped:
				if endStall != nil {
					endStall(answered)
				}
				close(stopped)
				return
			}
		}
	})
	return func(answered bool) {
		if !timer.Stop() {
			stopped <- answered
			<-stopped
		}
	}
}

func (l *link) noAnswer(silence time.Duration) error {
	return fmt.Errorf("no answer from %s for %v", l.host, silence.Round(time.Second))
}

// errHungUp stands for io.EOF, which the clients would take for the end of a file.
var errHungUp = errors.New("the server closed the connection")

// A socket notes when it last made progress.
type socket struct {
	net.Conn
	link     *link
	detach   func() bool
	waiting  atomic.Int32
	progress atomic.Pointer[time.Time]
}

// wait counts an operation as begun or ended.
func (s *socket) wait(change int32) {
	s.progress.Store(new(time.Now()))
	s.waiting.Add(change)
}

func (s *socket) Read(p []byte) (int, error) {
	s.wait(1)
	defer s.wait(-1)
	n, err := s.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.wait(1)
	defer s.wait(-1)
	return s.Conn.Write(p)
}

func (s *socket) Close() error {
	s.detach()
	s.link.sockets.Delete(s)
	return s.Conn.Close()
}
