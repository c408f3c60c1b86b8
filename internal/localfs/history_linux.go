package localfs

import (
	"maps"
	"time"

	"golang.org/x/sys/unix"

	"github.com/streamer/streamer/connectors/filestore"
)

const (
	// keepHistory is how long the history of a closed file is sure to be kept.
	keepHistory = time.Hour
	// minHistory is the number of files up to which no history is dropped.
	minHistory = 4096
)

// An entryName is a name in the folder that has a watch descriptor.
type entryName struct {
	watch int
	name  string
}

// A history sums up the events of each file.
type history struct {
	files map[entryName]*fileHistory
	// moving is the file that the last IN_MOVED_FROM took away. Its IN_MOVED_TO has the same cookie.
	moving struct {
		cookie uint32
		path   string
		file   *fileHistory
	}
	// pruneAt is the number of files at which the old ones are dropped.
	pruneAt int
}

type fileHistory struct {
	filestore.Activity
	opens   int
	updated time.Time
	// seen is the size and modification time that the events were first applied to.
	// If those change without an event, another machine or a memory map writes the file.
	seen     [2]int64
	verified bool
}

// record applies an event to the history of the file at a path.
func (h *history) record(at entryName, path string, mask, cookie uint32) {
	file := h.files[at]
	switch {
	case mask&unix.IN_MOVED_FROM != 0:
		h.moving.cookie, h.moving.path, h.moving.file = cookie, path, file
		delete(h.files, at)
		return
	case mask&unix.IN_DELETE != 0:
		delete(h.files, at)
		return
	case mask&unix.IN_MOVED_TO != 0:
		file = h.arrive(cookie)
	case mask&unix.IN_CREATE != 0:
		file = &fileHistory{Activity: filestore.Activity{Created: true}}
	case file == nil:
		file = new(fileHistory)
	}
	file.apply(mask)
	if file.Activity == (filestore.Activity{}) && file.opens == 0 { // it was only read
		delete(h.files, at)
		return
	}
	h.prune()
	h.files[at] = file
}

// noteHeld remembers a writer that opened a file before its events began.
func (h *history) noteHeld(at entryName) {
	if h.files[at] == nil {
		h.prune()
		h.files[at] = &fileHistory{updated: time.Now()}
	}
	h.files[at].Held = !h.files[at].Created
}

// arrive returns the history of a file that has just been renamed.
func (h *history) arrive(cookie uint32) *fileHistory {
	file, from := new(fileHistory), ""
	if h.moving.cookie == cookie {
		from = h.moving.path
		if h.moving.file != nil {
			file = h.moving.file
		}
	}
	file.Renamed, file.RenamedFrom, file.Sessions = true, from, max(file.Sessions, 1)
	return file
}

func (f *fileHistory) apply(mask uint32) {
	switch {
	case mask&unix.IN_OPEN != 0:
		f.opens++
		return
	case mask&unix.IN_CLOSE_NOWRITE != 0:
		f.opens = max(0, f.opens-1)
		return
	case mask&unix.IN_CLOSE_WRITE != 0:
		f.opens = max(0, f.opens-1)
		f.Writer = filestore.WriterClosed
	case mask&unix.IN_MODIFY != 0:
		if f.Writer != filestore.WriterOpen {
			f.Sessions++
		}
		f.Writer, f.Renamed, f.RenamedFrom = filestore.WriterOpen, false, ""
	}
	f.updated, f.verified = time.Now(), false
}

// prune keeps the history from growing with a folder whose files stay for ever.
func (h *history) prune() {
	if h.files == nil {
		h.files = map[entryName]*fileHistory{}
	}
	if len(h.files) < max(h.pruneAt, minHistory) {
		return
	}
	oldest := time.Now().Add(-keepHistory)
	maps.DeleteFunc(h.files, func(_ entryName, f *fileHistory) bool {
		return f.Writer != filestore.WriterOpen && f.opens == 0 && f.updated.Before(oldest)
	})
	h.pruneAt = 2 * len(h.files)
}

// activity returns what a file's history says about the version that info describes.
func (h *history) activity(at entryName, info filestore.Info) filestore.Activity {
	file := h.files[at]
	if file == nil {
		return filestore.Activity{}
	}
	seen := [2]int64{info.Size, info.Modified.UnixNano()}
	if !file.verified {
		file.seen, file.verified = seen, true
	}
	activity := file.Activity
	switch {
	case activity.Writer == filestore.WriterOpen:
	case file.seen != seen:
		activity = filestore.Activity{Sessions: file.Sessions + 1}
	case activity.Writer == filestore.WriterUnknown && activity.Created && info.Size == 0 && info.Target == "":
		// Its creator has yet to write or close it. A new hard link is never closed, but has content.
		activity.Writer = filestore.WriterOpen
	}
	activity.InUse = file.opens > 0
	return activity
}
