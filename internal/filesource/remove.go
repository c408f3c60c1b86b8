package filesource

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// A remover carries out After: it deletes or moves the files that are committed.
type remover struct {
	*source
	// due are the files that the next removeDue removes.
	due []removal
	// lastJobs are the jobs of a run that does not wait, for removeAtEnd.
	lastJobs []job
	// nextReview is when the files in quarantine are next looked at.
	nextReview time.Time
}

// A removal is an attempt to remove a file.
type removal struct {
	discover.File
	tracked    *trackedFile
	quarantine bool
	listed     time.Time
	entry      ledger.Entry
	// err is about the file, and markerErr about its --ready marker.
	err, markerErr error
}

func (m *remover) validate() error {
	if m.After.MoveTo == "" {
		return nil
	}
	destination, _ := m.finder.Locate(m.After.MoveTo)
	for _, root := range m.finder.Roots {
		if root.RetryingStore != destination {
			return option.Errorf("--after cannot move files from %s to %s: name a folder of the same kind", root.Typed, m.After.MoveTo)
		}
	}
	return nil
}

// consider has a file that is read to its end removed in this round, or else waits for it.
func (m *remover) consider(f *discover.File, t *trackedFile, now time.Time) {
	if !m.After.active() || f.Outside {
		return
	}
	t.Quiet = now.Sub(t.changed)
	if t.Mutable && t.Quiet >= m.policy.RemovalDelay {
		t.Activity = m.activity(f)
	}
	decision, after := m.policy.Removal(&t.Observation)
	switch {
	case decision != classify.Keep:
		m.due = append(m.due, removal{File: *f, tracked: t, quarantine: decision == classify.Quarantine, listed: now})
	case m.waits():
		m.waiting.add(f.Path, t, now.Add(after))
	case t.Activity.Writer == filestore.WriterOpen:
		m.finder.Warn(option.Text("--after leaves a file that is open for writing, or has changed"), f.Root.Name(f.Path))
	}
}

// removeAtEnd follows the last commit of a run that ends.
func (m *remover) removeAtEnd(ctx context.Context) error {
	if m.policy.Mode == classify.OneShot {
		m.outlastUnseenWriters(ctx)
	}
	now := time.Now()
	for i := range m.lastJobs {
		if j := &m.lastJobs[i]; j.tracked != nil && j.outcome.status == ledger.Done {
			m.consider(j.File, j.tracked, now)
		}
	}
	save := func(ctx context.Context) error {
		if p := m.stage.Pipeline(); p.Durable() {
			return m.ledger.SaveTo(ctx, p.Store(), m.stage.Table())
		}
		return nil
	}
	return errors.Join(m.removeDue(ctx, save), save(ctx))
}

// outlastUnseenWriters waits until the files whose writers cannot be seen have been
// quiet for Stall. A run without state cannot leave them to a later one.
func (m *remover) outlastUnseenWriters(ctx context.Context) {
	var until time.Time
	for i := range m.lastJobs {
		j := &m.lastJobs[i]
		if j.tracked == nil || !j.tracked.Mutable || j.Ready {
			continue
		}
		if end := j.tracked.changed.Add(m.Stall); end.After(until) && m.activity(j.File).Writer == filestore.WriterUnknown {
			until = end
		}
	}
	if pause := time.Until(until); pause > 0 {
		m.log.Warn(option.Text("the output is committed, and --after waits, because it cannot see whether the files are still being written: "+
			"--stall 0 or --ready skips this wait"), zap.Duration("wait", pause.Round(time.Second)))
		retry.Sleep(ctx, pause)
	}
}

// removeDue removes the files that are due. It commits that intention first, because
// after a crash nothing else could tell a new file from a removed one with the same bytes.
func (m *remover) removeDue(ctx context.Context, commit func(context.Context) error) error {
	var removals []removal
	for _, r := range m.due {
		r.entry, _ = m.ledger.Get(r.Path)
		if r.entry.Status == ledger.Done && r.entry.Version == r.Version() && !r.entry.Is(ledger.Unverified) {
			r.entry.Flags, r.entry.Delivery = r.entry.Flags|ledger.Removing, r.Delivery()
			m.ledger.Put(r.entry)
			removals = append(removals, r)
		}
	}
	m.due = nil
	if err := commit(ctx); err != nil || !m.consumed() {
		for _, r := range removals {
			m.cancel(r.entry)
		}
		return err
	}
	var group errgroup.Group
	group.SetLimit(discover.ParallelCalls)
	for i := range removals {
		group.Go(func() error {
			removals[i].err = m.remove(ctx, &removals[i])
			return nil
		})
	}
	failure := group.Wait()
	synced := map[string]error{}
	for _, r := range removals {
		// A power cut must not bring back a file that is recorded as removed.
		if folder, _ := filestore.Split(r.Path); r.err == nil && r.Root.Mutable != nil {
			if _, tried := synced[folder]; !tried {
				synced[folder] = r.Root.Sync(ctx, folder)
			}
			r.err = synced[folder]
		}
		failure = cmp.Or(failure, m.record(ctx, r))
	}
	return failure
}

func (m *remover) remove(ctx context.Context, r *removal) (err error) {
	switch {
	case r.quarantine:
		r.entry.MovedTo, err = m.quarantine(r.Root, r.Info)
	case onFileServer(r.Root):
		r.entry.MovedTo, err = m.removeFromServer(ctx, r)
	default:
		r.entry.MovedTo, err = m.removeForGood(ctx, r.Root, r.Info, r.Path)
	}
	if err == nil {
		r.markerErr = m.removeMarker(ctx, r.Root, r.Path, r.listed)
	}
	return err
}

// removeForGood deletes or moves a file that was input at a path. It returns where the file is now, if anywhere.
func (m *remover) removeForGood(ctx context.Context, root *discover.Root, file filestore.Info, path string) (string, error) {
	return atFreePath(m.destination(root, path), func(to string) error { return root.Remove(ctx, file, to) })
}

// atFreePath calls put with a path, and again with another if that one is taken. It returns the one that was used.
func atFreePath(path string, put func(path string) error) (string, error) {
	err := put(path)
	if errors.Is(err, fs.ErrExist) && path != "" {
		path = filestore.Alternative(path)
		err = put(path)
	}
	if err != nil {
		return "", err
	}
	return path, nil
}

// record puts a removal's outcome in the ledger. If that is in doubt, the entry keeps its flag Removing.
func (m *remover) record(ctx context.Context, r removal) error {
	switch {
	case r.err == nil:
		if r.quarantine {
			r.entry.Version = discover.ContentVersion(r.Info)
			m.retireQuarantined(r.entry)
		} else {
			m.retire(r.entry)
		}
		return r.markerErr
	case errors.Is(r.err, fs.ErrNotExist):
	case errors.Is(r.err, filestore.ErrChanged):
		m.cancel(r.entry)
		m.waiting.add(r.Path, r.tracked, time.Now().Add(m.Settle))
	case ctx.Err() == nil:
		if r.Root.Mutable != nil && r.stillThere(ctx) { // a server, unlike a disk, might yet act on the request
			m.cancel(r.entry)
		}
		return m.cannotRemove(r.Root.Name(r.Path), r.err)
	}
	return nil
}

func (r *removal) stillThere(ctx context.Context) bool {
	info, err := r.Root.Stat(ctx, r.Path)
	return err == nil && (&discover.File{Info: info}).Delivery() == r.entry.Delivery
}

func (m *remover) cannotRemove(name string, err error) error {
	m.finder.Warn(option.Text("--after cannot remove a file"), name, zap.Error(err))
	return option.Errorf("the output is committed, but --after could not remove %s: %w", name, err)
}

// destination returns where the file at a path is to be moved, or "" if it is to be deleted.
func (m *remover) destination(root *discover.Root, path string) string {
	if m.After.MoveTo == "" {
		return ""
	}
	rel, inside := filestore.Below(root.Base, path)
	if !inside {
		_, rel = filestore.Split(path)
	}
	_, folder := m.finder.Locate(m.After.MoveTo)
	return filestore.Join(folder, rel)
}

// cancel takes back the intention to remove a file.
func (m *remover) cancel(e ledger.Entry) {
	e.Flags &^= ledger.Removing
	e.MovedTo = ""
	m.ledger.Put(e)
}

// retire records that a file has been removed for good.
func (m *remover) retire(e ledger.Entry) {
	e.ID = 0 // whatever comes to this path next is a new delivery, even this very file
	m.ledger.Retire(e)
}

// removeMarker removes a removed file's marker, so that it does not release the next
// file of that name. A marker that is newer than the listing belongs to that next file.
func (m *remover) removeMarker(ctx context.Context, root *discover.Root, path string, listed time.Time) error {
	if m.ReadyMarker == "" {
		return nil
	}
	marker, err := root.Stat(ctx, path+m.ReadyMarker)
	if err != nil || marker.Modified.After(listed) {
		return nil
	}
	if err = root.Remove(ctx, marker, ""); err == nil || fileMoved(err) {
		return nil
	}
	return m.cannotRemove(root.Name(marker.Path), err)
}
