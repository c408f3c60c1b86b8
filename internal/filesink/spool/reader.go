package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
)

// OpenAll reads segments one after another, with one open at a time. The reader may
// be closed during a Read, since an HTTP client can return while it is still sending.
func (s *Spool) OpenAll(ctx context.Context, segments []Segment) io.ReadCloser {
	return &reader{ctx: ctx, spool: s, rest: segments}
}

type reader struct {
	ctx   context.Context
	spool *Spool

	mu      sync.Mutex
	rest    []Segment
	current io.ReadCloser
}

func (r *reader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n == 0 && err == nil && len(p) > 0 {
		if r.current == nil {
			if len(r.rest) == 0 {
				return 0, io.EOF
			}
			r.current, err = r.spool.Open(r.ctx, r.rest[0])
			if err != nil {
				return 0, fmt.Errorf("reading the spool: %w", err)
			}
			r.rest = r.rest[1:]
		}
		n, err = r.current.Read(p)
		if errors.Is(err, io.EOF) {
			err, r.current = r.current.Close(), nil
		}
	}
	return n, err
}

func (r *reader) Close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		err = r.current.Close()
	}
	r.current, r.rest = nil, nil
	return err
}
