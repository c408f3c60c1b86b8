package filesource

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/unpack"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// This file deals with packed files: those that are compressed, archives or Parquet
// although their names do not say so.
//
// The reader looks at a file's first bytes before it emits any piece. For many small files
// that would cost as much as reading them, so a long series of those is taken on trust. If a
// worker then finds one to be packed, the frame step drops it and the rest of the series, and
// the reader emits those again. So records keep their order.

// minTrusted is how many small files in a row make a series.
const minTrusted = 32

var errPacked = errors.New("the file is not text")

// trust is the state of the reading of small files on trust.
type trust[T any] struct {
	// inSeries says that the last file to be begun was trusted, and unconfirmed that
	// such a file may not have been framed yet. Both belong to the reader.
	inSeries, unconfirmed bool
	// broken says that the round has met a packed file, so that none is trusted any more.
	broken atomic.Bool
	// dropped belongs to the frame step until that has caught up.
	dropped []*pass[T]
}

// trustOrCheck is given each pass as it is begun, with the jobs that follow it.
func (r *reader[T]) trustOrCheck(ctx context.Context, p *pass[T], following []job) {
	unseen := p.refusal == nil && p.whole == nil && !p.resumed && p.direct()
	if unseen && r.trust.broken.Load() {
		p.packed = p.startsPacked(ctx) // so that it is decompressed ahead of its turn
		return
	}
	p.trusted = unseen && p.Size <= pieceSize && (r.trust.inSeries || startsSeries(following))
	r.trust.inSeries = p.trusted
}

func startsSeries(jobs []job) bool {
	for i := range min(len(jobs), minTrusted) {
		if jobs[i].Size > pieceSize || jobs[i].alreadyRead() > 0 || discover.Compression(jobs[i].Path) != "" {
			return false
		}
	}
	return len(jobs) >= minTrusted
}

// confirm waits until the trusted files have been framed, and emits those that were dropped again.
func (r *reader[T]) confirm(ctx context.Context) error {
	if !r.trust.unconfirmed {
		return nil
	}
	if err := r.flush(); err != nil {
		return err
	}
	for r.framed.Load() < r.emitted {
		select {
		case <-r.hasFramed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	dropped := r.trust.dropped
	r.trust.dropped, r.trust.unconfirmed = nil, false
	for _, p := range dropped {
		if err := r.begin(p.job, p.origin.Order).feed(ctx, r.add); err != nil {
			return err
		}
	}
	return nil
}

// drops reports whether the frame step has to leave a piece for the reader to emit again.
func (t *trust[T]) drops(next *piece[T]) bool {
	if !next.trusted || t.dropped == nil && !errors.Is(next.err, errPacked) {
		return false
	}
	t.dropped = append(t.dropped, next.pass)
	t.broken.Store(true)
	return true
}

func isPacked(head []byte) bool { return unpack.Recognises(unchecked.String(head)) }

// startsPacked looks at the file's first bytes. It leaves any error for the reading to report.
func (p *pass[T]) startsPacked(ctx context.Context) bool {
	head := make([]byte, min(p.Size, unpack.HeadSize))
	return p.readAt(ctx, head, 0) == nil && isPacked(head)
}

// awaitPacked returns errUnfinished for a packed file that was taken for text, which is
// read while it is being written.
func (p *pass[T]) awaitPacked() error {
	p.packed, p.findsHoles = true, false
	if p.tracked == nil || p.tracked.Layout != classify.Text {
		return nil
	}
	p.tracked.Layout = classify.Compressed
	if !p.finished(classify.End{}) {
		return errUnfinished
	}
	return nil
}
