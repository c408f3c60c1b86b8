package filesource

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// findOutsideRotations returns the files outside the input that hold lines of an input
// file: what a linked log, or one that is named without its rotations, was rotated to.
func (r *round) findOutsideRotations(ctx context.Context) (found []discover.File) {
	if r.ReadyMarker != "" || r.ReadySuccess { // such files are delivered, not rotated
		return nil
	}
	originals := map[string]*discover.Root{}
	consider := func(path string) {
		if root := discover.RootOf(r.finder.Roots, path); root != nil && root.MayRotateOutside(path) {
			originals[path] = root
		}
	}
	for i := range r.listing.Files {
		f := &r.listing.Files[i]
		if !f.Linked && !f.Root.MayRotateOutside(f.Path) || f.Root.Mutable == nil {
			continue
		}
		e, known := r.ledger.Get(f.Path)
		if known && (r.Share != nil || e.ID != f.ID || e.Version != f.Version() && r.vacated(ctx, f.Root, &e)) {
			consider(f.Path)
		}
	}
	// No listing shows the rotations that were found earlier, nor the logs that have just gone or been replaced.
	if len(r.listing.Complete) > 0 {
		unseen := func(s ledger.Summary) bool { return !s.Seen }
		recent := func(e *ledger.Entry) bool { 
return !e.Is(ledger.Removing) && (e.Gone == 0 || e.Gone >= r.lastComplete.UnixMilli())
}
		for _, e := range r.ledger.Collect("", unseen, recent) {
			consider(e.Path())
			consider(discover.Original(e.Path()))
		}
	}
	for path := range r.waiting.files {
		if r.waiting.files[path].Outside {
			consider(discover.Original(path))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(originals)) {
		for _, f := range r.outsideRotationsOf(ctx, originals[path], path) {
			if r.wanted(f.Info) {
				found = append(found, f)
			}
		}
	}
	return found
}

// outsideRotationsOf picks, among the files that are named like rotations of an input
// file, those that continue one of its entries and those that it became in the meantime.
func (r *round) outsideRotationsOf(ctx context.Context, root *discover.Root, original string) []discover.File {
	candidates := r.listing.RotationsOutside(ctx, root, original)
	if len(candidates) == 0 {
		return nil
	}
	entries := r.rotationGroup(original)
	displaced := slices.DeleteFunc(slices.Clone(entries), func(e ledger.Entry) bool {
		renamed := slices.ContainsFunc(candidates, func(f discover.File) bool { return f.ID == e.ID })
		return e.Is(ledger.Removing) || e.Records == 0 || renamed || !r.vacated(ctx, root, &e)
	})
	var (
		continued, unknown []discover.File
		successor          *discover.File // what the original itself has just become
	)
	for _, f := range candidates {
		e := r.entryContinuedBy(ctx, &f, entries, displaced)
		if e == nil {
			unknown = append(unknown, f)
			continue
		}
		continued = append(continued, f)
		if e.Key == original {
			successor = &f
		}
	}
	missed := r.missedRotations(ctx, root, original, successor, continued, unknown)
	// These get their entries first: once the original's has moved, a restart could not find them again.
	for _, f := range missed {
		r.ledger.Move("", ledger.Entry{Key: f.Path, ID: f.ID, Committed: f.Modified.UnixMilli()})
	}
	return append(continued, missed...)
}

// entryContinuedBy returns the entry that a file was renamed or copied from, or nil.
func (r *round) entryContinuedBy(ctx context.Context, f *discover.File, entries, displaced []ledger.Entry) *ledger.Entry {
	if i := slices.IndexFunc(entries, func(e ledger.Entry) bool { return f.ID != 0 && e.ID == f.ID }); i >= 0 {
		return &entries[i]
	}
	if len(displaced) == 0 {
		return nil
	}
	head, err := r.observer.head(ctx, f)
	for i := 0; i < len(displaced) && err == nil; i++ {
		e := &displaced[i]
		if same, _ := e.Fingerprint.MatchesHead(head); same {
			if content, _ := r.observer.content(ctx, f, e.Fingerprint.Size); content.Fingerprint == e.Fingerprint {
				return e
			}
		}
	}
	return nil
}

// missedRotations returns the unknown files that the original became between two looks
// at it, as it does when it is rotated twice while streamer is down.
func (r *round) missedRotations(ctx context.Context, root *discover.Root, original string, successor *discover.File, continued, unknown []discover.File) []discover.File {
	e, known := r.ledger.Get(original)
	info, err := root.Stat(ctx, original)
	var since time.Time
	switch isLog := e.Prefixes != "" || e.Size == 0 || info.Linked; {
	case len(unknown) == 0:
		return nil
	case known && (successor != nil || isLog && (info.ID != e.ID || r.vacated(ctx, root, &e))):
		since = time.UnixMilli(e.Committed)
		if successor != nil && successor.Modified.Before(since) {
			since = successor.Modified
		}
	case !known && len(continued) > 0:
		newest := slices.MaxFunc(continued, func(a, b discover.File) int { return a.Modified.Compare(b.Modified) })
		since, successor = newest.Modified, &newest
	default:
		return nil
	}
	var currentHead []byte
	if err == nil {
		currentHead, _ = r.observer.head(ctx, &discover.File{Info: info, Root: root})
	}
	return slices.DeleteFunc(unknown, func(f discover.File) bool {
		name := discover.Uncompressed(f.Path)
		if !discover.Rotated(name) || !rotatedLater(&f, original, successor, since) {
			return true
		}
		// A rotation that is being compressed exists twice, and a copy of the current file is none.
		_, plainErr := root.Stat(ctx, name)
		head, _ := r.observer.head(ctx, &f)
		return name != f.Path && plainErr == nil || f.Size == info.Size && bytes.Equal(head, currentHead)
	})
}

// rotatedLater reports whether a rotation is newer than the successor, if there is one,
// or else than a time. Dates in names come first, because compressing may renew a file's time.
func rotatedLater(f *discover.File, original string, successor *discover.File, since time.Time) bool {
	name := discover.Uncompressed(f.Path)
	if successor == nil || discover.Counted(name, original) {
		return !f.Modified.Before(since)
	}
	earlier := discover.Uncompressed(successor.Path)
	return len(name) > len(earlier) || len(name) == len(earlier) && name > earlier
}
