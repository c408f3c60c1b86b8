package files

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/volume"
)

const archiveRetry = 10 * time.Minute

var errRewritten = errors.New("the file was rewritten with other bytes after it had been read: see --on-change")

// plan turns what a search found into the round's jobs.
func (s *source) plan(ctx context.Context, found *search) error {
	s.endAbsentWaits(found)
	absentees := s.compareShare(found)
	files := slices.DeleteFunc(found.files, func(f file) bool {
		if f.held {
			s.wait(&f)
		}
		return f.held
	})
	if s.ledger == nil {
		s.jobs = make([]job, len(files))
		for i := range files {
			s.jobs[i] = job{file: &files[i], settled: true}
		}
		return nil
	}
	// Renames come first and rotated files last, so that each file meets its own entry.
	for i := range files {
		s.followRename(ctx, &files[i])
	}
	files = s.inOrder(files)
	for _, path := range found.absent {
		if e, known := s.ledger.get(path); known && e.gone == 0 {
			s.markGone(e)
		}
	}
	if !s.ledger.started {
		s.start(ctx, files)
	}
	s.jobs = append(make([]job, 0, len(files)), absentees...)
	s.planRedos(ctx)
	var rotated []*file
	for i := range files {
		if f := &files[i]; original(f.Path) != f.Path {
			rotated = append(rotated, f)
		} else if err := s.judge(ctx, f); err != nil {
			return err
		}
	}
	for _, f := range rotated {
		if err := s.judge(ctx, f); err != nil {
			return err
		}
	}
	s.sweep(ctx, found.listed)
	slices.SortStableFunc(s.jobs, func(a, b job) int { return strings.Compare(a.Path, b.Path) })
	return nil
}

// start books the first listing. Skipped local files are still read, without being
// decoded, so that they can be recognised when they grow or are rotated.
func (s *source) start(ctx context.Context, files []file) {
	var entries []entry
	for i := range files {
		if f := &files[i]; s.StartAtEnd && s.Watch && f.Kind == volume.File {
			e := entry{key: f.Path, status: skipped}
			if f.root.living != nil {
				e.status, e.flags = reading, skipping
			}
			s.describe(ctx, &e, f)
			entries = append(entries, e)
		}
	}
	s.ledger.start(entries)
}

// describe makes an entry stand for this version of a file.
func (s *source) describe(ctx context.Context, e *entry, f *file) {
	e.stamp, e.id, e.size, e.home, e.gone = f.stamp(), f.ID, f.Size, s.home(ctx, f.root, f.Path), 0
}

// judge decides whether a file is read, and from where.
func (s *source) judge(ctx context.Context, f *file) error {
	if f.Kind == volume.Stream {
		s.jobs = append(s.jobs, job{file: f, settled: true})
		return nil
	}
	e, known := s.ledger.get(f.Path)
	if e.is(leaving) {
		s.resolveLeaving(ctx, e, f)
		e, known = s.ledger.get(f.Path)
	}
	e.key = f.Path
	if s.Share != nil && s.Share.Refusal != nil && (e.stamp != f.stamp() || e.status.unfinished()) {
		s.queue(ctx, e, f, s.Share.Refusal)
		return nil
	}
	if e.is(skipping) && e.stamp != f.stamp() && (e.id != f.ID || f.Size <= e.size || s.sealed(f)) {
		e.flags &^= skipping // this is not what was there at the start
	}
	switch changed := e.stamp != f.stamp(); {
	case e.is(skipping):
	case e.is(archived) && !changed:
		if !s.restored(ctx, e, f) {
			return nil
		}
	case known && !changed && !e.status.unfinished():
		s.rest(ctx, e, f)
		return nil
	case known && !changed && e.status == holding && !s.finished(f):
		s.wait(f)
		return nil
	case changed:
		inPlace := known && e.id == f.ID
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
	if s.sealed(f) && !s.finished(f) {
		s.wait(f)
		return nil
	}
	s.queue(ctx, e, f, nil)
	return nil
}

// judgeChange finds the entry for a file that is new or has changed. It reports
// whether there may be something to read.
func (s *source) judgeChange(ctx context.Context, e *entry, f *file) (goOn bool, err error) {
	if e.Records > 0 {
		verdict, err := s.compare(ctx, e, f)
		switch {
		case err != nil:
			return false, err
		case verdict == undecided:
			s.wait(f)
			return false, nil
		case verdict == same && (e.status == done || e.status == skipped):
			s.rest(ctx, *e, f)
			return false, nil
		case verdict != different:
			return true, nil
		case e.gone != 0 || s.OnChange == Reread || len(s.relatives(f)) > 0:
		case s.OnChange == FailOnChange:
			return false, errRewritten
		default:
			s.info("ignored a rewritten file", f)
			e.status = skipped
			s.rest(ctx, *e, f)
			return false, nil
		}
		if e.id == f.ID {
			e.id = 0
		}
		s.ledger.retire(*e)
		*e = entry{key: f.Path}
	}
	if mayBeScratch(f.Path) && !s.settled(f) && !s.overdue(f) {
		s.wait(f)
		return false, nil
	}
	return s.inherit(ctx, e, f)
}

func (s *source) cannotJudge(ctx context.Context, e entry, f *file, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, volume.ErrUnavailable):
		return err
	case passing(err) && s.patient():
		s.wait(f)
	default:
		s.queue(ctx, e, f, err)
	}
	return nil
}

// passing reports whether an error says no more than that a file has moved on.
func passing(err error) bool {
	return errors.Is(err, volume.ErrChanged) || errors.Is(err, fs.ErrNotExist)
}

func isArchived(err error) bool {
	if err == nil {
		return false
	}
	var archive interface{ Archived() bool }
	return errors.As(err, &archive) && archive.Archived()
}

// restored reports whether an archived file can be read by now. It asks at the start
// of a run, and then rarely.
func (s *source) restored(ctx context.Context, e entry, f *file) bool {
	if !s.backlog && s.looked.Sub(time.UnixMilli(e.committed)) < archiveRetry {
		return false
	}
	if _, err := s.head(ctx, f); !isArchived(err) {
		return true
	}
	e.committed = s.looked.UnixMilli()
	s.ledger.put(e)
	return false
}

// sealed reports whether a file can only be read once it is finished.
func (s *source) sealed(f *file) bool {
	return compression(f.Path) != "" || s.readsWhole(f.root.name(f.Path))
}

// rest notes that a file has nothing to read.
func (s *source) rest(ctx context.Context, e entry, f *file) {
	if e.stamp != f.stamp() || e.gone != 0 {
		s.describe(ctx, &e, f)
		s.ledger.put(e)
	}
	if e.status == done && s.After.active() {
		s.considerLeaving(f)
	} else {
		s.endWait(f.Path)
	}
}

func (s *source) queue(ctx context.Context, e entry, f *file, err error) {
	j := job{file: f, entry: &e, settled: s.settled(f), refusal: err}
	if e.Records == 0 {
		e.rewind()
	}
	if e.is(skipping) {
		start := *f
		start.Size, j.file = e.size, &start
	} else {
		s.describe(ctx, &e, f)
	}
	s.endWait(f.Path)
	s.jobs = append(s.jobs, j)
}
