package files

import (
	"context"
	"errors"
	"io"

	"github.com/streamer/streamer/internal/frame"
)

// A verdict says how a file relates to the bytes that were consumed.
type verdict uint8

const (
	undecided verdict = iota
	same
	longer
	different
)

// compare judges a changed file. One that has only grown is checked by its head and
// tail. Any other is checked in full, once it has settled or, if it stays busy, once
// the answer can no longer change.
func (s *source) compare(ctx context.Context, e *entry, f *file) (verdict, error) {
	sealed := s.sealed(f)
	grown := f.root.living != nil && !sealed && !e.is(transcoded) && e.stamp != 0 && e.id == f.ID && f.Size > e.size &&
		e.status != failed && (e.status != skipped || s.OnChange != IgnoreChange)
	if sealed && !s.finished(f) {
		return undecided, nil
	}
	if !sealed && f.root.living != nil {
		head, err := s.head(ctx, f)
		if err != nil {
			return undecided, err
		}
		alike, known := e.print.Opens(head)
		ripe := s.settled(f) || s.overdue(f)
		switch {
		case alike && grown && s.hasTail(ctx, f, e.print):
			return longer, nil
		case known && !alike && (ripe || e.gone != 0):
			return different, nil
		case !ripe:
			return undecided, nil
		case f.Size < e.size && !s.finished(f) && (known || f.Size == 0 || !s.settled(f)):
			return undecided, nil // a copy of the same bytes may be on its way
		}
	}
	seen, more, err := s.digest(ctx, f, e.print.Size)
	switch {
	case err != nil:
		return undecided, err
	case seen != e.print || more && s.readsWhole(f.root.name(f.Path)):
		return different, nil
	case more:
		return longer, nil
	}
	return same, nil
}

// openDecoded returns the bytes that a file's print is made of.
func (s *source) openDecoded(ctx context.Context, f *file) (*stream, error) {
	decoded, err := s.openStream(ctx, f, 0)
	if err == nil && !s.readsWhole(f.root.name(f.Path)) {
		decoded.transcode(s.transcoder, frame.HeadSize)
	}
	return decoded, err
}

func (s *source) head(ctx context.Context, f *file) ([]byte, error) {
	return s.firstBytes(ctx, f, frame.HeadSize)
}

func (s *source) firstBytes(ctx context.Context, f *file, size int64) ([]byte, error) {
	decoded, err := s.openDecoded(ctx, f)
	if err != nil {
		return nil, err
	}
	defer decoded.close()
	return io.ReadAll(io.LimitReader(decoded, size))
}

// hasTail reports whether a plain file has the last bytes of a print in their place.
func (s *source) hasTail(ctx context.Context, f *file, seen frame.Print) bool {
	content, err := f.root.open(ctx, f.Info)
	if err != nil {
		return false
	}
	defer content.Close()
	tail := make([]byte, min(seen.Size, frame.TailSize))
	return readAt(content, tail, seen.Size-int64(len(tail))) == nil && frame.Sum(tail) == seen.Tail
}

// digest prints a file's first size bytes, and reports whether anything follows them.
func (s *source) digest(ctx context.Context, f *file, size int64) (_ frame.Print, more bool, _ error) {
	decoded, err := s.openDecoded(ctx, f)
	if err != nil {
		return frame.Print{}, false, err
	}
	defer decoded.close()
	var digest frame.Digest
	if _, err := io.Copy(&digest, io.LimitReader(cancellable{ctx, decoded}, size)); err != nil {
		return frame.Print{}, false, err
	}
	_, err = io.ReadFull(decoded, make([]byte, 1))
	return digest.Print, !errors.Is(err, io.EOF), nil
}

// A cancellable reader ends a long copy when ctx ends.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(data []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(data)
}
