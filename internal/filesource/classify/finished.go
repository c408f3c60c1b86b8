package classify

import (
	"time"

	"github.com/streamer/streamer/connectors/filestore"
)

// writeBuffer divides the sizes of the buffers that programs flush when they are full.
const writeBuffer = 4096

// Finished reports whether a file's end may be taken as the end of its last record.
// That cannot be undone, so quiet alone counts only after Stall. The file's Activity
// must have been observed, unless NeedsActivity is false.
func (p Policy) Finished(o *Observation) bool {
	writer := o.Activity.Writer
	switch {
	case !p.NeedsActivity(o):
		return true
	case writer == filestore.WriterOpen:
		return false
	case o.Ready || o.Quiet >= p.Stall:
		return true
	case o.Activity.Renamed:
		// A file can be renamed in from elsewhere while its writer still has it.
		return writer == filestore.WriterClosed || !o.endsAtBuffer() && (!o.End.missesRange() || o.End.LeadingHole)
	case p.Mode == Resumable:
		return writer == filestore.WriterClosed || !p.looksPaused(o)
	case !p.settled(o):
		return false
	case writer == filestore.WriterClosed:
		return !p.looksPaused(o)
	}
	return o.Decompresses
}

// NeedsActivity reports whether Finished depends on a file's writers.
func (p Policy) NeedsActivity(o *Observation) bool { return o.Mutable && p.Mode != OneShot }

// looksPaused reports whether a file that no writer is known to hold will probably be continued.
func (p Policy) looksPaused(o *Observation) bool {
	if o.End.LeadingHole { // copytruncate leaves one for good, but a download's first range may also come last
		return o.Activity.Created && p.writtenInBursts(o)
	}
	return o.End.missesRange() || o.End.Malformed || o.endsAtBuffer() || o.End.MidLine && p.writtenInBursts(o)
}

func (e End) missesRange() bool { return e.Hole && !e.ShortHole }

func (o *Observation) endsAtBuffer() bool { return o.End.MidLine && o.Size%writeBuffer == 0 }

// writtenInBursts reports whether a file has been closed and written again, as a log is
// by a program that opens it for each write.
func (p Policy) writtenInBursts(o *Observation) bool {
	if o.FirstSession > 0 {
		return o.Activity.Sessions > o.FirstSession
	}
	// Without events from the file's start, only its times can tell.
	return o.Activity.Sessions > 1 || !o.Activity.Created && !o.Activity.Held && o.WritingTime > p.Settle
}

// HoleIsPermanent reports whether reading should go on past a run of NUL bytes, although
// the file is not finished. A log can keep such a run for good, after a power cut.
func (p Policy) HoleIsPermanent(o *Observation) bool {
	return o.SizeAtHole > 0 && o.Size > o.SizeAtHole && o.Waited >= p.Stall
}

// MayBeWritten reports whether a write to the file may be under way.
func (p Policy) MayBeWritten(o *Observation) bool {
	return o.Quiet < p.Settle || o.Activity.Writer == filestore.WriterOpen
}

// settled reports whether a file has been quiet for long enough to be compared.
func (p Policy) settled(o *Observation) bool {
	return !o.Mutable || o.Ready || p.Mode != Watching || o.Quiet >= p.Settle
}

// overdue reports whether a file has kept changing for as long as settling takes.
func (p Policy) overdue(o *Observation) bool { return o.Waited >= p.Settle }

// NextLook returns how long to leave a file that is not finished, if it does not change.
func (p Policy) NextLook(o *Observation) time.Duration {
	switch {
	case o.Quiet < p.Settle:
		return p.Settle - o.Quiet
	case o.Activity.Writer == filestore.WriterOpen || o.Quiet >= p.Stall:
		return p.Settle / 2 // a close may come without an event
	}
	return p.Stall - o.Quiet
}
