package filesource

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// copySlack allows for clocks that differ, and for a copy that is compressed out of sight.
const copySlack = time.Minute

// relatives returns the entries that a file with a copy's name may continue.
func (s *source) relatives(f *discover.File) []ledger.Entry {
	first, unpacked := discover.Original(f.Path), discover.Uncompressed(f.Path)
	if first == f.Path {
		return nil
	}
	originals := s.ledger.EntriesAt(first)
	if unpacked == first {
		return originals
	}
	var relatives []ledger.Entry
	// Names with dates are common, so they count only beside a known original.
	if discover.Counted(unpacked, first) || len(originals) > 0 {
		shared := 0
		for shared < len(first) && first[shared] == unpacked[shared] {
			shared++
		}
		relatives = s.ledger.Collect(strings.TrimSuffix(first[:shared], "."), func(g ledger.Summary) bool {
			path := ledger.PathOf(g.Key)
			return path == first || path != f.Path && (path == unpacked || !g.UpToDate && discover.Original(path) == first)
		}, nil)
	} else if unpacked != f.Path {
		relatives = s.ledger.EntriesAt(unpacked)
	}
	if len(originals) == 0 && f.Root.Mutable != nil {
		relatives = append(relatives, s.ledger.WithSameName(first)...)
	}
	folder, _ := filestore.Split(unpacked)
	rotation := len(relatives) > 0 && discover.Rotated(unpacked)
	return slices.DeleteFunc(relatives, func(e ledger.Entry) bool {
		beside, _ := filestore.Split(e.Path())
		return e.Path() != unpacked && (!rotation || beside != folder) && !mayHaveBeenCopied(&e, f)
	})
}

// mayHaveBeenCopied is the further test for a copy whose name and folder say little.
// Its original must have been there to be copied, and have given the same fields.
func mayHaveBeenCopied(e *ledger.Entry, duplicate *discover.File) bool {
	from, _ := filestore.Split(e.Path())
	to, _ := filestore.Split(duplicate.Path)
	removed := e.Is(ledger.Removing) && e.Retired()
	return !removed && slices.Equal(duplicate.Root.Fields(from), duplicate.Root.Fields(to)) &&
		(e.Gone == 0 || duplicate.Modified.Before(time.UnixMilli(e.Gone).Add(copySlack)))
}

// inherit gives a rotated copy the entry of the file whose consumed bytes it starts
// with, if that file no longer has them. It reports whether there may be something to read.
func (s *source) inherit(ctx context.Context, e *ledger.Entry, f *discover.File) (goOn bool, err error) {
	if discover.Original(f.Path) == f.Path {
		return true, nil
	}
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
	slices.SortFunc(relatives, func(a, b ledger.Entry) int { return cmp.Compare(b.Fingerprint.Size, a.Fingerprint.Size) })
	for _, relative := range relatives {
		alike, known := relative.Fingerprint.MatchesHead(head)
		if known && !alike || relative.Records == 0 && (!finished || !relative.Status.Unfinished()) {
			continue
		}
		if !finished { // it may be a copy in the making
			s.wait(f)
			return false, nil
		}
		if !s.vacated(ctx, &relative, f.Root) {
			continue
		}
		if inherited, err := s.inheritFrom(ctx, relative, e, f, head); err != nil || inherited {
			return e.Status.Unfinished(), err
		}
	}
	return true, nil
}

// besideOriginal reports whether a rotated file's original is new in this round too.
func (s *source) besideOriginal(ctx context.Context, f *discover.File) bool {
	if s.settled(f) {
		return false
	}
	first := discover.Original(f.Path)
	if _, name := filestore.Split(first); s.queuedNames[name] {
		return true
	}
	_, err := f.Root.Stat(ctx, first)
	return err == nil
}

func (s *source) inheritFrom(ctx context.Context, heir ledger.Entry, e *ledger.Entry, f *discover.File, head []byte) (bool, error) {
	seen, more, err := s.digest(ctx, f, heir.Fingerprint.Size)
	switch {
	case err != nil:
		return false, err
	case seen == heir.Fingerprint && (!more || heir.Records == 0 || !s.readsWhole(f.Root.Name(f.Path))):
		if more || heir.Status == ledger.Failed {
			heir.Status = ledger.Reading
		}
	case outgrew(&heir, seen, head) && copiedWhileRead(ctx, &heir, f):
		heir.Fingerprint, heir.Offset, heir.InRejectedLine, heir.Status = seen, seen.Size, false, ledger.Done
	default:
		return false, nil
	}
	from := heir.Key
	heir.Key, heir.MovedTo, heir.Prefixes, heir.Flags = f.Path, "", "", heir.Flags&^ledger.Removing
	s.describe(ctx, &heir, f)
	s.ledger.Move(from, heir)
	if *e = heir; !heir.Status.Unfinished() {
		s.rest(ctx, heir, f)
	}
	if w := s.waits[from]; w != nil { // whatever has that path is new, and need not wait
		w.due = s.listedAt
		s.dueBy(w.due)
	}
	return true, nil
}

// outgrew reports whether the consumed bytes start with all of a shorter file. Unless
// that ends on a rung, only its first half can be compared, which must then hold more
// than the header that unrelated files share.
func outgrew(e *ledger.Entry, short frame.Fingerprint, head []byte) bool {
	if short.Size == 0 || short.Size >= e.Fingerprint.Size {
		return false
	}
	half := short.Size / 2
	pastHeader := half >= headSize || bytes.Count(head[:min(half, int64(len(head)))], []byte("\n")) >= 2
	return e.Prefixes.Has(short.All) || pastHeader && (e.Fingerprint.Extends(short) || e.Prefixes.Has(short.Marks[0]))
}

// extendLadder prepares a log for being read further than a copy of it reaches.
func (s *source) extendLadder(ctx context.Context, e *ledger.Entry, f *discover.File) {
	if e.Fingerprint.Size >= frame.PrefixSize || f.Root.Mutable == nil || s.sealed(f) {
		return
	}
	if head, err := s.firstBytes(ctx, f, frame.PrefixSize); err == nil {
		if alike, _ := e.Fingerprint.MatchesHead(head); alike {
			e.Prefixes = frame.NewPrefixChecksums(head)
		}
	}
}

// copiedWhileRead reports whether an entry's last records may have been read between
// the making of a copy and a truncation, which leaves a file at the entry's path.
func copiedWhileRead(ctx context.Context, e *ledger.Entry, duplicate *discover.File) bool {
	since := time.UnixMilli(e.Committed).Sub(duplicate.Modified)
	_, err := duplicate.Root.Stat(ctx, e.Path())
	return err == nil && since > -time.Second && since < 10*time.Minute
}

// vacated reports whether an entry's file has gone or been truncated.
func (s *source) vacated(ctx context.Context, e *ledger.Entry, r *discover.Root) bool {
	if e.Retired() {
		return true
	}
	if slices.ContainsFunc(s.jobs, func(j job) bool { return j.Path == e.Key }) {
		return false
	}
	info, err := r.Stat(ctx, e.Key)
	if err != nil || discover.VersionOf(info) == e.Version {
		return errors.Is(err, fs.ErrNotExist)
	}
	head, err := s.head(ctx, &discover.File{Info: info, Root: r})
	alike, _ := e.Fingerprint.MatchesHead(head)
	return err == nil && (!alike || info.Size < e.Size)
}
