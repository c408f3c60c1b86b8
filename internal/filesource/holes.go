package filesource

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// A hole is a run of NUL bytes: a part of a file that has been allotted and not written.
// A single NUL is data. A file's first bytes need a longer run, because UTF-32 starts with three.
var holeStart, leadingHoleStart = make([]byte, 2), make([]byte, 4)

const diskBlock = 512

var (
	errHole        = fmt.Errorf("%w: it has a hole", errUnfinished)
	errLeadingHole = fmt.Errorf("%w at its start", errHole)
	errOnlyNULs    = errors.New("the file holds only NUL bytes: it was allotted and never written")
)

// mayHaveHoles reports whether the pass has to look for holes.
func (p *pass[T]) mayHaveHoles() bool {
	if p.tracked == nil || p.tracked.Layout != classify.Text || !p.reader.policy.NeedsActivity(&p.tracked.Observation) {
		return false
	}
	// Searching one piece costs less than asking for the file's writers.
	return p.Size-p.alreadyRead() <= pieceSize || p.tracked.SizeAtHole > 0 || !p.finished(classify.End{Hole: true})
}

// holesAreData reports whether the file's holes will never be filled, given the first that
// is found. It asks only once.
func (p *pass[T]) holesAreData(first classify.End) bool {
	p.holes.once.Do(func() {
		p.holes.permanent = p.reader.policy.HoleIsPermanent(&p.tracked.Observation) || p.finished(first)
	})
	return p.holes.permanent
}

// cutAtHole ends a piece before its first hole, unless that is permanent.
func (p *piece[T]) cutAtHole() {
	if !p.findsHoles {
		return
	}
	at := bytes.Index(p.data[p.known:], holeStart)
	if at < 0 {
		return
	}
	from := p.data[p.known+at:]
	after := bytes.TrimLeft(from, "\x00")
	short := len(after) > 0 && len(from)-len(after) < diskBlock
	switch {
	case !p.holesAreData(classify.End{Hole: true, ShortHole: short}):
		p.data, p.endsAtHole = p.data[:p.known+at], true
	case p.tracked.SizeAtHole > 0 && !short:
		p.holes.passed.Store(true)
	}
}

// skipLeadingHole drops the NUL bytes that a file starts with from its first piece, and
// refills that from rest. copytruncate leaves them when the log's writer does not append.
// end is what has ended rest, if anything.
func (p *pass[T]) skipLeadingHole(first *piece[T], rest io.Reader, end error) (_, err error) {
	if p.Kind == filestore.Stream || !bytes.HasPrefix(first.data, leadingHoleStart) {
		return end, nil
	}
	truncatedAt := p.reader.sizeBeforeTruncation(p.File)
	permanent := p.finished(classify.End{Hole: true, LeadingHole: true}) || p.reader.policy.HoleIsPermanent(&p.tracked.Observation)
	if !permanent && truncatedAt == 0 {
		return end, errLeadingHole
	}
	for {
		text := bytes.TrimLeft(first.data, "\x00")
		first.leadingHole += int64(len(first.data) - len(text))
		first.data = append(first.data[:0], text...)
		if len(text) > 0 || end != nil {
			break
		}
		first.data, end = p.extend(first.data, rest, headSize)
	}
	explained := truncatedAt > 0 && first.leadingHole >= truncatedAt
	switch {
	case len(first.data) == 0 && !errors.Is(end, io.EOF):
		return end, end
	case len(first.data) == 0 && p.finished(classify.End{Hole: true}):
		return end, errOnlyNULs
	case len(first.data) == 0:
		return end, errHole
	case !permanent && !explained:
		return end, errLeadingHole
	case !explained && !discover.Rotated(discover.Uncompressed(p.Path)):
		p.holes.passed.Store(true)
	}
	if end == nil && len(first.data) < headSize {
		first.data, end = p.extend(first.data, rest, headSize)
	}
	return end, nil
}

// sizeBeforeTruncation returns the least that has been read, since a log was created, from
// an earlier version or a rotated copy of it. It returns 0 if there is none. A leading hole
// that is at least as long was left by a truncation.
func (s *source) sizeBeforeTruncation(f *discover.File) (least int64) {
	if s.ledger == nil || discover.Original(f.Path) != f.Path {
		return 0
	}
	for _, e := range s.rotationGroup(f.Path) {
		if size := e.Fingerprint.Size; size > 0 && e.Committed >= f.Born/1e6 && (least == 0 || size < least) {
			least = size
		}
	}
	return least
}
