package discover

import (
	"slices"
	"time"
)

// earlyFiles is how many files a listing gathers before it hands them over.
const earlyFiles = 2000

// handOverEarly gives the files so far to Finder.Early, if they are many and the rest of the
// listing cannot take any back. It could if files wait for markers, or can have two names.
// The caller holds l.mu, so that the listing waits too.
func (l *Listing) handOverEarly() {
	if l.Early == nil || len(l.Files) != earlyFiles || l.ReadyMarker != "" || l.ReadySuccess ||
		slices.ContainsFunc(l.Files, func(f File) bool { return f.ID != 0 }) {
		return
	}
	l.Early(&Listing{Finder: l.Finder, Files: l.InOrder(l.Files), Time: time.Now(), First: true})
	l.Files = nil
}
