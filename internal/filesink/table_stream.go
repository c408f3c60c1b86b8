package filesink

import (
	"bytes"
	"context"
	"io"

	"github.com/streamer/streamer/flow"
)

// queuedWrites is how far the workers may be ahead of a streamed part's file.
const queuedWrites = 8

// A streamedPart is a draft whose file is stored while it grows, so that it needs no
// spool. No checkpoint can hold it.
type streamedPart[F any] struct {
	ctx         context.Context
	full, empty chan *bytes.Buffer
	reading     *bytes.Buffer

	done chan struct{}
	file F
	err  error
}

func (t *tableDestination[F]) stream(ctx context.Context) *streamedPart[F] {
	s := &streamedPart[F]{
		ctx: ctx, full: make(chan *bytes.Buffer, queuedWrites), empty: make(chan *bytes.Buffer, queuedWrites+1),
		reading: new(bytes.Buffer), done: make(chan struct{}),
	}
	for range queuedWrites {
		s.empty <- new(bytes.Buffer)
	}
	t.streams.Go(func() {
		defer close(s.done)
		s.err = flow.Guard(func() (err error) {
			s.file, err = t.table.Store(ctx, "", func() io.ReadCloser { return io.NopCloser(s) })
			return err
		})
	})
	return s
}

func (s *streamedPart[F]) Write(p []byte) (int, error) {
	select {
	case buffer := <-s.empty:
		buffer.Reset()
		buffer.Write(p)
		s.full <- buffer
		return len(p), nil
	case <-s.done:
		return 0, s.err
	}
}

// Read gives Store what has been written.
func (s *streamedPart[F]) Read(p []byte) (int, error) {
	for s.reading.Len() == 0 {
		select {
		case next, open := <-s.full:
			if !open {
				return 0, io.EOF
			}
			s.empty <- s.reading
			s.reading = next
		case <-s.ctx.Done():
			return 0, s.ctx.Err()
		}
	}
	return s.reading.Read(p)
}

// Save is never called, since only a durable pipeline saves.
func (*streamedPart[F]) Save() func(context.Context) (tablePart[F], error) { return nil }

func (s *streamedPart[F]) End(context.Context) (tablePart[F], error) {
	close(s.full)
	<-s.done
	return tablePart[F]{File: &s.file}, s.err
}
