package filesource

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// home identifies the file system that holds a path, or would hold it. A volume that
// is not mounted lists as empty, and this tells it from one whose files were deleted.
func (s *source) home(ctx context.Context, r *discover.Root, path string) uint32 {
	if r.Mutable == nil {
		return 0
	}
	folder, _ := filestore.Split(path)
	if home, known := s.homes[folder]; known {
		return home
	}
	top := r.Base
	if path == r.Base {
		top = folder
	}
	topInfo, _ := r.Stat(ctx, top)
	nearest, err := r.Stat(ctx, folder)
	for above := folder; err != nil && above != ""; {
		above, _ = filestore.Split(above)
		nearest, err = r.Stat(ctx, above)
	}
	s.homes[folder] = uint32(topInfo.ID) ^ nearest.Device
	return s.homes[folder]
}

// endAbsentWaits stops waiting for the files that a search did not find.
func (s *source) endAbsentWaits(found *discover.Listing) {
	for _, path := range found.Absent {
		s.endWait(path)
	}
	if len(found.Listed) == 0 {
		return
	}
	for path, w := range s.waits {
		_, there := slices.BinarySearchFunc(found.Files, path, func(f discover.File, path string) int { return strings.Compare(f.Path, path) })
		if !there && w.due.IsZero() && slices.Contains(found.Listed, w.root) {
			s.endWait(path)
		}
	}
}

// markGone starts an entry's grace period. Its file may yet turn up, here or elsewhere.
func (s *source) markGone(e ledger.Entry) {
	e.Gone = s.listedAt.UnixMilli()
	s.ledger.Put(e)
}

// sweep deals with the entries that a complete listing of some roots did not see.
func (s *source) sweep(ctx context.Context, listed []*discover.Root) {
	if s.Share != nil {
		listed = s.finder.Roots
	}
	if len(listed) == 0 {
		return
	}
	age := func(e *ledger.Entry) time.Duration { return s.listedAt.Sub(time.UnixMilli(e.Gone)) }
	unseen := s.ledger.Collect("", s.unseen, func(e *ledger.Entry) bool {
		return e.Gone == 0 || e.Status.Unfinished() || age(e) >= s.KeepReceipts
	})
	// A rotated copy that has yet to be judged may need the entry of its original.
	heirless := sync.OnceValue(s.heirless)
	for _, e := range unseen {
		r := discover.RootOf(listed, e.Path())
		if r == nil && !e.Retired() || e.Is(ledger.Redoing) && e.MovedTo != "" {
			continue
		}
		if e.Gone == 0 {
			if r != nil && s.takenAway(ctx, r, e) {
				continue
			}
			s.markGone(e)
			e.Gone = s.listedAt.UnixMilli()
		}
		switch {
		case e.Status.Unfinished():
			if (!s.patient() || age(&e) >= 2*s.Settle) && r != nil && heirless()(&e) && s.absent(ctx, r, &e) {
				s.reportVanished(r, e)
			}
		case age(&e) < s.KeepReceipts || !heirless()(&e):
		case e.Retired() || s.absent(ctx, r, &e) && s.home(ctx, r, e.Key) == e.FileSystem:
			s.ledger.Forget(e.Key)
		default:
			s.markGone(e)
		}
	}
}

func (s *source) absent(ctx context.Context, r *discover.Root, e *ledger.Entry) bool {
	if e.Retired() {
		return true
	}
	_, err := r.Stat(ctx, e.Key)
	return errors.Is(err, fs.ErrNotExist)
}

// heirless returns what reports that no waiting file may be a rotation of an entry's.
func (s *source) heirless() func(*ledger.Entry) bool {
	rotated := map[string]bool{}
	for path, w := range s.waits {
		if first := discover.Original(path); first != path {
			if e, known := s.ledger.Get(path); !known || e.ID != w.id {
				rotated[first] = true
			}
		}
	}
	return func(e *ledger.Entry) bool { return !rotated[discover.Original(e.Path())] }
}

func (s *source) reportVanished(r *discover.Root, e ledger.Entry) {
	err := fmt.Errorf("the file vanished or was replaced when only %d bytes of it had been read; with --rejects this is noted and the run goes on", e.Fingerprint.Size)
	e.Version = 0 // so that it is read on if it returns
	s.jobs = append(s.jobs, job{File: &discover.File{Info: filestore.Info{Path: e.Path()}, Root: r}, entry: &e, refusal: err})
}
