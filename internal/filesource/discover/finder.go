// Package discover finds the files that an input names, on any volume, and opens them.
// It remembers nothing: which of their bytes are new is for package files to say.
package discover

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
)

const (
	// ParallelCalls is how many calls to volumes are made together.
	ParallelCalls = 16
	maxWarnings   = 10_000 // remembered, so as not to repeat them
)

var errTable = errors.New("it is a Delta or Spark streaming table, whose folder holds obsolete files: export the table, or name the files to read")

// Rules say which files make up an input, and how they are reached. They mean what
// the fields of the same names do in files.Input.
type Rules struct {
	Paths, Exclude, Ignore []string
	MoveTo                 string
	Since, Until           time.Time
	Partitions             func(fields []flow.Field) bool
	ReadyMarker            string
	ReadySuccess           bool
	Watch                  bool
	Poll, GiveUp           time.Duration
	Volumes                []filestore.Volume
	Stdin                  io.Reader
}

// A Finder finds the files of an input.
type Finder struct {
	Rules
	log    *zap.Logger
	stats  *flow.StageStats
	stores []*Store
	Roots  []*Root
	// Watching has listings ask for hints about their folders.
	Watching bool
	// poll is how often the volumes want to be listed.
	poll time.Duration
	// Known are the files that need not be asked about.
	Known map[string]filestore.Info

	warnedMu sync.Mutex
	warned   map[string]bool
}

// NewFinder returns a finder whose roots have yet to be resolved.
func NewFinder(rules Rules, log *zap.Logger, stats *flow.StageStats) *Finder {
	f := &Finder{Rules: rules, log: log, stats: stats}
	for _, v := range append(slices.Clone(rules.Volumes), new(filestore.Local)) {
		living, _ := v.(filestore.Mutable)
		f.stores = append(f.stores, &Store{Volume: v, Traits: v.Traits(), Mutable: living, finder: f})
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
