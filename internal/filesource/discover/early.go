package discover

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesink"
)

const (
	// earlyFiles is how many files a listing gathers before it hands them over.
	earlyFiles = 2000
	// rotationTime is how long a log's rotation may take.
	rotationTime = time.Minute
)

// earlyState is what a listing needs to hand files to Finder.Early.
type earlyState struct {
	// folders has, for each root that is being listed, the folder of its latest file. Only that
	// folder and those above it can still have a marker or a table's log to come.
	folders map[*Root]string
	// heldBack are the files that have to wait for the end of the listing.
	heldBack []File
	// begun says that some files have been handed over, and stopped that no more will be.
	begun, stopped bool
}

// handOverEarly notes that a root's listing has come to a folder. If many files have been
// found, it gives Finder.Early those that the rest of the listing cannot take back.
func (l *Listing) handOverEarly(ctx context.Context, r *Root, folder string) {
	if l.Early == nil || l.ReadyMarker != "" || l.ReadySuccess {
		return
	}
	l.mu.Lock() // which also makes the listing wait for Early
	defer l.mu.Unlock()
	l.early.folders[r] = folder
	if len(l.Files) < earlyFiles || l.early.stopped {
		return
	}
	for r, folder := range l.early.folders {
		if !l.lookAhead(ctx, r, folder) {
			l.early.stopped = true
			return
		}
	}
	some := &Listing{Finder: l.Finder, markers: l.markers, First: true}
	for _, f := range l.Files {
		// A link gives way to its target, and a copy that is being made goes with its original.
		if f.Linked || f.Root.Mutable != nil && time.Since(f.Modified) < rotationTime && Original(f.Path) != f.Path {
			l.early.heldBack = append(l.early.heldBack, f)
		} else {
			some.Files = append(some.Files, f)
		}
	}
	l.Files = l.Files[:0]
	found := slices.Clone(some.Files)
	if some.finish(ctx) != nil {
		l.Files, l.early.stopped = found, true // the end of the listing meets the fault too, and reports it
		return
	}
	l.skipped, some.Time = l.skipped+some.skipped, time.Now()
	l.early.begun = true
	l.Early(some)
}

// restoreHeldBack adds the files that were held back. It drops the links to input files,
// which dropAliases cannot tell once those files have been handed over.
func (l *Listing) restoreHeldBack() {
	l.Files = append(l.Files, l.early.heldBack...)
	if l.early.begun {
		l.Files = slices.DeleteFunc(l.Files, func(f File) bool {
			return f.Linked && f.Path != f.Root.Base && !f.Root.Remote() && l.leadsToInput(f.Root, f.Path)
		})
	}
}

// lookAhead asks for the _SUCCESS of a folder and of those above it. It returns false if that
// fails, or if one of them holds a table.
func (l *Listing) lookAhead(ctx context.Context, r *Root, folder string) bool {
	for ; len(folder) >= len(r.Base); folder, _ = filestore.Split(folder) {
		_, err := l.marker(ctx, r, filestore.Join(folder, filesink.Success), true)
		if err != nil || r.Mutable != nil && mayHoldTable(ctx, r, folder) { // other stores cannot be asked for a folder
			return false
		}
	}
	return true
}

func mayHoldTable(ctx context.Context, r *Root, folder string) bool {
	return slices.ContainsFunc(tableLogs, func(log string) bool {
		_, err := r.Stat(ctx, filestore.Join(folder, log))
		return !errors.Is(err, fs.ErrNotExist)
	})
}
