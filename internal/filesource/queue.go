package filesource

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

var errRewritten = option.Error("the file was rewritten with other bytes after it had been read: see --on-change")

// queueJobs turns the round's listing into jobs.
func (r *round) queueJobs(ctx context.Context) error {
	if r.ledger != nil {
		if outside := r.findOutsideRotations(ctx); outside != nil {
			r.listing.Files = r.finder.InOrder(append(r.listing.Files, outside...))
		}
	}
	r.waiting.dropAbsent(r.listing)
	r.compareAssignment()
	files := slices.DeleteFunc(r.listing.Files, func(f discover.File) bool {
		if f.AwaitsMarker {
			r.waiting.addUntilChanged(f.Path, r.track(&f, new(ledger.Entry)))
		}
		return f.AwaitsMarker
	})
	r.jobs = slices.Grow(r.jobs, len(files))
	if r.ledger == nil {
		for i := range files {
			r.jobs = append(r.jobs, job{File: &files[i]})
		}
		return nil
	}
	// Renames come first and rotated copies last, so that each file meets its own entry.
	present := files[:0]
	for i := range files {
		if r.followRename(ctx, &files[i]) {
			present = append(present, files[i])
		}
	}
	files = r.finder.InOrder(present)
	for _, path := range r.listing.Absent {
		e, known := r.ledger.Get(path)
		removed := e.Is(ledger.Removing) && r.remover.recoverAbsent(ctx, discover.RootOf(r.finder.Roots, path), e)
		if known && e.Gone == 0 && !removed {
			r.markGone(&e)
		}
	}
	r.ledger.Start(r.skippedAtStart(ctx, files))
	r.queueRedos(ctx)
	var copies []*discover.File
	for i := range files {
		if f := &files[i]; discover.Original(f.Path) != f.Path {
			copies = append(copies, f)
		} else if err := r.handle(ctx, f); err != nil {
			return err
		}
	}
	r.newNames = map[string]bool{}
	for i := 0; i < len(r.jobs) && len(copies) > 0; i++ {
		_, name := filestore.Split(r.jobs[i].Path)
		r.newNames[name] = true
	}
	for _, f := range copies {
		if err := r.handle(ctx, f); err != nil {
			return err
		}
	}
	r.sweep(ctx)
	r.remover.reviewQuarantine(ctx, r.listing.Time)
	r.reportSuspectedLosses()
	slices.SortStableFunc(r.jobs, func(a, b job) int { return strings.Compare(a.Path, b.Path) })
	return nil
}

// handle classifies a file, and carries out the actions that the classifier returns.
func (r *round) handle(ctx context.Context, f *discover.File) error {
	if f.Kind == filestore.Stream {
		r.jobs = append(r.jobs, job{File: f})
		return nil
	}
	e, _ := r.ledger.Get(f.Path)
	if e.Is(ledger.Removing) {
		r.remover.recoverAtPath(ctx, e, f)
		e, _ = r.ledger.Get(f.Path)
	}
	t := r.track(f, &e)
	if r.Assignment != nil && r.Assignment.Refusal != nil && (e.Version != t.Version || e.Status.Unfinished()) {
		r.queue(ctx, f, e, t, r.Assignment.Refusal)
		return nil
	}
	changedInPlace := e.Committed != 0 && e.ID == f.ID && e.Version != t.Version
	for {
		var err error
		switch action := r.policy.Classify(&e, &t.Observation); action.Verb {
		case classify.Observe:
			err = r.observe(ctx, action.Fact, f, &e, t)
		case classify.CompareOriginal:
			err = r.compareOriginal(ctx, f, &t.Originals[action.Original])
		case classify.StopSkipping:
			e.Flags &^= ledger.SkippedAtStart
		case classify.Restart:
			e = r.restart(f, e, t)
		case classify.ContinueOriginal:
			e = r.continueOriginal(ctx, f, &t.Originals[action.Original])
		case classify.EndOriginal:
			r.markUpToDate(ctx, f, r.endOriginal(ctx, f, &t.Originals[action.Original]), t)
			return nil
		case classify.Read, classify.ReadUnverified, classify.ReadSuspectCopy:
			if changedInPlace {
				r.observer.extendPrefixes(ctx, f, &e)
			}
			r.queueRead(ctx, f, e, t, action.Verb)
			return nil
		default:
			r.leaveUnread(ctx, f, e, t, action)
			return nil
		}
		if err != nil {
			return r.cannotObserve(ctx, f, e, t, err)
		}
	}
}

// leaveUnread carries out the actions that read nothing.
func (r *round) leaveUnread(ctx context.Context, f *discover.File, e ledger.Entry, t *trackedFile, action classify.Action) {
	switch action.Verb {
	case classify.Wait:
		r.wait(f, t, action.After)
	case classify.UpToDate:
		r.markUpToDate(ctx, f, e, t)
	case classify.SkipRewrite:
		r.log.Info("ignored a rewritten file", zap.String("path", f.Root.Name(f.Path)))
		e.Status = ledger.Skipped
		r.markUpToDate(ctx, f, e, t)
	case classify.FailRewrite:
		r.queue(ctx, f, e, t, errRewritten)
	default:
		r.waiting.remove(f.Path)
	}
}

// cannotObserve deals with a file whose content could not be looked at.
func (r *round) cannotObserve(ctx context.Context, f *discover.File, e ledger.Entry, t *trackedFile, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, filestore.ErrUnavailable):
		return err
	case r.waits() && (fileMoved(err) || errors.Is(err, fs.ErrPermission) && !r.finished(f, &t.Observation)):
		r.wait(f, t, r.policy.NextLook(&t.Observation))
	default:
		r.queue(ctx, f, e, t, err)
	}
	return nil
}

// fileMoved reports whether an error only means that a file has changed or gone since it was listed.
func fileMoved(err error) bool {
	return errors.Is(err, filestore.ErrChanged) || errors.Is(err, fs.ErrNotExist)
}

// restart retires the entry of a file that was rewritten, and returns a new one.
func (r *round) restart(f *discover.File, old ledger.Entry, t *trackedFile) ledger.Entry {
	if old.ID == f.ID {
		old.ID, t.FirstSession = 0, t.Activity.Sessions
	}
	r.ledger.Retire(old)
	t.Observed &= classify.Activity | classify.Head | classify.Decompresses
	return ledger.Entry{Key: f.Path}
}

// describe makes an entry stand for this version of a file.
func (r *round) describe(ctx context.Context, e *ledger.Entry, f *discover.File) {
	e.Version, e.ID, e.Size, e.Gone = f.Version(), f.ID, f.Size, 0
	e.FileSystem = fileSystemOf(ctx, f.Root, f.Path, r.fileSystems)
}

// markUpToDate records that a file has nothing to read.
func (r *round) markUpToDate(ctx context.Context, f *discover.File, e ledger.Entry, t *trackedFile) {
	if e.Version != t.Version || e.Gone != 0 || e.Is(ledger.Unverified) {
		e.Flags &^= ledger.Unverified
		r.describe(ctx, &e, f)
		r.ledger.Put(e)
	}
	r.waiting.remove(f.Path)
	if e.Status == ledger.Done {
		r.remover.consider(f, t, r.listing.Time)
	}
}

func (r *round) queueRead(ctx context.Context, f *discover.File, e ledger.Entry, t *trackedFile, verb classify.Verb) {
	e.Flags &^= ledger.Unverified
	if verb == classify.ReadUnverified {
		e.Flags |= ledger.Unverified
	}
	if verb == classify.ReadSuspectCopy {
		r.suspect(f.Root, f.Path, errSuspectCopy)
	}
	if r.listing.First && r.Watch && e.Records > 0 && t.Mutable {
		_, _ = r.finder.Activity(f, nil) // a lease now shows a writer that is older than the change events
	}
	r.queue(ctx, f, e, t, nil)
}

func (r *round) queue(ctx context.Context, f *discover.File, e ledger.Entry, t *trackedFile, refusal error) {
	j := job{File: f, entry: &e, tracked: t, refusal: refusal}
	if e.Records == 0 {
		e.Rewind()
	}
	if e.Is(ledger.SkippedAtStart) {
		start := *f
		start.Size, j.File = e.Size, &start
	} else {
		r.describe(ctx, &e, f)
	}
	t.Head, t.Originals = nil, nil // a long queue must not hold them
	r.waiting.remove(f.Path)
	r.jobs = append(r.jobs, j)
}

// skippedAtStart yields the entries for --start end. Local files are still read, without
// being decoded, so that they can be recognised when they grow or are rotated.
func (r *round) skippedAtStart(ctx context.Context, files []discover.File) iter.Seq[ledger.Entry] {
	return func(yield func(ledger.Entry) bool) {
		for i := 0; i < len(files) && r.StartAtEnd && r.Watch; i++ {
			f := &files[i]
			e := ledger.Entry{Key: f.Path, Status: ledger.Skipped}
			if f.Root.Mutable != nil {
				e.Status, e.Flags = ledger.Reading, ledger.SkippedAtStart
			}
			r.describe(ctx, &e, f)
			if f.Kind == filestore.File && !yield(e) {
				return
			}
		}
	}
}

// queueRedos queues the moved files that are to be read again. The others are listed
// where they lie, like any unfinished file.
func (r *round) queueRedos(ctx context.Context) {
	for _, key := range r.redos {
		e, _ := r.ledger.Get(key)
		root := discover.RootOf(r.finder.Roots, e.Path())
		if e.MovedTo == "" || root == nil {
			continue
		}
		info, err := root.Stat(ctx, e.MovedTo)
		info.Path = e.MovedTo
		r.jobs = append(r.jobs, job{File: &discover.File{Info: info, Root: root}, entry: &e, refusal: err})
	}
	r.redos = nil
}
