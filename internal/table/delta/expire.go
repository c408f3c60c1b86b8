package delta

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/table"
)

// draftAge is the age at which the draft of a commit is known to be left by a killed process.
const draftAge = 24 * time.Hour

// Expire implements table.Backend. A retention that the table itself sets is never shortened.
func (l *log) Expire(ctx context.Context, keep time.Duration) error {
	at, err := l.Load(ctx)
	if err != nil || !at.Exists || at.Unwritable != nil {
		return err
	}
	m := at.Handle.(handle).metadata
	files, filesErr := m.retention(fileRetention, defaultFileRetention, keep)
	commits, commitsErr := m.retention(logRetention, max(defaultLogRetention, files), keep)
	if err := cmp.Or(filesErr, commitsErr); err != nil {
		return err
	}
	if err := l.vacuum(ctx, files); err != nil || strings.EqualFold(m.Configuration["delta.enableExpiredLogCleanup"], "false") {
		return err
	}
	return l.trim(ctx, time.Now().Add(-commits))
}

// vacuum deletes the files that were removed from the table more than keep ago. It
// spares those outside the table's folder, which may belong to the table that it was cloned from.
func (l *log) vacuum(ctx context.Context, keep time.Duration) error {
	before := time.Now().Add(-keep).UnixMilli()
	var expired []string
	l.mu.Lock()
	l.keep = max(l.keep, keep)
	for path, r := range l.state.removed {
		rel, inside := filestore.Below(l.root, path)
		if inside && isDataPath(rel) && r.DeletionTimestamp != 0 && r.DeletionTimestamp <= before {
			expired = append(expired, path)
		}
	}
	l.mu.Unlock()
	if err := l.store.Delete(ctx, expired...); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, path := range expired {
		delete(l.state.removed, path)
	}
	return nil
}

// isDataPath is false for a path that leads out of the table, or into its log.
func isDataPath(rel string) bool {
	return !slices.ContainsFunc(strings.Split(rel, "/"), func(name string) bool { return name == "" || name == "." || name == ".." || name == LogFolder })
}

// trim deletes the part of the log that no version since a time needs.
func (l *log) trim(ctx context.Context, since time.Time) error {
	listed, err := l.list(ctx)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(listed.files))
	oldest := int64(table.NoVersion) // the version that was the newest at that time
	for _, name := range names {
		if version, rest, ok := versionOf(name); ok && rest == "json" {
			if listed.files[name].Modified.After(since) {
				break
			}
			oldest = version
		}
	}
	first := listed.lastCheckpoint(oldest)
	// One at a time, so that a version is never gone while an earlier one is there.
	for _, name := range names {
		version, _, ok := versionOf(strings.TrimPrefix(name, ".")) // Hadoop keeps checksums in hidden files
		abandoned := strings.HasPrefix(name, filesink.DraftPrefix) && time.Since(listed.files[name].Modified) > draftAge
		if abandoned || ok && first != nil && version < first.Version {
			if err := l.store.Delete(ctx, l.path(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Unreferenced implements table.Backend.
func (l *log) Unreferenced(ctx context.Context, at *table.Snapshot, paths []string) ([]string, error) {
	newest, err := l.Load(ctx)
	if err != nil {
		return nil, err
	}
	if newest.ID != at.ID {
		return nil, table.ErrReplaced
	}
	referenced, err := l.referenced(ctx, newest)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return referenced[path] }), nil
}

// referenced returns the paths of the data files that any kept version has.
func (l *log) referenced(ctx context.Context, at *table.Snapshot) (map[string]bool, error) {
	paths := map[string]bool{}
	l.mu.Lock()
	for path := range l.state.live {
		paths[path] = true
	}
	for path := range l.state.removed {
		paths[path] = true
	}
	keep := l.keep
	l.mu.Unlock()
	// Another engine's checkpoint forgets a removal after the table's own retention.
	if usual, err := at.Handle.(handle).metadata.retention(fileRetention, defaultFileRetention, -1); err != nil || keep <= usual {
		return paths, err
	}
	for version := at.Version; version >= 0; version-- {
		actions, info, err := l.readCommit(ctx, version)
		if errors.Is(err, fs.ErrNotExist) || err == nil && time.Since(info.Modified) > keep {
			break
		} else if err != nil {
			return nil, err
		}
		for _, a := range actions {
			if a.Remove != nil {
				paths[l.locate(a.Remove.Path)] = true
			}
		}
	}
	return paths, nil
}
