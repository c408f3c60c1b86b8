package discover

import (
	"context"
	"io"
	"os"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
)

// pipeBuffer is the most that is read from a pipe at once.
const pipeBuffer = 256 << 10

// A pipe reads stdin or a FIFO. Opening and reading those cannot be interrupted, so
// when ctx ends the call is left behind, until it returns.
type pipe struct {
	ctx     context.Context
	path    string
	source  io.Reader
	reached *atomic.Int64
	buffer  []byte
}

func (p *pipe) Read(data []byte) (int, error) {
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	if p.buffer == nil {
		p.buffer = make([]byte, pipeBuffer)
	}
	var n int
	done, size := make(chan error, 1), min(len(data), pipeBuffer)
	go func() {
		done <- flow.Guard(func() (err error) {
			n, err = p.read(p.buffer[:size])
			return err
		})
	}()
	select {
	case err := <-done:
		p.reached.Add(int64(n))
		return copy(data, p.buffer[:n]), err
	case <-p.ctx.Done():
		return 0, p.ctx.Err()
	}
}

func (p *pipe) read(data []byte) (int, error) {
	if p.source == nil {
		named, err := os.Open(p.path)
		if err != nil {
			return 0, err
		}
		context.AfterFunc(p.ctx, func() { _ = named.Close() })
		p.source = named
	}
	return p.source.Read(data)
}
