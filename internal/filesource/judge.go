package filesource

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

const archiveRetry = 10 * time.Minute

var errRewritten = errors.New("the file was rewritten with other bytes after it had been read: see --on-change")

// describe makes an entry stand for this version of a file.
func (s *source) describe(ctx context.Context, e *ledger.Entry, f *discover.File) {
	e.Version, e.ID, e.Size, e.FileSystem, e.Gone = f.Version(), f.ID, f.Size, s.home(ctx, f.Root, f.Path), 0
}

// judge decides whether a file is read, and from where.
func (s *source) judge(ctx context.Context, f *discover.File) error {
	if f.Kind == filestore.Stream {
		s.jobs = append(s.jobs, job{File: f, settled: true})
		return nil
	}
	e, known := s.ledger.Get(f.Path)
	if e.Is(ledger.Removing) {
		s.resolveLeaving(ctx, e, f)
		e, known = s.ledger.Get(f.Path)
	}
	if s.Share != nil && s.Share.Refusal != nil && (e.Version != f.Version() || e.Status.Unfinished()) {
		s.queue(ctx, e, f, s.Share.Refusal)
		return nil
	}
	if e.Is(ledger.SkippedAtStart) && e.Version != f.Version() && (e.ID != f.ID || f.Size <= e.Size || s.sealed(f)) {
		e.Flags &^= ledger.SkippedAtStart // this is not what was there at the start
	}
	switch changed := e.Version != f.Version(); {
	case e.Is(ledger.SkippedAtStart):
	case e.Is(ledger.Archived) && !changed:
		if !s.restored(ctx, e, f) {
			return nil
		}
	case known && !changed && !e.Status.Unfinished():
		s.rest(ctx, e, f)
		return nil
	case known && !changed && e.Status == ledger.Partial && !s.finished(f):
		s.wait(f)
		return nil
	case changed:
		inPlace := known && e.ID == f.ID
		goOn, err := s.judgeChange(ctx, &e, f)
		if err != nil {
			return s.cannotJudge(ctx, e, f, err)
		}
		if !goOn {
			return nil
		}
		if inPlace {
			s.extendLadder(ctx, &e, f)
		}
	}
	// A backlog's small files are checked for writers as they are read, which is cheaper.
	checkedLater := s.backlog && !known && small(f)
	if s.sealed(f) && (!s.settled(f) || !checkedLater && !s.idle(f)) {
		s.wait(f)
		return nil
	}
	s.queue(ctx, e, f, nil)
	return nil
}

// judgeChange finds the entry for a file that is new or has changed. It reports
// whether there may be something to read.
func (s *source) judgeChange(ctx context.Context, e *ledger.Entry, f *discover.File) (goOn bool, err error) {
	if e.Records > 0 {
		verdict, err := s.compare(ctx, e, f)
		switch {
		case err != nil:
			return false, err
		case verdict == undecided:
			s.wait(f)
			return false, nil
		case verdict == same && (e.Status == ledger.Done || e.Status == ledger.Skipped):
			s.rest(ctx, *e, f)
			return false, nil
		case verdict != different:
			return true, nil
		case e.Gone != 0 || s.OnChange == Reread || len(s.relatives(f)) > 0:
		case s.OnChange == FailOnChange:
			return false, errRewritten
		default:
			s.log.Info("ignored a rewritten file", zap.String("path", f.Root.Name(f.Path)))
			e.Status = ledger.Skipped
			s.rest(ctx, *e, f)
			return false, nil
		}
		if e.ID == f.ID {
			e.ID = 0
		}
		s.ledger.Retire(*e)
		*e = ledger.Entry{Key: f.Path}
	}
	if discover.MayBeScratch(f.Path) && !s.settled(f) && !s.overdue(f) {
		s.wait(f)
		return false, nil
	}
	return s.inherit(ctx, e, f)
}

func (s *source) cannotJudge(ctx context.Context, e ledger.Entry, f *discover.File, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, filestore.ErrUnavailable):
		return err
	case fileMoved(err) && s.patient():
		s.wait(f)
	default:
		s.queue(ctx, e, f, err)
	}
	return nil
}

// fileMoved reports whether an error says no more than that a file has moved on.
func fileMoved(err error) bool {
	return errors.Is(err, filestore.ErrChanged) || errors.Is(err, fs.ErrNotExist)
}

func isArchived(err error) bool {
	archive, ok := errors.AsType[interface {
		error
		Archived() bool
	}](err)
	return ok && archive.Archived()
}

// restored reports whether an archived file can be read by now. It asks at the start
// of a run, and then rarely.
func (s *source) restored(ctx context.Context, e ledger.Entry, f *discover.File) bool {
	if !s.backlog && s.listedAt.Sub(time.UnixMilli(e.Committed)) < archiveRetry {
		return false
	}
	if _, err := s.head(ctx, f); !isArchived(err) {
		return true
	}
	e.Committed = s.listedAt.UnixMilli()
	s.ledger.Put(e)
	return false
}

// sealed reports whether a file can only be read once it is finished.
func (s *source) sealed(f *discover.File) bool {
	return discover.Compression(f.Path) != "" || s.readsWhole(f.Root.Name(f.Path))
}

// rest notes that a file has nothing to read.
func (s *source) rest(ctx context.Context, e ledger.Entry, f *discover.File) {
	if e.Version != f.Version() || e.Gone != 0 {
		s.describe(ctx, &e, f)
		s.ledger.Put(e)
	}
	if e.Status == ledger.Done && s.After.active() {
		s.considerLeaving(f)
	} else {
		s.endWait(f.Path)
	}
}

func (s *source) queue(ctx context.Context, e ledger.Entry, f *discover.File, err error) {
	j := job{File: f, entry: &e, settled: s.settled(f), refusal: err}
	if e.Records == 0 {
		e.Rewind()
	}
	if e.Is(ledger.SkippedAtStart) {
		start := *f
		start.Size, j.File = e.Size, &start
	} else {
		s.describe(ctx, &e, f)
	}
	s.endWait(f.Path)
	s.jobs = append(s.jobs, j)
}
