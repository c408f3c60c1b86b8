package ledger

import (
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/localfs"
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

func (s Selection) matcher() (func(*Entry) bool, error) {
	glob := strings.TrimSuffix(s.Glob, "/")
	if !doublestar.ValidatePattern(glob) {
		return nil, option.Errorf("--files %q is not a valid glob", s.Glob)
	}
	absolute, _ := new(localfs.FS).Resolve(glob)
	globs := []string{glob, glob + "/**", "**/" + glob, absolute, absolute + "/**"}
	names := func(path string) bool {
		return path != "" && slices.ContainsFunc(globs, func(glob string) bool {
			return len(glob) > 0 && glob != "/**" && (glob == path || doublestar.MatchUnvalidated(glob, path))
		})
	}
	return func(e *Entry) bool {
		at := time.UnixMilli(e.Committed)
		return (!s.Failed || e.Status == Failed) &&
			(s.Since.IsZero() || !at.Before(s.Since)) && (s.Until.IsZero() || at.Before(s.Until)) &&
			(s.Glob == "" || names(e.Path()) || names(e.MovedTo))
	}, nil
}

// Redo rewinds the chosen entries, and counts them.
func (l *Ledger) Redo(selection Selection) (int, error) {
	chosen, err := selection.matcher()
	if err != nil {
		return 0, err
	}
	entries := l.Collect("", nil, func(e *Entry) bool { return (e.Gone == 0 || e.MovedTo != "") && chosen(e) })
	for _, e := range entries {
		e.Rewind()
		e.Flags &= Removing // a file in quarantine stays there
		e.Flags |= Redoing
		l.Put(e)
	}
	return len(entries), nil
}

// PendingRedos returns the keys of the entries that are to be read again.
func (l *Ledger) PendingRedos() (keys []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for s := range l.slots.withPrefix("") {
		if Flags(s.value()[statusAt+1])&Redoing != 0 {
			keys = append(keys, s.key())
		}
	}
	return keys
}
