package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/frame"
)

// copySlack allows for clocks that differ, and for a copy that is compressed out of sight.
const copySlack = time.Minute

// relatives returns the entries that a file with a copy's name may continue.
func (s *source) relatives(f *file) []entry {
	first, unpacked := original(f.Path), uncompressed(f.Path)
	if first == f.Path {
		return nil
	}
	originals := s.ledger.history(first)
	if unpacked == first {
		return originals
	}
	var relatives []entry
	// Names with dates are common, so they count only beside a known original.
	if counted(unpacked, first) || len(originals) > 0 {
		shared := 0
		for shared < len(first) && first[shared] == unpacked[shared] {
			shared++
		}
		relatives = s.ledger.collect(strings.TrimSuffix(first[:shared], "."), func(slot *slot) bool {
			path, intact := slot.path(), slot.quiet && slot.seen == s.ledger.listing
			return path == first || path != f.Path && (path == unpacked || !intact && original(path) == first)
		}, nil)
	} else if unpacked != f.Path {
		relatives = s.ledger.history(unpacked)
	}
	if len(originals) == 0 && f.root.living != nil {
		relatives = append(relatives, s.ledger.namesakes(first)...)
	}
	folder, name := split(unpacked)
	rotation := len(relatives) > 0 && rotationName().MatchString(name)
	return slices.DeleteFunc(relatives, func(e entry) bool {
		beside, _ := split(e.path())
		return e.path() != unpacked && (!rotation || beside != folder) && !mayHaveBeenCopied(&e, f)
	})
}

// mayHaveBeenCopied is the further test for a copy whose name and folder say little.
// Its original must have been there to be copied, and have given the same fields.
func mayHaveBeenCopied(e *entry, duplicate *file) bool {
	from, _ := split(e.path())
	to, _ := split(duplicate.Path)
	return !(e.is(leaving) && e.retired()) && slices.Equal(duplicate.root.fields(from), duplicate.root.fields(to)) &&
		(e.gone == 0 || duplicate.Modified.Before(time.UnixMilli(e.gone).Add(copySlack)))
}

// inherit gives a rotated copy the entry of the file whose consumed bytes it starts
// with, if that file no longer has them. It reports whether there may be something to read.
func (s *source) inherit(ctx context.Context, e *entry, f *file) (goOn bool, err error) {
	relatives := s.relatives(f)
	if len(relatives) == 0 && !s.besideOriginal(ctx, f) {
		return true, nil
	}
	finished := s.finished(f)
	if !finished && (s.sealed(f) || !s.overdue(f)) {
		s.wait(f)
		return false, nil
	}
	head, err := s.head(ctx, f)
	if err != nil {
		return false, err
	}
	slices.SortFunc(relatives, func(a, b entry) int { return cmp.Compare(b.print.Size, a.print.Size) })
	for _, relative := range relatives {
		alike, known := relative.print.Opens(head)
		if known && !alike || relative.Records == 0 && (!finished || !relative.status.unfinished()) {
			continue
		}
		if !finished { // it may be a copy in the making
			s.wait(f)
			return false, nil
		}
		if !s.vacated(ctx, &relative, f.root) {
			continue
		}
		if inherited, err := s.inheritFrom(ctx, relative, e, f, head); err != nil || inherited {
			return e.status.unfinished(), err
		}
	}
	return true, nil
}

// besideOriginal reports whether a rotated file's original is new in this round too.
func (s *source) besideOriginal(ctx context.Context, f *file) bool {
	first := original(f.Path)
	if first == f.Path || s.settled(f) {
		return false
	}
	_, err := f.root.stat(ctx, first)
	return err == nil
}

func (s *source) inheritFrom(ctx context.Context, heir entry, e *entry, f *file, head []byte) (bool, error) {
	seen, more, err := s.digest(ctx, f, heir.print.Size)
	switch {
	case err != nil:
		return false, err
	case seen == heir.print && (!more || heir.Records == 0 || !s.readsWhole(f.root.name(f.Path))):
		if more || heir.status == failed {
			heir.status = reading
		}
	case heir.outgrew(seen, head) && copiedWhileRead(ctx, &heir, f):
		heir.print, heir.Offset, heir.Skipping, heir.status = seen, seen.Size, false, done
	default:
		return false, nil
	}
	from := heir.key
	heir.key, heir.movedTo, heir.ladder, heir.flags = f.Path, "", "", heir.flags&^leaving
	s.describe(ctx, &heir, f)
	s.ledger.move(from, heir)
	if *e = heir; !heir.status.unfinished() {
		s.rest(ctx, heir, f)
	}
	if w := s.waits[from]; w != nil { // whatever has that path is new, and need not wait
		w.due = s.looked
		s.dueBy(w.due)
	}
	return true, nil
}

// outgrew reports whether the consumed bytes start with all of a shorter file. Unless
// that ends on a rung, only its first half can be compared, which must then hold more
// than the header that unrelated files share.
func (e *entry) outgrew(short frame.Print, head []byte) bool {
	if short.Size == 0 || short.Size >= e.print.Size {
		return false
	}
	half := short.Size / 2
	pastHeader := half >= headSize || bytes.Count(head[:min(half, int64(len(head)))], []byte("\n")) >= 2
	return e.ladder.Has(short.All) || pastHeader && (e.print.Extends(short) || e.ladder.Has(short.Marks[0]))
}

// extendLadder prepares a log for being read further than a copy of it reaches.
func (s *source) extendLadder(ctx context.Context, e *entry, f *file) {
	if e.print.Size >= frame.LadderSize || f.root.living == nil || s.sealed(f) {
		return
	}
	if head, err := s.firstBytes(ctx, f, frame.LadderSize); err == nil {
		if alike, _ := e.print.Opens(head); alike {
			e.ladder = frame.NewLadder(head)
		}
	}
}

// copiedWhileRead reports whether an entry's last records may have been read between
// the making of a copy and a truncation, which leaves a file at the entry's path.
func copiedWhileRead(ctx context.Context, e *entry, duplicate *file) bool {
	since := time.UnixMilli(e.committed).Sub(duplicate.Modified)
	_, err := duplicate.root.stat(ctx, e.path())
	return err == nil && since > -time.Second && since < 10*time.Minute
}

// vacated reports whether an entry's file has gone or been truncated.
func (s *source) vacated(ctx context.Context, e *entry, r *root) bool {
	if e.retired() {
		return true
	}
	if slices.ContainsFunc(s.jobs, func(j job) bool { return j.Path == e.key }) {
		return false
	}
	info, err := r.stat(ctx, e.key)
	if err != nil || stampOf(info) == e.stamp {
		return errors.Is(err, fs.ErrNotExist)
	}
	head, err := s.head(ctx, &file{Info: info, root: r})
	alike, _ := e.print.Opens(head)
	return err == nil && (!alike || info.Size < e.size)
}
