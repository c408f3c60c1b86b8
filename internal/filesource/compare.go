package filesource

import (
	"context"
	"errors"
	"io"

	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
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
func (s *source) compare(ctx context.Context, e *ledger.Entry, f *discover.File) (verdict, error) {
	sealed := s.sealed(f)
	grown := f.Root.Mutable != nil && !sealed && !e.Is(ledger.Transcoded) && e.Version != 0 && e.ID == f.ID && f.Size > e.Size &&
		e.Status != ledger.Failed && (e.Status != ledger.Skipped || s.OnChange != IgnoreChange)
	if sealed && !s.finished(f) {
		return undecided, nil
	}
	if !sealed && f.Root.Mutable != nil {
		head, err := s.head(ctx, f)
		if err != nil {
			return undecided, err
		}
		alike, known := e.Fingerprint.MatchesHead(head)
		ripe := s.settled(f) || s.overdue(f)
		switch {
		case alike && grown && s.hasTail(ctx, f, e.Fingerprint):
			return longer, nil
		case known && !alike && (ripe || e.Gone != 0):
			return different, nil
		case !ripe:
			return undecided, nil
		case f.Size < e.Size && !s.finished(f) && (known || f.Size == 0 || !s.settled(f)):
			return undecided, nil // a copy of the same bytes may be on its way
		}
	}
	seen, more, err := s.digest(ctx, f, e.Fingerprint.Size)
	switch {
	case err != nil:
		return undecided, err
	case seen != e.Fingerprint || more && s.readsWhole(f.Root.Name(f.Path)):
		return different, nil
	case more:
		return longer, nil
	}
	return same, nil
}

// openDecoded returns the bytes that a file's print is made of.
func (s *source) openDecoded(ctx context.Context, f *discover.File) (*discover.Stream, error) {
	decoded, err := s.finder.OpenStream(ctx, f, 0)
	if err == nil && !s.readsWhole(f.Root.Name(f.Path)) {
		decoded.Transcode(s.transcoder, frame.HeadSize)
	}
	return decoded, err
}

func (s *source) head(ctx context.Context, f *discover.File) ([]byte, error) {
	return s.firstBytes(ctx, f, frame.HeadSize)
}

func (s *source) firstBytes(ctx context.Context, f *discover.File, size int64) ([]byte, error) {
	decoded, err := s.openDecoded(ctx, f)
	if err != nil {
		return nil, err
	}
	defer decoded.Close()
	return io.ReadAll(io.LimitReader(decoded, size))
}

// hasTail reports whether a plain file has the last bytes of a print in their place.
func (s *source) hasTail(ctx context.Context, f *discover.File, seen frame.Fingerprint) bool {
	content, err := f.Root.Open(ctx, f.Info)
	if err != nil {
		return false
	}
	defer content.Close()
	tail := make([]byte, min(seen.Size, frame.TailSize))
	return discover.ReadAt(content, tail, seen.Size-int64(len(tail))) == nil && frame.Checksum(tail) == seen.Tail
}

// digest prints a file's first size bytes, and reports whether anything follows them.
func (s *source) digest(ctx context.Context, f *discover.File, size int64) (_ frame.Fingerprint, more bool, _ error) {
	decoded, err := s.openDecoded(ctx, f)
	if err != nil {
		return frame.Fingerprint{}, false, err
	}
	defer decoded.Close()
	var digest frame.Digest
	if _, err := io.Copy(&digest, io.LimitReader(decoded, size)); err != nil {
		return frame.Fingerprint{}, false, err
	}
	_, err = io.ReadFull(decoded, make([]byte, 1))
	return digest.Fingerprint, !errors.Is(err, io.EOF), nil
}
