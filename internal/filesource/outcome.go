package filesource

import (
	"bytes"
	"errors"
	"io/fs"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// An outcome is how far a job has got.
type outcome struct {
	status  ledger.Status
	failure error
	// end and activity are what kept a Partial file from counting as finished.
	end      classify.End
	activity filestore.Activity
}

// frame takes the file's next piece. It returns only the errors that end the run.
func (p *pass[T]) frame(next *piece[T], out *frame.Output[T]) error {
	if p.halted.Load() {
		return nil
	}
	p.framer.Records += next.section.Records
	err := next.err
	if next.data != nil {
		if p.continues(next) {
			p.framer.Add(next.scanned, out)
		} else if err == nil || next.endsAtHole {
			err = filestore.ErrChanged
		}
	}
	if next.endsAtHole && !errors.Is(err, filestore.ErrChanged) {
		err = errHole
	}
	if err == nil && !next.last {
		return nil
	}
	p.halted.Store(true)
	p.framer.Flush(next.scanner, out)
	return p.end(err, next.scanner, out)
}

// end sets the outcome of a pass that has reached the file's end, or an error.
func (p *pass[T]) end(err error, scanner flow.Scanner[T], out *frame.Output[T]) error {
	origin := flow.Origin{File: &p.origin}
	if p.holes.passed.Load() {
		p.reportSuspicion(errPermanentHole, out)
	}
	_, panicked := errors.AsType[*flow.PanicError](err)
	suspected, isSuspicion := errors.AsType[suspicion](err)
	switch {
	case isSuspicion:
		p.reportSuspicion(suspected, out)
	case err == nil && p.origin.Failure() != nil: // a step has rejected the file, so the feed may have stopped short
	case err == nil && !p.framer.Pending():
		p.outcome.status = ledger.Done
	case err == nil && p.lastRecordIsFinished(scanner):
		p.framer.Finish(scanner, out)
		p.outcome.status = ledger.Done
	case errors.Is(err, filestore.ErrUnavailable) || panicked:
		return flow.Reject{Origin: origin, Cause: err}
	case fileMoved(err) && p.reader.waits() && p.entry != nil && !p.entry.Retired():
		p.outcome.failure = err
	case err == nil || errors.Is(err, errUnfinished) || p.mayBeUnfinished(err):
		p.outcome.status = ledger.Partial
		if seen := p.unfinished.Load(); seen != nil {
			p.outcome.end, p.outcome.activity = seen.End, seen.Activity
		}
		if !p.reader.waits() {
			p.reader.finder.Warn("the end of the file is left for a later run: it is still being written", p.origin.Path)
		}
	default:
		p.outcome = outcome{status: ledger.Failed, failure: err}
		out.Rejects = append(out.Rejects, flow.Reject{Origin: origin, Cause: err, WholeFile: true})
	}
	return nil
}

// reportSuspicion only logs it in a run that ends, because a reject could stop that run.
func (p *pass[T]) reportSuspicion(cause suspicion, out *frame.Output[T]) {
	p.reader.stage.Stats.Suspected.Add(1)
	if !p.reader.waits() {
		p.reader.finder.Warn(cause.Error(), p.origin.Path)
		return
	}
	out.Rejects = append(out.Rejects, flow.Reject{Origin: flow.Origin{File: &p.origin}, Cause: cause})
}

// lastRecordIsFinished reports whether the bytes after the last complete record are a record too.
func (p *pass[T]) lastRecordIsFinished(scanner flow.Scanner[T]) bool {
	end := classify.End{MidLine: p.framer.EndsMidLine()}
	seen, finished := p.observeEnd(end)
	if !finished || seen == nil {
		return finished
	}
	// The record is decoded on trial only where that could change the answer.
	seen.End.Malformed = seen.Layout == classify.Text
	if p.policy().Finished(seen) || !p.framer.Malformed(scanner) {
		return true
	}
	p.unfinished.Store(seen)
	return false
}

// mayBeUnfinished reports whether an error may only come from the file's being incomplete:
// it ends within a character, or its writer has yet to make it readable.
func (p *pass[T]) mayBeUnfinished(err error) bool {
	return (p.transcoded || errors.Is(err, fs.ErrPermission)) && p.refusal == nil && !p.finished(classify.End{})
}

// continues reports whether a piece follows on from what was read before it. A file
// may be truncated and grow again between two reads.
func (p *pass[T]) continues(next *piece[T]) bool {
	known := next.data[:next.known]
	switch {
	case next.first && !p.resumed:
		p.framer.SkipHole(next.leadingHole)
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
	e, failure := *p.entry, p.outcome.failure
	e.Position, e.Fingerprint, e.Dialect = p.framer.Position, p.framer.Digest.Fingerprint, p.framer.Dialect
	e.Status, e.Committed = p.outcome.status, now.UnixMilli()
	e.Rejected += p.origin.Rejected()
	if p.transcoded {
		e.Flags |= ledger.Transcoded
	}
	e.Packed = p.packed
	p.recordMembers(&e)
	e.Flags &^= ledger.Inaccessible
	if errors.Is(failure, filestore.ErrInaccessible) {
		e.Flags |= ledger.Inaccessible
	}
	if fileMoved(failure) {
		e.Version = 0
	}
	switch rejection := p.origin.Failure(); {
	case e.Status == ledger.Failed && !e.Is(ledger.RejectedByStep):
		e.Cause = failure.Error()
	case rejection != nil:
		e.Cause = rejection.Error()
		e.Flags |= ledger.RejectedByStep
	case !e.Is(ledger.RejectedByStep):
		e.Cause = ""
	}
	if e.Is(ledger.RejectedByStep) && (p.origin.Failure() != nil || e.Status == ledger.Done) {
		e.Status = ledger.Failed
	}
	if e.Status == ledger.Reading {
		return e
	}
	if e.Is(ledger.SkippedAtStart) && e.Status != ledger.Partial {
		e.Status = ledger.Skipped
	}
	e.Flags &^= ledger.SkippedAtStart | ledger.Redoing
	return e
}
