package remote

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/streamer/streamer/internal/base/retry"
)

// idleConnections covers all requests in flight, so that none needs a new handshake.
const idleConnections = 256

// TuneTransport returns what fits a transport to a store. timeout is how long a connection may be silent.
func TuneTransport(timeout time.Duration) func(*http.Transport) {
	return func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost, t.IdleConnTimeout = idleConnections, idleConnections, timeout/2
		t.DisableCompression = true // an object's bytes are wanted as they are stored
		dial := t.DialContext
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return timeoutConn{conn, timeout}, nil
		}
	}
}

// A timeoutConn fails once nothing has moved either way for a time. A timeout for
// reads alone would also end an upload that is merely slow.
type timeoutConn struct {
	net.Conn
	timeout time.Duration
}

func (c timeoutConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout)) // it fails only if Read will
	return c.Conn.Read(p)
}

func (c timeoutConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}

// StallAfter is how long a server may keep a request waiting before that is reported as an
// outage. The request itself goes on until its timeout. Tests lower it.
var StallAfter = 4 * time.Second

// A StallReporter is an HTTP client that reports a silent server to retry.Stalled.
type StallReporter struct {
	Client interface {
		Do(*http.Request) (*http.Response, error)
	}
}

// Do makes a request.
func (c StallReporter) Do(request *http.Request) (*http.Response, error) {
	if request.Header.Get("X-Amz-Copy-Source") != "" { // a server is rightly silent while it copies
		return c.Client.Do(request)
	}
	timer := &stallTimer{ctx: request.Context(), host: request.URL.Host}
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sentBody{request.Body, timer}
	}
	timer.start()
	response, err := c.Client.Do(request)
	timer.stop(err == nil)
	if err == nil && request.Method == http.MethodGet {
		response.Body = receivedBody{response.Body, timer}
	}
	return response, err
}

// A sentBody is read whenever the server has taken the bytes before, which shows it alive.
type sentBody struct {
	io.ReadCloser
	timer *stallTimer
}

func (b sentBody) Read(p []byte) (int, error) {
	b.timer.extend()
	return b.ReadCloser.Read(p)
}

// A receivedBody times only its reads, since a pause between them is not the server's.
type receivedBody struct {
	io.ReadCloser
	timer *stallTimer
}

func (b receivedBody) Read(p []byte) (int, error) {
	b.timer.start()
	n, err := b.ReadCloser.Read(p)
	b.timer.stop(err == nil || err == io.EOF)
	return n, err
}

// A stallTimer reports a stall if it runs for StallAfter, and the stall's end when it stops.
type stallTimer struct {
	ctx  context.Context
	host string

	mu       sync.Mutex
	timer    *time.Timer
	running  bool
	endStall func(recovered bool) // nil unless a stall has been reported
}

func (t *stallTimer) start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = true
	if t.timer == nil {
		t.timer = time.AfterFunc(StallAfter, t.report)
	} else {
		t.timer.Reset(StallAfter)
	}
}

// extend starts the time anew, if the timer is running.
func (t *stallTimer) extend() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running {
		t.timer.Reset(StallAfter)
		t.end(true)
	}
}

func (t *stallTimer) stop(answered bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = false
	t.timer.Stop()
	t.end(answered)
}

func (t *stallTimer) report() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running && t.endStall == nil {
		t.endStall = retry.Stalled(t.ctx, fmt.Errorf("no answer from %s for %v", t.host, StallAfter))
	}
}

func (t *stallTimer) end(recovered bool) {
	if t.endStall != nil {
		t.endStall(recovered)
		t.endStall = nil
	}
}

// IsBusy reports whether a status says that the same request may succeed later.
func IsBusy(status int) bool {
	return status >= 500 && status != http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}
