package natstest

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// A Proxy stands between clients and one server, and drops replies or connections on request.
type Proxy struct {
	// URL is what clients connect to.
	URL string

	mu     sync.Mutex
	conns  []net.Conn
	down   bool
	marker []byte
	muted  atomic.Bool
}

// NewProxy starts a proxy to the server at url. It stops with the test.
func NewProxy(t testing.TB, url string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	p := &Proxy{URL: "nats://" + listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server := p.admit(client, strings.TrimPrefix(url, "nats://"))
			if server == nil {
				_ = client.Close()
				continue
			}
			recent := new([]byte)
			running.Go(func() { relay(server, client, func(data []byte) bool { p.watch(recent, data); return true }) })
			running.Go(func() { relay(client, server, func([]byte) bool { return !p.muted.Load() }) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		running.Wait()
	})
	return p
}

func (p *Proxy) admit(client net.Conn, address string) net.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down {
		return nil
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return nil
	}
	p.conns = append(p.conns, client, server)
	return server
}

func relay(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil && pass(buffer[:n]) {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func (p *Proxy) watch(recent *[]byte, data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The end of the previous read is kept, because the marker may have begun there.
	*recent = append((*recent)[max(len(*recent)-len(p.marker), 0):], data...)
	if p.marker != nil && bytes.Contains(*recent, p.marker) {
		p.muted.Store(true)
	}
}

// MuteAt drops all that the server says, from the moment a client sends marker.
func (p *Proxy) MuteAt(marker string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.marker = []byte(marker)
}

// Cut ends every connection, and refuses new ones until Mend.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns, p.down = nil, true
}

// Mend undoes Cut and MuteAt.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down, p.marker = false, nil
	p.muted.Store(false)
}
