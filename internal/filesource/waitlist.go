package filesource

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// A trackedFile is what the source has observed of a file that it is not done with.
// Unlike a ledger entry it is not saved.
type trackedFile struct {
	classify.Observation
	root *discover.Root
	// changed is when the file was last seen to change.
	changed time.Time
	// since is when it was first left for later, or else when more of it was last read.
	since time.Time
	// due is when it is looked at again. It is zero if only a change can end the wait.
	due time.Time
	// comparedWith is the fingerprint that SameTail and Content were observed for.
	comparedWith frame.Fingerprint
	// unread says that it has no entry, so that the ledger cannot report its loss.
	unread bool
}

// inherit carries over what still holds of an earlier look at the same path.
func (t *trackedFile) inherit(earlier *trackedFile) {
	if earlier == nil || earlier.ID != t.ID {
		return
	}
	t.since, t.FirstSession, t.SizeAtHole = earlier.since, earlier.FirstSession, earlier.SizeAtHole
	t.Shrank = t.Shrank || earlier.Shrank
	if earlier.Version != t.Version {
		return
	}
	t.changed, t.End = earlier.changed, earlier.End
	t.Observed, t.Decompresses = earlier.Observed&classify.Decompresses, earlier.Decompresses
	if earlier.comparedWith == t.comparedWith {
		t.Observed |= earlier.Observed & (classify.SameTail | classify.ContentFact)
		t.SameTail, t.Content = earlier.SameTail, earlier.Content
	}
}

// noteReading takes in how a job has ended, and the entry that it has left.
func (t *trackedFile) noteReading(j *job, e *ledger.Entry, listed time.Time) {
	t.End, t.Activity = j.outcome.end, j.outcome.activity
	t.Shrank, t.SinceCommit, t.SizeAtHole, t.unread = false, 0, 0, false
	if t.End.Hole {
		t.SizeAtHole = t.Size
	}
	if e.Offset > j.entry.Offset {
		t.since = listed
	}
}

// A waitList holds the files that are to be looked at again even if they do not change.
// Only rounds change it, so they may read it without the lock.
type waitList struct {
	watcher *discover.Watcher
	mu      sync.Mutex
	files   map[string]*trackedFile
	// vanished are the unread files that have gone while they waited.
	vanished []vanishedFile
}

type vanishedFile struct {
	*trackedFile
	path string
	at   time.Time
}

func (w *waitList) add(path string, t *trackedFile, due time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t.due, w.files[path] = due, t
	w.watcher.Revisit(path, due)
}

func (w *waitList) addUntilChanged(path string, t *trackedFile) { w.add(path, t, time.Time{}) }

func (w *waitList) remove(path string) {
	if w.files[path] == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.files, path)
	w.watcher.Revisit(path, time.Time{})
}

// sizes returns the size of each waiting file. Any goroutine may call it.
func (w *waitList) sizes() map[string]int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	sizes := make(map[string]int64, len(w.files))
	for path, t := range w.files {
		sizes[path] = t.Size
	}
	return sizes
}

// dropAbsent stops waiting for the files that a listing did not find.
func (w *waitList) dropAbsent(listing *discover.Listing) {
	absent := slices.Clone(listing.Absent)
	if len(listing.Complete) > 0 {
		for path, t := range w.files {
			_, listed := slices.BinarySearchFunc(listing.Files, path, func(f discover.File, path string) int { return strings.Compare(f.Path, path) })
			if !listed && !t.due.After(listing.Time) && slices.Contains(listing.Complete, t.root) {
				absent = append(absent, path)
			}
		}
	}
	for _, path := range absent {
		if t := w.files[path]; t != nil && t.unread && !t.due.IsZero() {
			w.vanished = append(w.vanished, vanishedFile{t, path, listing.Time})
		}
		w.remove(path)
	}
}

// anySettling reports whether a file that was found at some time may yet turn out to
// have been finished by then.
func (w *waitList) anySettling(found time.Time, settle time.Duration) bool {
	for _, t := range w.files {
		if t.since.Equal(found) && !t.due.IsZero() && !t.due.After(found.Add(settle)) {
			return true
		}
	}
	return false
}
