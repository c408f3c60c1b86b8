package filesource

import (
	"bytes"
	"errors"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// frame takes the file's next piece. Only an error that ends the run is returned.
func (p *pass[T]) frame(next *piece[T], out *frame.Output[T]) error {
	if p.halted.Load() {
		return nil
	}
	p.framer.Records += next.section.Records
	err := next.err
	if next.data != nil {
		if p.continues(next) {
			p.framer.Add(next.scanned, out)
		} else if err == nil {
			err = filestore.ErrChanged
		}
	}
	if err == nil && !next.last {
		return nil
	}
	p.halted.Store(true)
	p.framer.Flush(next.scanner, out)
	_, panicked := errors.AsType[*flow.PanicError](err)
	switch {
	case err == nil && p.origin.Failure() != nil: // the feed may have stopped short
	case err == nil && !p.framer.Pending():
		p.status = ledger.Done
	case err == nil && p.finished():
		p.framer.Finish(next.scanner, out)
		p.status = ledger.Done
	case errors.Is(err, filestore.ErrUnavailable) || panicked:
		return flow.Reject{Origin: flow.Origin{File: &p.origin}, Cause: err}
	case fileMoved(err) && p.reader.patient() && p.entry != nil && !p.entry.Retired():
		p.failure = err
	case err == nil || errors.Is(err, errUnfinished) || p.transcoded && !p.finished():
		p.status = ledger.Partial
		if !p.reader.patient() {
			p.reader.finder.Warn("the last record is left for a later run: the file is open for writing", p.origin.Path)
		}
	default:
		p.status, p.failure = ledger.Failed, err
		out.Rejects = append(out.Rejects, flow.Reject{Origin: flow.Origin{File: &p.origin}, Cause: err, WholeFile: true})
	}
	return nil
}

// continues reports whether a piece follows on from what was read before it. A file
// may be truncated and grow again between two reads.
func (p *pass[T]) continues(next *piece[T]) bool {
	known := next.data[:next.known]
	switch {
	case next.first && !p.resumed:
		p.framer.Skip(known, next.headLines)
	case next.first && !p.framer.Resume(next.data), !next.first && len(known) > 0 && !bytes.Equal(known, p.overlap):
		return false
	}
	if p.entry != nil && !next.last {
		p.overlap = append(p.overlap[:0], frame.Last(next.data, frame.TailSize)...)
	}
	return true
}

// updatedEntry returns the file's entry as of a barrier.
func (p *pass[T]) updatedEntry(now time.Time) ledger.Entry {
	p.unrecorded = false
	e := *p.entry
	e.Position, e.Fingerprint, e.Dialect = p.framer.Position, p.framer.Digest.Fingerprint, p.framer.Dialect
	e.Status, e.Committed = p.status, now.UnixMilli()
	e.Rejected += p.origin.Rejected()
	if p.transcoded {
		e.Flags |= ledger.Transcoded
	}
	if e.Flags &^= ledger.Archived; isArchived(p.failure) {
		e.Flags |= ledger.Archived
	}
	if fileMoved(p.failure) {
		e.Version = 0
	}
	switch rejection := p.origin.Failure(); {
	case p.status == ledger.Failed && !e.Is(ledger.RejectedByStep):
		e.Cause = p.failure.Error()
	case rejection != nil:
		e.Cause = rejection.Error()
		e.Flags |= ledger.RejectedByStep
	case !e.Is(ledger.RejectedByStep):
		e.Cause = ""
	}
	if e.Is(ledger.RejectedByStep) && (p.origin.Failure() != nil || e.Status == ledger.Done) {
		e.Status = ledger.Failed
	}
	if e.Is(ledger.SkippedAtStart) && e.Status != ledger.Reading {
		if e.Flags &^= ledger.SkippedAtStart; e.Status != ledger.Partial {
			e.Status = ledger.Skipped
		}
	}
	if e.Status != ledger.Reading {
		e.Flags &^= ledger.Redoing
	}
	return e
}
