package filesource

import (
	"time"

	"github.com/streamer/streamer/internal/filesource/ledger"
)

// holdEventTime tells the pipeline's clocks which files wait with records that cannot be read
// yet, so that this wait does not make those records late.
func (r *round) holdEventTime() {
	if r.eventTime == nil || !r.eventTime.Used() {
		return
	}
	waiting := map[string]time.Time{}
	for path, t := range r.waiting.files {
		e, known := r.ledger.Get(path)
		unread := !known || e.Version != t.Version || e.Status.Unfinished() && e.Offset < t.Size
		if unread && t.Size > 0 && e.Status != ledger.Failed {
			waiting[t.root.Name(path)] = t.since
		}
	}
	r.eventTime.Hold(waiting)
}
