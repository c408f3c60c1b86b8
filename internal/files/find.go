package files

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/volume"
)

const (
	searchesAtOnce = 16
	maxWarnings    = 10_000 // remembered, so as not to repeat them
)

var errTable = errors.New("it is a Delta or Spark streaming table, whose folder holds obsolete files: export the table, or name the files to read")

// Found is a file that an input names.
type Found struct {
	// Path is canonical, and Name is the path as the user would write it.
	Path, Name string
	Size       int64
}

// Discover lists the files of an input that are ready, in reading order.
func Discover(ctx context.Context, input Input) ([]Found, error) {
	f := newFinder(input, zap.NewNop(), new(flow.StageStats))
	if err := f.resolve(ctx); err != nil {
		return nil, err
	}
	search := f.newSearch(func(volume.Info) bool { return true })
	if err := search.everywhere(ctx); err != nil {
		return nil, err
	}
	var all []Found
	for _, file := range search.files {
		if !file.held {
			all = append(all, Found{file.Path, file.root.name(file.Path), file.Size})
		}
	}
	return all, nil
}

// A finder finds the files of an input.
type finder struct {
	Input
	log    *zap.Logger
	stats  *flow.StageStats
	places []*place
	roots  []*root
	// follows has listings ask for hints about their folders.
	follows bool
	// poll is how often the volumes want to be listed.
	poll time.Duration
	// described are the files that need not be asked about.
	described map[string]volume.Info

	warnedMu sync.Mutex
	warned   map[string]bool
}

func newFinder(input Input, log *zap.Logger, stats *flow.StageStats) *finder {
	f := &finder{Input: input.withDefaults(), log: log, stats: stats}
	for _, v := range append(slices.Clone(input.Volumes), new(volume.Local)) {
		living, _ := v.(volume.Living)
		f.places = append(f.places, &place{Volume: v, Traits: v.Traits(), living: living, finder: f})
	}
	return f
}

// warn logs a message about a path once.
func (f *finder) warn(message, path string, fields ...zap.Field) {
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

func (f *finder) follow(r *root, folder string) error {
	if !f.follows || r.living == nil {
		return nil
	}
	err := r.living.Follow(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.warn("no change events for some folders, so they are polled", r.typed, zap.Error(err))
	}
	return err
}

// A file is an input file as it was last seen.
type file struct {
	volume.Info
	root *root
	// ready says that a marker vouches for it, and held that it waits for one.
	ready, held bool
}

// stamp differs between versions of a file, and is never 0.
func (f *file) stamp() uint64 { return stampOf(f.Info) }

func stampOf(info volume.Info) uint64 {
	var fields [4 * 8]byte
	binary.LittleEndian.PutUint64(fields[0:], uint64(info.Size))
	if info.Tag != "" {
		return (xxhash.Sum64String(info.Tag) ^ xxhash.Sum64(fields[:])) | 1
	}
	binary.LittleEndian.PutUint64(fields[8:], uint64(info.Modified.UnixNano()))
	binary.LittleEndian.PutUint64(fields[16:], uint64(info.Changed))
	binary.LittleEndian.PutUint64(fields[24:], info.ID)
	return xxhash.Sum64(fields[:]) | 1
}

// arrival differs between a file and one that is delivered in its place, even with
// the same bytes.
func (f *file) arrival() uint64 {
	switch {
	case f.Unique:
		return f.ID
	case f.Tag != "": // a listing may give the time more exactly than a request does
		return f.stamp() ^ uint64(f.Modified.Unix())
	}
	return stampOf(volume.Info{ID: f.ID, Size: f.Size, Modified: f.Modified})
}
