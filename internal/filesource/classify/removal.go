package classify

import (
	"time"

	"github.com/streamer/streamer/connectors/filestore"
)

// maxUse is how long a file is kept for a program that has opened it and written
// nothing. That may be a mere reader, or a close may have been missed.
const maxUse = 24 * time.Hour

// A Removal is what --after does with a file that has been read to its end.
type Removal uint8

const (
	// Keep leaves the file for now.
	Keep Removal = iota
	// Remove deletes or moves it.
	Remove
	// Quarantine renames it and watches it for QuarantineTime, because a writer may
	// still hold it. If it is written to, it is put back and read on.
	Quarantine
)

// QuarantineTime is how long a file stays in quarantine: an hour, by default.
func (p Policy) QuarantineTime() time.Duration { return 12 * p.Stall }

// Removal decides about a file whose records are all committed. With Keep it returns
// when to ask again. A mutable file's Activity must have been observed once the file has
// been quiet for RemovalDelay.
func (p Policy) Removal(o *Observation) (_ Removal, after time.Duration) {
	activity := o.Activity
	closed := activity.Writer == filestore.WriterClosed
	switch {
	case o.Quiet < p.RemovalDelay:
		return Keep, p.RemovalDelay - o.Quiet
	case !o.Mutable:
		return Remove, 0
	case activity.Writer == filestore.WriterOpen:
		return Keep, p.Settle / 2
	case activity.Certain || o.Ready:
		return Remove, 0
	case activity.InUse && o.Quiet < maxUse:
		return Keep, p.Settle / 2
	case closed && activity.Created || o.ID == 0 && o.Quiet >= p.Stall || o.Quiet >= p.QuarantineTime():
		return Remove, 0
	case p.Mode == OneShot && o.Quiet >= p.Stall: // no later run would end a quarantine
		return Remove, 0
	case p.Mode != OneShot && o.ID != 0 && (closed || activity.Renamed || p.Mode == Resumable || o.Quiet >= p.Stall):
		return Quarantine, 0
	}
	return Keep, p.Stall - o.Quiet
}
