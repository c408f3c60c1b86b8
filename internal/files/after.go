package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/internal/volume"
)

func (s *source) checkAfter() error {
	if s.After.MoveTo == "" {
		return nil
	}
	destination, _ := s.locate(s.After.MoveTo)
	for _, r := range s.roots {
		if r.place != destination {
			return fmt.Errorf("--after cannot move files from %s to %s: name a folder of the same kind", r.typed, s.After.MoveTo)
		}
	}
	return nil
}

// considerLeaving has a file that is all read removed in this round, or later.
func (s *source) considerLeaving(f *file) {
	if !s.After.active() {
		return
	}
	if due := s.quietSince(f).Add(s.After.Delay); !due.After(s.looked) {
		s.leaving = append(s.leaving, *f)
	} else if s.patient() {
		s.waitUntil(f, due)
	}
}

// takeAwayAtEnd follows the last commit of a run that ends.
func (s *source) takeAwayAtEnd(ctx context.Context) error {
	s.backlog = true
	for i := range s.jobs {
		if s.jobs[i].entry != nil {
			s.considerLeaving(s.jobs[i].file)
		}
	}
	err := s.takeAway(ctx)
	if p := s.stage.Pipeline(); p.Durable() {
		return errors.Join(err, s.ledger.saveTo(ctx, p.Store(), s.stage.Table()))
	}
	return err
}

// takeAway removes the leaving files, all of which must be committed.
func (s *source) takeAway(ctx context.Context) error {
	var (
		group    errgroup.Group
		mu       sync.Mutex
		remained []*file
	)
	group.SetLimit(searchesAtOnce)
	for i := range s.leaving {
		f := &s.leaving[i]
		e, _ := s.ledger.get(f.Path)
		if e.status != done || e.stamp != f.stamp() || !s.consumed() {
			continue
		}
		group.Go(func() error {
			err := s.remove(ctx, e, f)
			switch {
			case err == nil || errors.Is(err, fs.ErrNotExist):
				s.endWait(f.Path)
			case errors.Is(err, volume.ErrChanged):
				mu.Lock()
				defer mu.Unlock()
				remained = append(remained, f)
			case ctx.Err() == nil:
				s.warn("--after cannot remove a file", f.root.name(f.Path), zap.Error(err))
				return fmt.Errorf("the output is committed, but --after could not remove %s: %w", f.root.name(f.Path), err)
			}
			return nil
		})
	}
	err := group.Wait()
	for _, f := range remained {
		s.waitUntil(f, time.Now().Add(s.Settle))
	}
	s.leaving = nil
	return err
}

func (s *source) remove(ctx context.Context, e entry, f *file) error {
	e.movedTo = s.destination(f.root, f.Path)
	remove := func() error {
		if e.movedTo == "" {
			return f.root.Remove(ctx, f.Info)
		}
		return f.root.Move(ctx, f.Info, e.movedTo)
	}
	err := f.root.retry(ctx, remove)
	if errors.Is(err, fs.ErrExist) && e.movedTo != "" {
		e.movedTo = volume.Alternative(e.movedTo)
		err = f.root.retry(ctx, remove)
	}
	if err != nil {
		return err
	}
	return s.noteRemoved(ctx, f.root, e)
}

// destination returns where a file is to be moved, if anywhere.
func (s *source) destination(r *root, path string) string {
	if s.After.MoveTo == "" {
		return ""
	}
	rel, inside := below(r.base, path)
	if !inside {
		_, rel = split(path)
	}
	_, folder := s.locate(s.After.MoveTo)
	return join(folder, rel)
}

// movedAway books a move that a run made just before it died, if that is why a file has gone.
func (s *source) movedAway(ctx context.Context, r *root, e entry) bool {
	if e.movedTo = s.destination(r, e.key); e.movedTo == "" || e.status != done || !s.absent(ctx, r, &e) {
		return false
	}
	if there, err := r.stat(ctx, e.movedTo); err != nil || there.ID != e.id || there.Size != e.size {
		return false
	}
	if err := s.noteRemoved(ctx, r, e); err != nil {
		s.warn("--after cannot remove a marker", r.name(e.key), zap.Error(err))
	}
	return true
}

func (s *source) noteRemoved(ctx context.Context, r *root, e entry) error {
	e.id = 0 // whatever comes to this path next is a new delivery, even this very file
	s.ledger.retire(e)
	if s.ReadyMarker != "" { // or it would vouch for the next file of this name
		if marker, err := r.stat(ctx, e.key+s.ReadyMarker); err == nil && !marker.Modified.After(s.looked) {
			return r.Remove(ctx, marker)
		}
	}
	return nil
}
