package delta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/table"
)

// hintName is the file that names a recent checkpoint, so that the log need not be listed.
const hintName = "_last_checkpoint"

// A checkpoint is all of one version's state, in one file or in several parts.
type checkpoint struct {
	Version int64 `json:"version"`
	// Size is its number of actions.
	Size  int `json:"size"`
	Parts int `json:"parts,omitempty"`
}

func (c checkpoint) names() (names []string) {
	if c.Parts == 0 {
		return []string{fmt.Sprintf("%020d.checkpoint.parquet", c.Version)}
	}
	for part := 1; part <= c.Parts; part++ {
		names = append(names, fmt.Sprintf("%020d.checkpoint.%010d.%010d.parquet", c.Version, part, c.Parts))
	}
	return names
}

// maxParts is more than any checkpoint has.
const maxParts = 100_000

// restore reads the newest version from nothing.
func (l *log) restore(ctx context.Context) (*state, error) {
	var hinted checkpoint
	if hint, err := l.store.Read(ctx, l.path(hintName)); err == nil && json.Unmarshal(hint, &hinted) == nil && hinted.Parts <= maxParts {
		// A commit that is missing in the middle must not be taken for the end.
		if s, err := l.restoreFrom(ctx, &hinted); err == nil {
			if _, err := l.store.Stat(ctx, l.commitPath(s.version+2)); errors.Is(err, fs.ErrNotExist) {
				return s, nil
			}
		}
	} else if errors.Is(err, filestore.ErrUnavailable) {
		return nil, err
	}
	// Another writer's upkeep may remove files between the listing and the reading.
	var failure error
	for range 3 {
		listed, err := l.list(ctx)
		if err != nil {
			return nil, err
		}
		s, err := l.restoreFrom(ctx, listed.lastCheckpoint(listed.newest))
		failure = err
		switch {
		case err == nil && s.version >= listed.newest:
			return s, nil
		case err == nil && listed.hasNamedCheckpoint:
			return nil, unimplemented("use", "v2Checkpoint")
		case err == nil:
			failure = fmt.Errorf("%s is missing, although later versions are there", l.commitPath(s.version+1))
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return nil, failure
}

// restoreFrom reads a checkpoint, unless that is nil, and the commits after it.
func (l *log) restoreFrom(ctx context.Context, from *checkpoint) (*state, error) {
	s := newState()
	if from != nil {
		for _, name := range from.names() {
			actions, err := l.readCheckpoint(ctx, l.path(name))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", l.path(name), err)
			}
			l.apply(s, actions)
		}
		s.version, s.checkpointed = from.Version, from.Version
		var err error
		s.anchor, err = l.store.Stat(ctx, l.commitPath(s.version))
		if errors.Is(err, fs.ErrNotExist) {
			s.anchor, err = l.store.Stat(ctx, l.path(from.names()[0]))
		}
		if err != nil {
			return nil, err
		}
	}
	return s, l.advance(ctx, s)
}

// A listing is the files in a log's folder.
type listing struct {
	files map[string]filestore.Info // by name
	// newest is the last version that has a commit or a checkpoint.
	newest      int64
	checkpoints map[checkpoint]bool // some may lack parts
	// hasNamedCheckpoint says that some checkpoint has a UUID in its name.
	hasNamedCheckpoint bool
}

// versionOf returns the version with which the name of a log's file starts, and the rest.
func versionOf(name string) (version int64, rest string, ok bool) {
	digits, rest, _ := strings.Cut(name, ".")
	version, err := strconv.ParseInt(digits, 10, 64)
	return version, rest, err == nil && len(digits) == 20
}

func (l *log) list(ctx context.Context) (listing, error) {
	all := listing{files: map[string]filestore.Info{}, newest: table.NoVersion, checkpoints: map[checkpoint]bool{}}
	options := filestore.ListOptions{Folder: l.folder(), Enter: func(string) bool { return false }}
	err := l.store.List(ctx, options, func(name string, info filestore.Info) bool {
		all.files[name] = info
		version, rest, ok := versionOf(name)
		var part, parts int
		if _, err := fmt.Sscanf(rest, "checkpoint.%d.%d.parquet", &part, &parts); ok && (err == nil && parts <= maxParts || rest == "checkpoint.parquet") {
			all.checkpoints[checkpoint{Version: version, Parts: parts}] = true
		} else if ok && strings.HasPrefix(rest, "checkpoint.") {
			all.hasNamedCheckpoint = true
		} else if rest != "json" {
			return true
		}
		if ok {
			all.newest = max(all.newest, version)
		}
		return true
	})
	return all, err
}

// lastCheckpoint returns the newest whole checkpoint up to a version, or nil.
func (all listing) lastCheckpoint(upTo int64) (last *checkpoint) {
	for c := range maps.Keys(all.checkpoints) {
		lacks := func(name string) bool { return all.files[name].Path == "" }
		if c.Version <= upTo && (last == nil || c.Version > last.Version) && !slices.ContainsFunc(c.names(), lacks) {
			last = &c
		}
	}
	return last
}
