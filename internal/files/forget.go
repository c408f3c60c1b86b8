package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/internal/volume"
)

// home identifies the file system that holds a path, or would hold it. A volume that
// is not mounted lists as empty, and this tells it from one whose files were deleted.
func (s *source) home(ctx context.Context, r *root, path string) uint32 {
	if r.living == nil {
		return 0
	}
	folder, _ := split(path)
	if home, known := s.homes[folder]; known {
		return home
	}
	top := r.base
	if path == r.base {
		top = folder
	}
	topInfo, _ := r.stat(ctx, top)
	nearest, err := r.stat(ctx, folder)
	for above := folder; err != nil && above != ""; {
		above, _ = split(above)
		nearest, err = r.stat(ctx, above)
	}
	s.homes[folder] = uint32(topInfo.ID) ^ nearest.Device
	return s.homes[folder]
}

// endAbsentWaits stops waiting for the files that a search did not find.
func (s *source) endAbsentWaits(found *search) {
	for _, path := range found.absent {
		s.endWait(path)
	}
	if len(found.listed) == 0 {
		return
	}
	for path, w := range s.waits {
		_, there := slices.BinarySearchFunc(found.files, path, func(f file, path string) int { return strings.Compare(f.Path, path) })
		if !there && w.due.IsZero() && slices.Contains(found.listed, w.root) {
			s.endWait(path)
		}
	}
}

// markGone starts an entry's grace period. Its file may yet turn up, here or elsewhere.
func (s *source) markGone(e entry) {
	e.gone = s.looked.UnixMilli()
	s.ledger.put(e)
}

// sweep deals with the entries that a complete listing of some roots did not see.
func (s *source) sweep(ctx context.Context, listed []*root) {
	if s.Share != nil {
		listed = s.roots
	}
	if len(listed) == 0 {
		return
	}
	age := func(e *entry) time.Duration { return s.looked.Sub(time.UnixMilli(e.gone)) }
	unseen := s.ledger.collect("", s.unseen(), func(e *entry) bool {
		return e.gone == 0 || e.status.unfinished() || age(e) >= s.KeepReceipts
	})
	// A rotated copy that has yet to be judged may need the entry of its original.
	heirless := sync.OnceValue(s.heirless)
	for _, e := range unseen {
		r := rootOf(listed, e.path())
		if r == nil && !e.retired() || e.is(redoing) && e.movedTo != "" {
			continue
		}
		if e.gone == 0 {
			if r != nil && s.takenAway(ctx, r, e) {
				continue
			}
			s.markGone(e)
			e.gone = s.looked.UnixMilli()
		}
		switch {
		case e.status.unfinished():
			if (!s.patient() || age(&e) >= 2*s.Settle) && r != nil && heirless()(&e) && s.absent(ctx, r, &e) {
				s.reportVanished(r, e)
			}
		case age(&e) < s.KeepReceipts || !heirless()(&e):
		case e.retired() || s.absent(ctx, r, &e) && s.home(ctx, r, e.key) == e.home:
			s.ledger.delete(e.key)
		default:
			s.markGone(e)
		}
	}
}

func rootOf(roots []*root, path string) *root {
	for _, r := range roots {
		if _, ok := below(r.base, path); ok || path == r.base {
			return r
		}
	}
	return nil
}

func (s *source) absent(ctx context.Context, r *root, e *entry) bool {
	if e.retired() {
		return true
	}
	_, err := r.stat(ctx, e.key)
	return errors.Is(err, fs.ErrNotExist)
}

// heirless returns what reports that no waiting file may be a rotation of an entry's.
func (s *source) heirless() func(*entry) bool {
	rotated := map[string]bool{}
	for path, w := range s.waits {
		if first := original(path); first != path {
			if e, known := s.ledger.get(path); !known || e.id != w.id {
				rotated[first] = true
			}
		}
	}
	return func(e *entry) bool { return !rotated[original(e.path())] }
}

func (s *source) reportVanished(r *root, e entry) {
	err := fmt.Errorf("the file vanished or was replaced when only %d bytes of it had been read; with --rejects this is noted and the run goes on", e.print.Size)
	e.stamp = 0 // so that it is read on if it returns
	s.jobs = append(s.jobs, job{file: &file{Info: volume.Info{Path: e.path()}, root: r}, entry: &e, refusal: err})
}
