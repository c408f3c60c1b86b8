// Package discover finds the files that an input names, in any store, and opens them.
// It does not remember what has been read: package filesource decides which bytes are new.
package discover

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/localfs"
)

const (
	// ParallelCalls is how many calls to a store are made at once.
	ParallelCalls = 16
	maxWarnings   = 10_000 // the most warnings that are remembered, so as not to repeat them
)

var errTable = errors.New("it holds a Delta or Spark streaming table, whose folder has obsolete files: name a Delta table by its own folder, or name the files to read")

// Rules say which files make up an input, and how they are reached. They mean what
// the fields of the same names do in filesource.Input.
type Rules struct {
	Paths, Exclude, Ignore []string
	MoveTo                 string
	Since, Until           time.Time
	Partitions             func(fields []flow.Field) bool
	ReadyMarker            string
	ReadySuccess           bool
	Watch, NoEvents        bool
	// Removes says that files are removed once they have been read.
	Removes      bool
	Poll, GiveUp time.Duration
	Stores       []filestore.Store
	Stdin        io.Reader
}

// A Finder finds the files of an input.
type Finder struct {
	Rules
	log    *zap.Logger
	stats  *flow.StageStats
	stores []*RetryingStore
	Roots  []*Root
	// Known describes files in advance, which saves a request for each.
	Known map[string]filestore.Info
	// Early, if set, may be given some files of a listing while that goes on. They are not in its result.
	Early func(*Listing)
	// listening has listings ask for the change events of their folders.
	listening bool

	warnedMu sync.Mutex
	warned   map[string]bool

	missingMu sync.Mutex
	missing   map[string]string // why a root cannot be listed, by its path as it was typed
}

// NewFinder returns a finder whose roots have yet to be resolved.
func NewFinder(rules Rules, log *zap.Logger, stats *flow.StageStats) *Finder {
	f := &Finder{Rules: rules, log: log, stats: stats, missing: map[string]string{}}
	outage := &retry.Outage{Name: "the input", Log: log, Down: &stats.Down}
	local := &localfs.FS{NoEvents: rules.NoEvents, CountOpens: rules.Removes}
	for _, store := range append(slices.Clone(rules.Stores), local) {
		f.stores = append(f.stores, newRetryingStore(store, &rules, outage))
	}
	return f
}

// Warn logs a message about a path once.
func (f *Finder) Warn(message, path string, fields ...zap.Field) {
	f.warnedMu.Lock()
	defer f.warnedMu.Unlock()
	if f.warned == nil || len(f.warned) >= maxWarnings {
		f.warned = map[string]bool{}
	}
	if !f.warned[message+path] {
		f.warned[message+path] = true
		f.log.Warn(message, append([]zap.Field{zap.String("path", path)}, fields...)...)
	}
}

// NoteMissing records why a root could not be listed, or with nil that it could.
func (f *Finder) NoteMissing(r *Root, cause error) {
	f.missingMu.Lock()
	defer f.missingMu.Unlock()
	switch {
	case cause == nil:
		delete(f.missing, r.Typed)
	case errors.Is(cause, fs.ErrNotExist) || errors.Is(cause, ErrNoTable):
		f.missing[r.Typed] = "does not exist"
	default:
		f.missing[r.Typed] = "cannot be listed: " + cause.Error()
	}
}

// Missing returns the roots that could not be listed last time. Any goroutine may call it.
func (f *Finder) Missing() (faults []flow.Fault) {
	f.missingMu.Lock()
	defer f.missingMu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(f.missing)) {
		faults = append(faults, flow.Fault{Path: path, Cause: f.missing[path]})
	}
	return faults
}

// ExcludesMember reports whether the user has ruled out a member of an archive.
func (f *Finder) ExcludesMember(name string) bool {
	for ok := true; ok; name, ok = parentOf(name) {
		name := strings.TrimSuffix(name, "!") // of an inner archive
		_, base := filestore.Split(name)
		if slices.ContainsFunc(f.Exclude, func(glob string) bool {
			glob = strings.TrimSuffix(glob, "/")
			return doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob, base)
		}) {
			return true
		}
	}
	return false
}
