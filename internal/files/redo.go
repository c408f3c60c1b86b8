package files

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/volume"
)

// A Selection chooses receipts. The zero value chooses all.
type Selection struct {
	// Glob matches a file's whole path, or its end from a slash on, or a folder above it.
	Glob string
	// Since and Until, unless zero, choose the files committed in [Since, Until).
	Since, Until time.Time
	// Failed chooses only the files that failed.
	Failed bool
}

func (s Selection) matcher() (func(*entry) bool, error) {
	glob := strings.TrimSuffix(s.Glob, "/")
	if !doublestar.ValidatePattern(glob) {
		return nil, fmt.Errorf("--files %q is not a valid glob", s.Glob)
	}
	absolute, _ := new(volume.Local).Resolve(glob)
	globs := []string{glob, glob + "/**", "**/" + glob, absolute, absolute + "/**"}
	names := func(path string) bool {
		return path != "" && slices.ContainsFunc(globs, func(glob string) bool {
			return len(glob) > 0 && glob != "/**" && (glob == path || doublestar.MatchUnvalidated(glob, path))
		})
	}
	return func(e *entry) bool {
		at := time.UnixMilli(e.committed)
		return (!s.Failed || e.status == failed) &&
			(s.Since.IsZero() || !at.Before(s.Since)) && (s.Until.IsZero() || at.Before(s.Until)) &&
			(s.Glob == "" || names(e.path()) || names(e.movedTo))
	}, nil
}

// Redo has the next run read the chosen files again, and returns how many they are.
// Files that have gone are left out, unless After moved them. No pipeline may be
// running on the store.
func Redo(ctx context.Context, store checkpoint.Store, selection Selection) (int, error) {
	l, err := loadLedger(ctx, store, table)
	if err != nil {
		return 0, err
	}
	count, err := l.redo(selection)
	if err != nil {
		return 0, err
	}
	return count, l.saveTo(ctx, store, table)
}

func (l *ledger) redo(selection Selection) (int, error) {
	chosen, err := selection.matcher()
	if err != nil {
		return 0, err
	}
	entries := l.collect("", nil, func(e *entry) bool { return (e.gone == 0 || e.movedTo != "") && chosen(e) })
	for _, e := range entries {
		e.rewind()
		e.flags = redoing
		l.put(e)
	}
	return len(entries), nil
}

// pendingRedos returns the keys of the entries that are to be read again.
func (l *ledger) pendingRedos() (keys []string) {
	for _, e := range l.collect("", func(s *slot) bool { return flags(s.value()[statusAt+1])&redoing != 0 }, nil) {
		keys = append(keys, e.key)
	}
	return keys
}

// planRedos queues the moved files that are to be read again. The others are found
// where they lie, like any unfinished file.
func (s *source) planRedos(ctx context.Context) {
	for _, key := range s.redos {
		e, _ := s.ledger.get(key)
		r := rootOf(s.roots, e.path())
		if e.movedTo == "" || r == nil {
			continue
		}
		info, err := r.stat(ctx, e.movedTo)
		info.Path = e.movedTo
		s.jobs = append(s.jobs, job{file: &file{Info: info, root: r}, entry: &e, settled: true, refusal: err})
	}
	s.redos = nil
}
