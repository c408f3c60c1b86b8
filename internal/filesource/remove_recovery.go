package filesource

import (
	"context"
	"time"

	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// recoverAbsent records a removal that a run made just before it died, if that is why a
// file has gone. It reports whether it was.
func (m *remover) recoverAbsent(ctx context.Context, root *discover.Root, e ledger.Entry) bool {
	if !e.Is(ledger.Removing) && m.After.MoveTo == "" || e.Status != ledger.Done || !absent(ctx, root, &e) {
		return false
	}
	if !m.recoverMoved(ctx, root, e) {
		if !e.Is(ledger.Removing) || fileSystemOf(ctx, root, e.Key, map[string]uint32{}) != e.FileSystem {
			return false
		}
		m.retire(e)
	}
	_ = m.removeMarker(ctx, root, e.Key, time.Now()) // logged
	return true
}

// recoverAtPath is for a file that is found where one was about to be removed. It is
// either that same file, or a new delivery.
func (m *remover) recoverAtPath(ctx context.Context, e ledger.Entry, f *discover.File) {
	if e.Delivery == f.Delivery() {
		m.cancel(e)
	} else if !m.recoverMoved(ctx, f.Root, e) {
		m.retire(e)
	}
}

// recoverMoved retires an entry if its file is in quarantine or at its destination, and
// reports whether it is. Whether a writer held the file is no longer known, so a file
// that can still be written to is watched.
func (m *remover) recoverMoved(ctx context.Context, root *discover.Root, e ledger.Entry) bool {
	watchable := e.ID != 0 && e.Is(ledger.Removing)
	places := []string{m.destination(root, e.Key)}
	if watchable {
		places = append(places, hiddenPath(e.Key, e.ID))
	}
	for _, path := range places {
		if path == "" {
			continue
		}
		there, err := root.Stat(ctx, path)
		if err != nil || there.ID != e.ID || there.Size != e.Size && !watchable {
			continue
		}
		e.MovedTo = path
		if !watchable {
			m.retire(e)
			return true
		}
		there.Size = e.Size // any growth counts as a write
		e.Version = discover.ContentVersion(there)
		m.retireQuarantined(e)
		return true
	}
	return false
}
