package files

import (
	"context"
	"io"
	"math/bits"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/volume"
)

// stored reads a file up to its listed size. A remote one is fetched in ranges, ahead.
type stored struct {
	content    volume.Content
	reached    *atomic.Int64
	next, size int64
	rangeSize  int
	ranges     []*fetch
	distance   *distance
}

// distance tells whether a volume needs all of rangeWindow. One that answers
// quickly keeps the reader busy with two ranges, in less memory.
type distance struct{ slowInARow atomic.Int64 }

const slowRange = 20 * time.Millisecond

func (d *distance) note(took time.Duration) {
	if took < slowRange {
		d.slowInARow.Store(0)
	} else {
		d.slowInARow.Add(1)
	}
}

func (d *distance) rangesAhead(rangeSize int) int {
	if d.slowInARow.Load() < 4 {
		return 2
	}
	return max(2, rangeWindow/rangeSize)
}

type fetch struct {
	data, unread []byte
	err          error
	done         sync.WaitGroup
}

// fetches recycles buffers, by the power of two that is their size.
var fetches [bits.UintSize]sync.Pool

func sizeClass(size int) int { return bits.Len(uint(size - 1)) }

// newFetch gives all ranges of a file the same kind of buffer, even its short last one.
func (s *stored) newFetch(size int) *fetch {
	class := sizeClass(int(min(s.size, int64(s.rangeSize))))
	f, _ := fetches[class].Get().(*fetch)
	if f == nil {
		f = &fetch{data: make([]byte, 1<<class)}
	}
	f.unread = f.data[:size]
	return f
}

func (s *stored) Read(data []byte) (n int, err error) {
	left := s.size - s.reached.Load()
	switch {
	case left <= 0:
		return 0, io.EOF
	case s.rangeSize == 0:
		n = int(min(left, int64(len(data))))
		err = readAt(s.content, data[:n], s.size-left)
	default:
		n, err = s.readRange(data)
	}
	if err != nil {
		return 0, err
	}
	s.reached.Add(int64(n))
	return n, nil
}

func (s *stored) readRange(data []byte) (int, error) {
	for s.next < s.size && len(s.ranges) < s.distance.rangesAhead(s.rangeSize) {
		offset, size := s.next, int(min(s.size-s.next, int64(s.rangeSize)))
		f := s.newFetch(size)
		f.done.Go(func() {
			start := time.Now()
			if f.err = flow.Guard(func() error { return readAt(s.content, f.unread, offset) }); size == s.rangeSize {
				s.distance.note(time.Since(start))
			}
		})
		s.ranges, s.next = append(s.ranges, f), offset+int64(size)
	}
	first := s.ranges[0]
	if first.done.Wait(); first.err != nil {
		return 0, first.err
	}
	n := copy(data, first.unread)
	if first.unread = first.unread[n:]; len(first.unread) == 0 {
		s.ranges = s.ranges[1:]
		fetches[sizeClass(len(first.data))].Put(first)
	}
	return n, nil
}

func (s *stored) close() {
	for _, f := range s.ranges {
		f.done.Wait()
	}
	_ = s.content.Close() // nothing was written
}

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
		p.buffer = make([]byte, pieceSize)
	}
	var n int
	done, size := make(chan error, 1), min(len(data), pieceSize)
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
