package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/streamer/streamer/internal/filesink/spool"
)

// read returns the bytes of segments, of which one at a time is open.
func (d *drafts) read(ctx context.Context, segments []spool.Segment) body {
	return body{sizeOf(segments), func() io.ReadCloser { return &spoolReader{ctx: ctx, spool: d.spool, rest: segments} }}
}

func sizeOf(segments []spool.Segment) (size int64) {
	for _, segment := range segments {
		size += segment.Size
	}
	return size
}

// A spoolReader may be closed during a Read, since the HTTP client can return
// while it is still sending.
type spoolReader struct {
	ctx   context.Context
	spool *spool.Spool

	mu      sync.Mutex
	rest    []spool.Segment
	current io.ReadCloser
}

func (r *spoolReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n == 0 && err == nil && len(p) > 0 {
		if r.current == nil {
			if len(r.rest) == 0 {
				return 0, io.EOF
			}
			if r.current, err = r.spool.Open(r.ctx, r.rest[0]); err != nil {
				return 0, fmt.Errorf("reading the spool: %w", err)
			}
			r.rest = r.rest[1:]
		}
		if n, err = r.current.Read(p); errors.Is(err, io.EOF) {
			err, r.current = r.current.Close(), nil
		}
	}
	return n, err
}

func (r *spoolReader) Close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		err = r.current.Close()
	}
	r.current, r.rest = nil, nil
	return err
}
