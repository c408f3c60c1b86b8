package filesource

import (
	"context"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// A wait is a file that is to be looked at again, even if it does not change.
type wait struct {
	root  *discover.Root
	stamp uint64
	id    uint64
	size  int64
	// began is when the wait did, and changed when the file was last seen to change.
	began, changed time.Time
	due            time.Time // zero if only a change can end the wait
}

// quietSince returns when a file last changed, as far as the source can vouch.
func (s *source) quietSince(f *discover.File) time.Time {
	if w := s.waits[f.Path]; w != nil && w.stamp == f.Version() {
		return w.changed
	}
	if handed, ok := s.handed[f.Path]; ok && handed.Version == f.Version() {
		return s.listedAt.Add(-handed.Quiet)
	} else if ok {
		return s.listedAt
	}
	return f.QuietSince(s.listedAt, s.backlog)
}

// settled reports whether a file has been quiet for long enough to be finished.
func (s *source) settled(f *discover.File) bool {
	return f.Root.Mutable == nil || f.Ready || !s.patient() || s.listedAt.Sub(s.quietSince(f)) >= s.Settle
}

// finished reports whether a file has settled and has no writer.
func (s *source) finished(f *discover.File) bool { return s.settled(f) && s.idle(f) }

func (s *source) idle(f *discover.File) bool {
	if f.Root.Mutable == nil || f.Kind == filestore.Stream || f.Err != nil || s.takesAsIs() || f.Root.Mutable.Idle(f.Info) {
		return true
	}
	// A file that cannot be opened has to fail, not wait.
	content, err := f.Root.Volume.Open(context.Background(), f.Info)
	if err == nil {
		_ = content.Close()
	}
	return err != nil && !fileMoved(err)
}

func (s *source) takesAsIs() bool {
	return s.stage.Pipeline().Atomic() || s.Share != nil && s.Share.Final
}

// overdue reports whether a file has been changing for as long as settling takes.
func (s *source) overdue(f *discover.File) bool {
	w := s.waits[f.Path]
	return w != nil && w.id == f.ID && s.listedAt.Sub(w.began) >= s.Settle || s.handed[f.Path].Overdue
}

// wait has a file looked at again when it may have settled.
func (s *source) wait(f *discover.File) {
	due := s.quietSince(f).Add(s.Settle)
	if !due.After(s.listedAt) {
		due = s.listedAt.Add(s.Settle / 2) // for its writer to leave
	}
	if f.AwaitsMarker {
		due = time.Time{}
	}
	s.waitUntil(f, due)
}

func (s *source) waitUntil(f *discover.File, due time.Time) {
	w := &wait{root: f.Root, stamp: f.Version(), id: f.ID, size: f.Size, began: s.listedAt, changed: s.quietSince(f), due: due}
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.waits[f.Path]; earlier != nil && earlier.id == f.ID {
		w.began = earlier.began
	}
	s.waits[f.Path] = w
	s.dueBy(due)
}

// waitsToSettle reports whether a file that was found at some time may yet turn out
// to have been finished then.
func (s *source) waitsToSettle(found time.Time) bool {
	for _, w := range s.waits {
		if w.began.Equal(found) && !w.due.IsZero() && !w.due.After(found.Add(s.Settle)) {
			return true
		}
	}
	return false
}

func (s *source) dueBy(due time.Time) {
	if !due.IsZero() && (s.nextDue.IsZero() || due.Before(s.nextDue)) {
		s.nextDue = due
	}
}

func (s *source) endWait(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waits, path)
}

// takeDue returns the paths whose time has come.
func (s *source) takeDue() (paths []string) {
	now := time.Now()
	if s.nextDue.IsZero() || now.Before(s.nextDue) {
		return nil
	}
	s.nextDue = time.Time{}
	for path, w := range s.waits {
		if !w.due.IsZero() && !now.Before(w.due) {
			paths, w.due = append(paths, path), time.Time{}
		}
		s.dueBy(w.due)
	}
	if soonest := now.Add(dueSlack); !s.nextDue.IsZero() && s.nextDue.Before(soonest) {
		s.nextDue = soonest
	}
	return paths
}
