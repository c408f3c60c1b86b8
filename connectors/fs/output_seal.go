package fs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

// sealFile makes the durable file final from a spool.
func (s *drafts) sealFile(ctx context.Context, final string, seal filesink.Seal, spool *draftSpool) (err error) {
	spool.ctx = ctx
	if spool.file, err = os.Open(spool.path); err != nil {
		return spool.explain(err)
	}
	defer spool.file.Close()
	file, err := s.disk.Create(final, 0o666)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriterSize(&draftWriter{file: file}, 64<<10)
	if err := cmp.Or(seal(buffer, spool), buffer.Flush()); err != nil {
		_ = file.Close()
		return err
	}
	return disk.Finish(file)
}

// A draftSpool reads the first size bytes of a file, all of which must be there.
// It waits for size to grow until grown is closed.
type draftSpool struct {
	path  string
	size  *atomic.Int64
	grown <-chan struct{}

	ctx    context.Context
	file   *os.File
	offset int64
}

func endedSpool(path string, size int64) *draftSpool {
	grown := make(chan struct{})
	close(grown)
	spool := &draftSpool{path: path, size: new(atomic.Int64), grown: grown}
	spool.size.Store(size)
	return spool
}

func (s *draftSpool) Read(p []byte) (int, error) {
	for growing := true; s.offset == s.size.Load(); {
		if !growing {
			return 0, io.EOF
		}
		select {
		case _, growing = <-s.grown:
		case <-s.ctx.Done():
			return 0, s.ctx.Err()
		}
	}
	n, err := s.file.Read(p[:min(int64(len(p)), s.size.Load()-s.offset)])
	s.offset += int64(n)
	return n, cmp.Or(s.explain(err), s.ctx.Err())
}

func (s *draftSpool) explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s held records not yet published, and was cut short or removed: restore it, or start again with a new --state and output", s.path)
	}
	return err
}
