package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// rotationMark matches what rotation adds to a name, at its end or before its
// extension: a count, a date with or without a time, or seconds since 1970.
var rotationMark = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(.+?)(?:\.\d{1,3}|[-._](?:\d{4}[-_.]?\d\d[-_.]?\d\d(?:[-_.:T]?\d+)*Z?))(\.[A-Za-z]\w*)?$`)
})

// original returns the path that a file would have had before it was rotated and
// compressed.
func original(path string) string {
	path = path[:len(path)-len(compression(path))]
	folder, name := split(path)
	if !mayBeMarked(name) {
		return path
	}
	if match := rotationMark().FindStringSubmatch(name); match != nil {
		return folder + "/" + match[1] + match[2]
	}
	return path
}

// mayBeMarked spares most names the regular expression.
func mayBeMarked(name string) bool {
	digits := 0
	for i := range len(name) {
		if name[i]-'0' < 10 {
			if digits++; digits == 8 || i > 0 && name[i-1] == '.' {
				return true
			}
		}
	}
	return false
}

// relatives returns the entries that a file with a rotation's name may continue.
// Names with dates are common, so they count only beside a known original.
func (s *source) relatives(f *file) []entry {
	first := original(f.Path)
	if first == f.Path {
		return nil
	}
	at := func(path string) []entry {
		entries := s.ledger.collect(path+"\x00", nil, nil)
		if e, known := s.ledger.get(path); known {
			entries = append(entries, e)
		}
		return entries
	}
	unpacked := f.Path[:len(f.Path)-len(compression(f.Path))]
	switch {
	case unpacked == first:
		return at(first)
	case counted(unpacked, first) || len(at(first)) > 0:
		shared := 0
		for shared < len(first) && first[shared] == unpacked[shared] {
			shared++
		}
		return s.ledger.collect(strings.TrimSuffix(first[:shared], "."), func(slot *slot) bool {
			path, _, _ := strings.Cut(slot.key(), "\x00")
			intact := slot.quiet && slot.seen == s.ledger.listing
			return path == first || path != f.Path && (path == unpacked || !intact && original(path) == first)
		}, nil)
	case unpacked != f.Path:
		return at(unpacked)
	}
	return nil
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
	case heir.print.Extends(seen) && reachesPastHeader(head, seen.Size/2) && copiedWhileRead(ctx, &heir, f):
		heir.print, heir.Offset, heir.Skipping, heir.status = seen, seen.Size, false, done
	default:
		return false, nil
	}
	from := heir.key
	heir.key, heir.movedTo = f.Path, ""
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

// reachesPastHeader reports whether so many of a file's first bytes hold more than
// what unrelated files share. A print vouches only for the first half of a shorter file.
func reachesPastHeader(head []byte, size int64) bool {
	return size >= headSize || bytes.Count(head[:min(size, int64(len(head)))], []byte("\n")) >= 2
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
