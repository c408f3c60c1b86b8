package filesource

import (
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
		for _, root := range r.finder.Roots {
			if originals[path] == nil && r.finder.Covers(root, path) && root.MayRotateOutside(path) {
				originals[path] = root
			}
		}
	}
	for i := range r.listing.Files {
		f := &r.listing.Files[i]
		e, known := r.ledger.Get(f.Path)
		if known && f.Root.MayRotateOutside(f.Path) && (r.Assignment != nil || e.ID != f.ID || e.Version != f.Version() && r.mayBeVacated(ctx, f.Root, &e)) {
			consider(f.Path)
		}
	}
	// No listing shows the rotations that were found earlier, nor the logs that have just gone or been replaced.
	if len(r.listing.Complete) > 0 {
		unseen := func(s ledger.Summary) bool { return !s.Seen && !s.Dormant }
		recent := func(e *ledger.Entry) bool {
			return !e.Is(ledger.Removing) && (e.Gone == 0 || e.Gone >= r.lastComplete.UnixMilli())
		}
		for _, e := range r.ledger.Collect("", unseen, recent) {
			consider(e.Path())
			consider(discover.Original(e.Path()))
		}
	}
	for path, t := range r.waiting.files {
		if t.Outside {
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
		return e.Is(ledger.Removing) || e.Records == 0 || renamed || !r.mayBeVacated(ctx, root, &e)
	})
	var continued, unknown []discover.File
	for _, f := range candidates {
		if r.continuesAny(ctx, &f, entries, displaced) {
			continued = append(continued, f)
		} else {
			unknown = append(unknown, f)
		}
	}
	missed := r.missedRotations(ctx, root, original, entries, continued, unknown)
	// These get their entries first: once the original's has moved, a restart could not find them again.
	for _, f := range missed {
		r.ledger.Move("", ledger.Entry{Key: f.Path, ID: f.ID, Committed: f.Modified.UnixMilli()})
	}
	return append(continued, missed...)
}

// continuesAny reports whether a file is that of an entry, or a copy of a displaced entry's file.
func (r *round) continuesAny(ctx context.Context, f *discover.File, entries, displaced []ledger.Entry) bool {
	if slices.ContainsFunc(entries, func(e ledger.Entry) bool { return f.ID != 0 && e.ID == f.ID }) {
		return true
	}
	if len(displaced) == 0 {
		return false
	}
	head, err := r.observer.head(ctx, f)
	return err == nil && slices.ContainsFunc(displaced, func(e ledger.Entry) bool {
		if same, _ := e.Fingerprint.MatchesHead(head); !same {
			return false
		}
		content, _ := r.observer.content(ctx, f, e.Fingerprint.Size)
		return content.Fingerprint == e.Fingerprint
	})
}

// missedRotations returns the unknown files that a log became without any of their
// records being read, as when it is rotated twice while streamer is down. Those are the
// ones that are newer than the oldest file of the log that the ledger knows.
func (r *round) missedRotations(ctx context.Context, root *discover.Root, original string, entries []ledger.Entry, continued, unknown []discover.File) []discover.File {
	info, err := root.Stat(ctx, original)
	// Dated files beside one that has never been seen to rotate may be anything.
	isLog := info.Linked ||
		slices.ContainsFunc(continued, func(f discover.File) bool { return discover.Rotated(discover.Uncompressed(f.Path)) }) ||
		slices.ContainsFunc(entries, func(e ledger.Entry) bool { return e.Key == original && e.Size == 0 && e.ID != info.ID })
	if len(entries) == 0 || !isLog {
		return nil
	}
	oldest := oldestKnown(original, entries, continued)
	return slices.DeleteFunc(unknown, func(f discover.File) bool {
		name := discover.Uncompressed(f.Path)
		if !discover.Rotated(name) || !oldest.precedes(original, &f) {
			return true
		}
		if _, plainErr := root.Stat(ctx, name); name != f.Path && plainErr == nil {
			return true // it is being compressed, and exists twice
		}
		return err == nil && r.startsWith(ctx, &discover.File{Info: info, Root: root}, &f)
	})
}

// startsWith reports whether a file starts with all of another, which is then a mere copy of it.
func (r *round) startsWith(ctx context.Context, f, other *discover.File) bool {
	whole, err := r.observer.content(ctx, other, f.Size)
	if err != nil || whole.More {
		return false
	}
	start, _ := r.observer.content(ctx, f, whole.Size)
	return start.Fingerprint == whole.Fingerprint
}

// A generation places a rotation among the others of its log.
type generation struct {
	// datedName is its path, without a compression suffix, if that has a date.
	datedName string
	modified  time.Time
}

func oldestKnown(original string, entries []ledger.Entry, continued []discover.File) generation {
	oldest := generation{modified: time.Now()}
	add := func(path string, modified time.Time) {
		if name := datedName(original, path); name != "" && (oldest.datedName == "" || name < oldest.datedName) {
			oldest.datedName = name
		}
		if modified.Before(oldest.modified) {
			oldest.modified = modified
		}
	}
	for _, e := range entries {
		if e.Committed != 0 {
			add(e.Path(), time.UnixMilli(e.Committed))
		}
	}
	for _, f := range continued {
		add(f.Path, f.Modified)
	}
	return oldest
}

// precedes goes by the dates in names where it can, because compressing may renew a file's time.
func (g generation) precedes(original string, f *discover.File) bool {
	if name := datedName(original, f.Path); name != "" && g.datedName != "" {
		return name >= g.datedName
	}
	return !f.Modified.Before(g.modified)
}

func datedName(original, path string) string {
	name := discover.Uncompressed(path)
	if name == original || !discover.Rotated(name) || discover.Counted(name, original) {
		return ""
	}
	return name
}
