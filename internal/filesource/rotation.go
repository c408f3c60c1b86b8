package filesource

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// copySlack allows for clocks that differ, and for a copy that is compressed out of sight.
const copySlack = time.Minute

// originals returns the entries that a file with a rotation's name may be a copy of, the longest first.
func (r *round) originals(f *discover.File) (originals []classify.Original) {
	for _, e := range r.relatedByName(f) {
		originals = append(originals, classify.Original{Entry: e})
	}
	slices.SortFunc(originals, func(a, b classify.Original) int { return cmp.Compare(b.Fingerprint.Size, a.Fingerprint.Size) })
	return originals
}

func (r *round) relatedByName(f *discover.File) []ledger.Entry {
	original, uncompressed := discover.Original(f.Path), discover.Uncompressed(f.Path)
	if original == f.Path {
		return nil
	}
	atOriginal := r.ledger.EntriesAt(original)
	if uncompressed == original {
		return atOriginal
	}
	var related []ledger.Entry
	// Names with dates are common, so they count only beside a known original.
	if _, name := filestore.Split(original); discover.Counted(uncompressed, original) || len(atOriginal) > 0 || r.newNames[name] {
		related = r.ledger.Collect(groupPrefix(original), func(s ledger.Summary) bool {
			path := ledger.PathOf(s.Key)
			return path == original || path != f.Path && (path == uncompressed || !s.UpToDate && discover.Original(path) == original)
		}, nil)
	} else if uncompressed != f.Path {
		related = r.ledger.EntriesAt(uncompressed)
	}
	if len(atOriginal) == 0 && f.Root.Mutable != nil {
		related = append(related, r.ledger.WithSameName(original)...)
	}
	folder, _ := filestore.Split(uncompressed)
	rotated := len(related) > 0 && discover.Rotated(uncompressed)
	return slices.DeleteFunc(related, func(e ledger.Entry) bool {
		beside, _ := filestore.Split(e.Path())
		return e.Path() != uncompressed && (!rotated || beside != folder) && !mayHaveBeenCopied(&e, f)
	})
}

// groupPrefix returns what the paths of a file and of all its rotations start with.
func groupPrefix(original string) string { return strings.TrimSuffix(original, path.Ext(original)) }

// rotationGroup returns the entries of a file and of its rotations in the same folder.
func (s *source) rotationGroup(original string) []ledger.Entry {
	return s.ledger.Collect(groupPrefix(original), func(summary ledger.Summary) bool {
		path := ledger.PathOf(summary.Key)
		return path == original || discover.Original(path) == original
	}, nil)
}

// mayHaveBeenCopied is a further test for a copy whose name and folder say little. Its
// original must have been there to be copied, and must have the same name=value folders.
func mayHaveBeenCopied(e *ledger.Entry, duplicate *discover.File) bool {
	from, _ := filestore.Split(e.Path())
	to, _ := filestore.Split(duplicate.Path)
	removed := e.Is(ledger.Removing) && e.Retired()
	return !removed && slices.Equal(duplicate.Root.Fields(from), duplicate.Root.Fields(to)) &&
		(e.Gone == 0 || duplicate.Modified.Before(time.UnixMilli(e.Gone).Add(copySlack)))
}

// originalIsNew reports whether the file that a rotation's name derives from exists too.
func (r *round) originalIsNew(ctx context.Context, f *discover.File) bool {
	if f.Root.Mutable == nil || !r.waits() {
		return false
	}
	original := discover.Original(f.Path)
	if _, name := filestore.Split(original); r.newNames[name] {
		return true
	}
	_, err := f.Root.Stat(ctx, original)
	return err == nil
}

// compareOriginal fills in how a file relates to an entry that it may be a copy of.
func (r *round) compareOriginal(ctx context.Context, f *discover.File, original *classify.Original) (err error) {
	original.Compared = true
	original.Vacated, err = r.vacated(ctx, f.Root, &original.Entry)
	if err != nil || !original.Vacated {
		return err
	}
	// A truncation leaves a file at the entry's path. A removal does not.
	_, statErr := f.Root.Stat(ctx, original.Path())
	sinceCopy := time.UnixMilli(original.Committed).Sub(f.Modified)
	original.ReadAfterCopy = statErr == nil && sinceCopy > -time.Second && sinceCopy < 10*time.Minute
	original.Content, err = r.observer.content(ctx, f, original.Fingerprint.Size)
	return err
}

// vacated reports whether an entry's file has gone, or has lost the bytes that were
// consumed. It fails if the file changes meanwhile, so that the question is put again.
func (r *round) vacated(ctx context.Context, root *discover.Root, e *ledger.Entry) (bool, error) {
	if e.Retired() {
		return true, nil
	}
	if slices.ContainsFunc(r.jobs, func(j job) bool { return j.entry != nil && j.Path == e.Key }) {
		return false, nil
	}
	info, err := root.Stat(ctx, e.Key)
	if err != nil || discover.VersionOf(info) == e.Version {
		return errors.Is(err, fs.ErrNotExist), nil
	}
	f := &discover.File{Info: info, Root: root}
	head, err := r.observer.head(ctx, f)
	if fileMoved(err) && r.waits() {
		return true, err
	} else if err != nil {
		return false, nil
	}
	sameHead, _ := e.Fingerprint.MatchesHead(head)
	if !sameHead || info.Size < e.Size {
		return true, nil
	}
	// The head stays alike behind a long header, or a hole that copytruncate has left.
	plain := root.Mutable != nil && r.observer.layout(f) == classify.Text && !e.Is(ledger.Transcoded) && !e.Packed
	return plain && !r.observer.sameTail(ctx, f, e.Fingerprint), nil
}

// mayBeVacated is vacated for a caller that only decides where to look.
func (r *round) mayBeVacated(ctx context.Context, root *discover.Root, e *ledger.Entry) bool {
	vacated, _ := r.vacated(ctx, root, e)
	return vacated
}

// continueOriginal gives a rotated copy the entry of its original, so that only its rest is read.
func (r *round) continueOriginal(ctx context.Context, f *discover.File, original *classify.Original) ledger.Entry {
	e := original.Entry
	e.Packed = original.Content.Packed
	if original.Content.More || e.Status == ledger.Failed {
		e.Status = ledger.Reading
	}
	return r.moveToCopy(ctx, f, e)
}

// endOriginal is continueOriginal for a copy that was made before the last records were read.
func (r *round) endOriginal(ctx context.Context, f *discover.File, original *classify.Original) ledger.Entry {
	e := original.Entry
	e.Fingerprint, e.Offset, e.InRejectedLine, e.Status = original.Content.Fingerprint, original.Content.Size, false, ledger.Done
	return r.moveToCopy(ctx, f, e)
}

func (r *round) moveToCopy(ctx context.Context, f *discover.File, e ledger.Entry) ledger.Entry {
	from := e.Key
	e.Key, e.MovedTo, e.Prefixes = f.Path, "", ""
	e.Flags &^= ledger.Removing | ledger.Unverified
	r.describe(ctx, &e, f)
	if unread, _ := r.ledger.Get(f.Path); unread.ID == f.ID && unread.Records == 0 {
		r.ledger.Forget(f.Path) // or Move would retire it, with the same ID
	}
	r.ledger.Move(from, e)
	if t := r.waiting.files[from]; t != nil { // whatever has that path now is new, and need not wait
		r.waiting.add(from, t, r.listing.Time)
	}
	return e
}
