package filesource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

func (s *source) checkAfter() error {
	if s.After.MoveTo == "" {
		return nil
	}
	destination, _ := s.finder.Locate(s.After.MoveTo)
	for _, r := range s.finder.Roots {
		if r.Store != destination {
			return fmt.Errorf("--after cannot move files from %s to %s: name a folder of the same kind", r.Typed, s.After.MoveTo)
		}
	}
	return nil
}

// considerLeaving has a file that is all read removed in this round, or later.
func (s *source) considerLeaving(f *discover.File) {
	if !s.After.active() {
		return
	}
	if due := s.quietSince(f).Add(s.After.Delay); !due.After(s.listedAt) {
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
			s.considerLeaving(s.jobs[i].File)
		}
	}
	save := func(ctx context.Context) error {
		if p := s.stage.Pipeline(); p.Durable() {
			return s.ledger.SaveTo(ctx, p.Store(), s.stage.Table())
		}
		return nil
	}
	return errors.Join(s.takeAway(ctx, save), save(ctx))
}

// A removal is an attempt to take a file away.
type removal struct {
	*discover.File
	entry ledger.Entry
	// err is about the file, and markerErr about its --ready marker.
	err, markerErr error
}

// takeAway removes the leaving files. It commits that intention first, for after a
// crash nothing else could tell a new file from a removed one with the same bytes.
func (s *source) takeAway(ctx context.Context, commit func(context.Context) error) error {
	var removals []removal
	for _, f := range s.leaving {
		if e, _ := s.ledger.Get(f.Path); e.Status == ledger.Done && e.Version == f.Version() {
			e.Flags, e.Delivery = e.Flags|ledger.Removing, f.Delivery()
			s.ledger.Put(e)
			removals = append(removals, removal{File: &f, entry: e})
		}
	}
	s.leaving = nil
	if err := commit(ctx); err != nil || !s.consumed() {
		for _, r := range removals {
			s.stays(r.entry)
		}
		return err
	}
	var group errgroup.Group
	group.SetLimit(discover.ParallelCalls)
	for i := range removals {
		group.Go(func() error {
			removals[i].err = s.remove(ctx, &removals[i])
			return nil
		})
	}
	failure := group.Wait()
	synced := map[string]error{}
	for _, r := range removals {
		// A power cut must not bring back a file that is booked as removed.
		if folder, _ := filestore.Split(r.Path); r.err == nil && r.Root.Mutable != nil {
			if _, tried := synced[folder]; !tried {
				synced[folder] = r.Root.Mutable.Sync(folder)
			}
			r.err = synced[folder]
		}
		failure = cmp.Or(failure, s.bookRemoval(ctx, r))
	}
	return failure
}

func (s *source) remove(ctx context.Context, r *removal) error {
	to := s.destination(r.Root, r.Path)
	remove := func() error {
		if to == "" {
			return r.Root.Remove(ctx, r.Info)
		}
		return r.Root.Move(ctx, r.Info, to)
	}
	err := r.Root.Retry(ctx, remove)
	if errors.Is(err, fs.ErrExist) && to != "" {
		to = filestore.Alternative(to)
		err = r.Root.Retry(ctx, remove)
	}
	if err != nil {
		return err
	}
	r.entry.MovedTo = to
	r.markerErr = s.removeMarker(ctx, r.Root, r.Path)
	return nil
}

// bookRemoval leaves the entry marked as leaving if the outcome is in doubt.
func (s *source) bookRemoval(ctx context.Context, r removal) error {
	switch {
	case r.err == nil:
		s.retireRemoved(r.entry)
		s.endWait(r.Path)
		return r.markerErr
	case errors.Is(r.err, fs.ErrNotExist):
		s.endWait(r.Path)
	case errors.Is(r.err, filestore.ErrChanged):
		s.stays(r.entry)
		s.waitUntil(r.File, time.Now().Add(s.Settle))
	case ctx.Err() == nil:
		if r.Root.Mutable != nil && r.stillThere(ctx) { // a server might yet act on the request
			s.stays(r.entry)
		}
		return s.cannotRemove(r.Root.Name(r.Path), r.err)
	}
	return nil
}

func (r removal) stillThere(ctx context.Context) bool {
	info, err := r.Root.Stat(ctx, r.Path)
	return err == nil && (&discover.File{Info: info}).Delivery() == r.entry.Delivery
}

func (s *source) cannotRemove(name string, err error) error {
	s.finder.Warn("--after cannot remove a file", name, zap.Error(err))
	return fmt.Errorf("the output is committed, but --after could not remove %s: %w", name, err)
}

// destination returns where a file is to be moved, if anywhere.
func (s *source) destination(r *discover.Root, path string) string {
	if s.After.MoveTo == "" {
		return ""
	}
	rel, inside := filestore.Below(r.Base, path)
	if !inside {
		_, rel = filestore.Split(path)
	}
	_, folder := s.finder.Locate(s.After.MoveTo)
	return filestore.Join(folder, rel)
}

// takenAway books a removal that a run made just before it died, if that is why a
// file has gone.
func (s *source) takenAway(ctx context.Context, r *discover.Root, e ledger.Entry) bool {
	if !e.Is(ledger.Removing) && s.After.MoveTo == "" || e.Status != ledger.Done || !s.absent(ctx, r, &e) {
		return false
	}
	if e.MovedTo = s.foundAtDestination(ctx, r, &e); e.MovedTo == "" && (!e.Is(ledger.Removing) || s.home(ctx, r, e.Key) != e.FileSystem) {
		return false
	}
	s.retireRemoved(e)
	_ = s.removeMarker(ctx, r, e.Key) // logged
	return true
}

// resolveLeaving is for a file that is found where one was about to be removed. It
// is either that one, or a new delivery.
func (s *source) resolveLeaving(ctx context.Context, e ledger.Entry, f *discover.File) {
	if e.Delivery == f.Delivery() {
		s.stays(e)
		return
	}
	e.MovedTo = s.foundAtDestination(ctx, f.Root, &e)
	s.retireRemoved(e)
}

// foundAtDestination returns where an entry's file has been moved, if anywhere.
func (s *source) foundAtDestination(ctx context.Context, r *discover.Root, e *ledger.Entry) string {
	if to := s.destination(r, e.Key); to != "" {
		if there, err := r.Stat(ctx, to); err == nil && there.ID == e.ID && there.Size == e.Size {
			return to
		}
	}
	return ""
}

// stays takes back the intention to remove a file.
func (s *source) stays(e ledger.Entry) {
	e.Flags &^= ledger.Removing
	s.ledger.Put(e)
}

func (s *source) retireRemoved(e ledger.Entry) {
	e.ID = 0 // whatever comes to this path next is a new delivery, even this very file
	s.ledger.Retire(e)
}

// removeMarker keeps a removed file's marker from vouching for the next of that name.
func (s *source) removeMarker(ctx context.Context, r *discover.Root, path string) error {
	if s.ReadyMarker == "" {
		return nil
	}
	marker, err := r.Stat(ctx, path+s.ReadyMarker)
	if err != nil || marker.Modified.After(s.listedAt) {
		return nil
	}
	if err = r.Remove(ctx, marker); err == nil || fileMoved(err) {
		return nil
	}
	return s.cannotRemove(r.Name(marker.Path), err)
}
