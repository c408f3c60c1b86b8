// Package delta keeps the versions of a Delta Lake table, as Delta's PROTOCOL.md describes
// them. Each version is a file of actions in _delta_log, whose name only one writer can take.
package delta

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/table"
)

// LogFolder is the folder by which a Delta table is known.
const LogFolder = filesink.DeltaLog

// Opener returns the opener of the table at a path. A nil store is the local file system.
func Opener(store filestore.WritableStore, path string) table.Opener {
	return func(retrier filesink.Retrier, logger *zap.Logger) table.Backend {
		return &log{store: retrier.Connect(store), root: Name(store, path), logger: logger}
	}
}

// Name returns the canonical form of a table's path.
func Name(store filestore.WritableStore, path string) string {
	if root, ok := filesink.QuickRetrier().Connect(store).Store.Resolve(path); ok && path != "" {
		return root
	}
	return "" // a path outside the store may hold credentials
}

// A log is the table.Backend of one table.
type log struct {
	store  *filesink.Client
	root   string // empty if the path is not in the store
	logger *zap.Logger

	mu    sync.Mutex
	state *state // nil until it is loaded
	// keep is the longest that Expire was asked to keep versions.
	keep time.Duration
}

// A state is what the actions up to some version add up to.
type state struct {
	version int64
	// anchor is a file of that version. As long as it is there, no later one has been removed.
	anchor       filestore.Info
	checkpointed int64

	protocol *protocol
	metadata *metadata
	schema   *schema // nil if it has not been parsed since it changed
	txns     map[string]*txn
	// live and removed are by canonical path.
	live    map[string]*add
	removed map[string]*remove
	// added has the live files in the log's order, and others if it is stale. Snapshots
	// share it, so its items never change.
	added []*add
	stale bool

	snapshot *table.Snapshot // nil if it is yet to be made
}

// A handle is what a snapshot holds for a commit on top of it.
type handle struct {
	anchor   filestore.Info
	metadata *metadata
	schema   *schema
}

func newState() *state {
	return &state{version: table.NoVersion, txns: map[string]*txn{}, live: map[string]*add{}, removed: map[string]*remove{}}
}

func (l *log) folder() string            { return filestore.Join(l.root, LogFolder) }
func (l *log) path(name string) string   { return filestore.Join(l.folder(), name) }
func (l *log) commitPath(v int64) string { return l.path(fmt.Sprintf("%020d.json", v)) }

// Traits implements table.Backend. Timestamps without a zone would need a protocol that many engines lack.
func (*log) Traits() table.Traits { return table.Traits{} }

// Load implements table.Backend.
func (l *log) Load(ctx context.Context) (*table.Snapshot, error) {
	if l.root == "" {
		return nil, errors.New("the path is not in the table's store: a URL needs the Store of its scheme")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.state == nil
	if err := l.update(ctx); err != nil {
		return nil, err
	}
	if l.state.snapshot == nil {
		if err := l.makeSnapshot(); err != nil {
			return nil, err
		}
	}
	at := l.state.snapshot
	if first && at.Exists {
		// A writer may have been killed before its commit was durable. A reader may lack the right to sync.
		_ = l.store.Sync(ctx, l.folder())
	} else if first {
		var err error
		at.Unwritable, err = l.checkUnused(ctx)
		return at, err
	}
	return at, nil
}

// checkUnused refuses to make a table of a folder with other files, which a vacuum would delete.
func (l *log) checkUnused(ctx context.Context) (refusal, err error) {
	if info, err := l.store.Stat(ctx, l.root); err == nil && info.Kind != filestore.Folder {
		return errors.New("it is a file, and a table is a folder: name another output"), nil
	}
	err = l.store.List(ctx, filestore.ListOptions{Folder: l.root}, func(name string, _ filestore.Info) bool {
		if !strings.HasPrefix(name, LogFolder) && !strings.HasPrefix(name, ".") && !table.IsOwnFile(name) {
			refusal = fmt.Errorf("it holds %q, and is no Delta table: name a table, or a new or empty folder", name)
		}
		return refusal == nil
	})
	return refusal, err
}

// update brings the state to the newest version.
func (l *log) update(ctx context.Context) error {
	if l.state != nil {
		if held, err := l.isAnchored(ctx, l.state.anchor); err != nil {
			return err
		} else if held {
			return l.advance(ctx, l.state)
		}
	}
	s, err := l.restore(ctx)
	if err == nil {
		l.state = s
	}
	return err
}

func (l *log) isAnchored(ctx context.Context, anchor filestore.Info) (bool, error) {
	if anchor.Path == "" {
		return false, nil
	}
	info, err := l.store.Stat(ctx, anchor.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return info.Size == anchor.Size && info.Modified.Equal(anchor.Modified), err
}

// advance applies the commits that follow a state.
func (l *log) advance(ctx context.Context, s *state) error {
	for {
		actions, info, err := l.readCommit(ctx, s.version+1)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		l.apply(s, actions)
		s.version, s.anchor = s.version+1, info
	}
}

func (l *log) readCommit(ctx context.Context, version int64) ([]action, filestore.Info, error) {
	info, err := l.store.Stat(ctx, l.commitPath(version))
	if err != nil {
		return nil, info, err
	}
	lines, err := l.store.ReadListed(ctx, info)
	if err != nil {
		return nil, info, err
	}
	actions, err := decodeActions(lines)
	if err != nil {
		return nil, info, fmt.Errorf("%s is damaged: %w", info.Path, err)
	}
	return actions, info, nil
}

// apply takes removals first, since a commit may remove a file and add it with other details.
func (l *log) apply(s *state, actions []action) {
	s.snapshot = nil
	for _, a := range actions {
		if a.Remove != nil {
			path := l.locate(a.Remove.Path)
			s.stale = s.stale || s.live[path] != nil
			delete(s.live, path)
			s.removed[path] = a.Remove
		}
	}
	for _, a := range actions {
		switch {
		case a.Add != nil:
			path := l.locate(a.Add.Path)
			s.stale = s.stale || s.live[path] != nil
			s.live[path], s.added = a.Add, append(s.added, a.Add)
			delete(s.removed, path)
		case a.Txn != nil:
			s.txns[a.Txn.AppID] = a.Txn
		case a.Metadata != nil:
			s.metadata, s.schema = a.Metadata, nil
		case a.Protocol != nil:
			s.protocol = a.Protocol
		}
	}
}

func (l *log) makeSnapshot() (err error) {
	s := l.state
	at := &table.Snapshot{Version: s.version, Store: l.store, Root: l.root, Handle: handle{}}
	at.Files = func(context.Context, []string) ([]table.File, error) { return nil, nil }
	if s.version == table.NoVersion {
		s.snapshot = at
		return nil
	}
	if s.protocol == nil || s.metadata == nil {
		return fmt.Errorf("%s is damaged: it has no protocol or no metadata", l.folder())
	}
	if err := s.protocol.checkReadable(); err != nil {
		return err
	}
	if s.schema == nil {
		s.schema, err = parseSchema(s.metadata)
		if err != nil {
			return err
		}
	}
	if s.stale {
		live := map[*add]bool{}
		for a := range maps.Values(s.live) {
			live[a] = true
		}
		s.added, s.stale = slices.DeleteFunc(slices.Clone(s.added), func(a *add) bool { return !live[a] }), false
	}
	schema, added := s.schema, s.added
	at.Exists, at.ID, at.Own, at.Handle = true, s.metadata.ID, s.metadata.isOn(ownProperty), handle{s.anchor, s.metadata, schema}
	at.Columns, at.Partitions, at.Progress = schema.columns, schema.partitions, map[string]int64{}
	at.Unwritable, at.AppendOnly = checkWritable(s.protocol, s.metadata, schema), s.metadata.checkUpdatable()
	at.Files = func(_ context.Context, stats []string) ([]table.File, error) {
		return l.describeAll(schema, added, stats)
	}
	for name, txn := range s.txns {
		at.Progress[name] = txn.Version
	}
	s.snapshot = at
	return nil
}

func (l *log) describeAll(s *schema, added []*add, stats []string) (files []table.File, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	files = make([]table.File, len(added))
	for i := 0; i < len(added) && err == nil; i++ {
		files[i], err = l.describe(s, added[i], stats)
	}
	return files, err
}

// Changes implements table.Backend.
func (l *log) Changes(ctx context.Context, since int64, until *table.Snapshot) (changes []table.Change, err error) {
	for version := since + 1; version <= until.Version; version++ {
		actions, _, err := l.readCommit(ctx, version)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("version %d: %w", version, table.ErrExpired)
		} else if err != nil {
			return nil, err
		}
		change := table.Change{Version: version, Operation: operationOf(actions)}
		var added []*add
		for _, a := range actions {
			if a.Add != nil && (a.Add.DataChange || change.Operation == table.Compact) {
				added = append(added, a.Add)
			}
		}
		change.Added, err = l.describeAll(until.Handle.(handle).schema, added, nil)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	return changes, nil
}

func operationOf(actions []action) table.Operation {
	switch {
	case slices.ContainsFunc(actions, func(a action) bool { return a.Remove != nil && a.Remove.DataChange }):
		return table.Overwrite
	case slices.ContainsFunc(actions, func(a action) bool { return a.Add != nil && a.Add.DataChange }):
		return table.Append
	}
	return table.Compact
}
