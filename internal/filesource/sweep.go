package filesource

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// sweep deals with the entries whose files a complete listing did not see. It reports
// those that were not read to their end, and forgets the others in time.
func (r *round) sweep(ctx context.Context) {
	listed := r.listing.Complete
	if r.Assignment != nil {
		listed = r.finder.Roots
	}
	if len(listed) == 0 {
		return
	}
	age := func(e *ledger.Entry) time.Duration { return r.listing.Time.Sub(time.UnixMilli(e.Gone)) }
	// Entries may be forgotten a little late, so the dormant ones are seldom looked at.
	expiring := !r.listing.Time.Before(r.nextExpiry)
	if expiring {
		r.nextExpiry = r.listing.Time.Add(r.KeepReceipts / 100)
		defer r.ledger.MarkDormant(r.listing.Time)
	}
	candidate := func(s ledger.Summary) bool { return (expiring || !s.Dormant) && r.unseen(s) }
	unseen := r.ledger.Collect("", candidate, func(e *ledger.Entry) bool {
		return !e.Quarantined() && (e.Gone == 0 || e.Status.Unfinished() || age(e) >= r.KeepReceipts)
	})
	awaitedCopies := sync.OnceValue(r.originalsOfWaitingCopies)
	needed := func(e *ledger.Entry) bool { return awaitedCopies()[discover.Original(e.Path())] }
	for _, e := range unseen {
		root := discover.RootOf(listed, e.Path())
		if root == nil && !e.Retired() || e.Is(ledger.Redoing) && e.MovedTo != "" {
			continue
		}
		if e.Gone == 0 {
			if root != nil && r.remover.recoverAbsent(ctx, root, e) {
				continue
			}
			r.markGone(&e)
		}
		switch {
		case e.Status.Unfinished() && e.Size > 0:
			if (!r.waits() || age(&e) >= 2*r.Settle) && root != nil && !needed(&e) && absent(ctx, root, &e) {
				r.reportVanished(root, e)
			}
		case age(&e) < r.KeepReceipts || needed(&e):
		case e.Retired() || absent(ctx, root, &e) && fileSystemOf(ctx, root, e.Key, r.fileSystems) == e.FileSystem:
			r.ledger.Forget(e.Key)
		default:
			r.markGone(&e)
		}
	}
}

// markGone starts an entry's grace period, in which its file may turn up again.
func (r *round) markGone(e *ledger.Entry) {
	e.Gone = r.listing.Time.UnixMilli()
	r.ledger.Put(*e)
}

func absent(ctx context.Context, root *discover.Root, e *ledger.Entry) bool {
	if e.Retired() {
		return true
	}
	_, err := root.Stat(ctx, e.Key)
	return errors.Is(err, fs.ErrNotExist)
}

// originalsOfWaitingCopies returns the paths whose entries a waiting file may yet continue.
func (r *round) originalsOfWaitingCopies() map[string]bool {
	originals := map[string]bool{}
	for path, t := range r.waiting.files {
		if !t.RotationName {
			continue
		}
		if e, known := r.ledger.Get(path); !known || e.ID != t.ID || e.Records == 0 {
			originals[discover.Original(path)] = true
		}
	}
	return originals
}

func (r *round) reportVanished(root *discover.Root, e ledger.Entry) {
	err := option.Errorf("the file vanished or was replaced when only %d bytes of it had been read; with --rejects this is noted and the run goes on", e.Fingerprint.Size)
	e.Version = 0 // so that it is read on if it returns
	r.jobs = append(r.jobs, job{File: &discover.File{Info: filestore.Info{Path: e.Path()}, Root: root}, entry: &e, refusal: err})
}

// fileSystemOf identifies the file system that holds a path, or would hold it. A volume
// that is not mounted lists as empty, and this tells it from one whose files were deleted.
// cache holds the answers by folder.
func fileSystemOf(ctx context.Context, root *discover.Root, path string, cache map[string]uint32) uint32 {
	if root.Mutable == nil {
		return 0
	}
	folder, _ := filestore.Split(path)
	if id, known := cache[folder]; known {
		return id
	}
	top := root.Base
	if _, below := filestore.Below(top, path); !below {
		top = folder
	}
	topInfo, _ := root.Stat(ctx, top)
	nearest, err := root.Stat(ctx, folder)
	for above := folder; err != nil && above != ""; {
		above, _ = filestore.Split(above)
		nearest, err = root.Stat(ctx, above)
	}
	cache[folder] = uint32(topInfo.ID) ^ nearest.Device
	return cache[folder]
}
