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
	if s.After.MoveTo != "" {
		rel, inside := below(f.root.base, f.Path)
		if !inside {
			_, rel = split(f.Path)
		}
		_, folder := s.locate(s.After.MoveTo)
		e.movedTo = join(folder, rel)
	}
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
	e.id = 0 // whatever comes to this path next is a new delivery, even this very file
	s.ledger.retire(e)
	if s.ReadyMarker != "" { // or it would vouch for the next file of this name
		if marker, err := f.root.stat(ctx, f.Path+s.ReadyMarker); err == nil && !marker.Modified.After(s.looked) {
			return f.root.Remove(ctx, marker)
		}
	}
	return nil
}
