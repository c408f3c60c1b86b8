package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
)

// Reserve implements table.Backend. Files go by name, so a schema is committed together with them.
func (*log) Reserve(_ context.Context, base *table.Snapshot, _ table.Definition) (*table.Snapshot, error) {
	return base, nil
}

// Commit implements table.Backend.
func (l *log) Commit(ctx context.Context, base *table.Snapshot, commit table.Commit) error {
	actions, err := l.actionsOf(base, commit)
	if err != nil {
		return err
	}
	lines, err := encodeActions(actions)
	if err != nil {
		return err
	}
	// If base has expired since it was loaded, the next name may be free again.
	if base.Exists {
		if held, err := l.isAnchored(ctx, base.Handle.(handle).anchor); err != nil {
			return err
		} else if !held {
			return table.ErrConflict
		}
	}
	path := l.commitPath(base.Version + 1)
	err = l.store.Create(ctx, path, lines)
	if errors.Is(err, fs.ErrExist) {
		if there, _ := l.store.Read(ctx, path); !bytes.Equal(there, lines) {
			return table.ErrConflict
		}
	} else if err != nil {
		return err
	}
	if !base.Exists && l.store.Store.WriteTraits().Objects != nil && l.store.Create(ctx, path, lines) == nil {
		l.logger.Warn("this server ignores conditional writes: a second writer of the table, or a second worker, would lose commits")
	}
	if err := l.checkpointIfDue(ctx); err != nil && ctx.Err() == nil {
		l.logger.Warn("the table's log could not be checkpointed, so reading it is slower", zap.Error(err))
	}
	return nil
}

func (l *log) actionsOf(base *table.Snapshot, commit table.Commit) (actions []action, err error) {
	now, on := time.Now(), base.Handle.(handle)
	info := &commitInfo{Timestamp: now.UnixMilli(), EngineInfo: "streamer", TxnID: uuid.NewString(), Parameters: map[string]string{}}
	switch commit.Operation {
	case table.Append:
		info.Operation, info.Parameters["mode"], info.IsBlindAppend = "WRITE", "Append", true
	case table.Compact:
		info.Operation = "OPTIMIZE"
	case table.Overwrite:
		info.Operation = "MERGE"
	}
	actions = []action{{CommitInfo: info}}
	if !base.Exists {
		actions = append(actions, action{Protocol: &lowestProtocol})
	}
	if commit.Definition != nil {
		on, err = redefine(on, commit.Definition, now)
		if err != nil {
			return nil, err
		}
		actions = append(actions, action{Metadata: on.metadata})
	}
	if commit.Writer != "" {
		actions = append(actions, action{Txn: &txn{AppID: commit.Writer, Version: commit.Progress}})
	}
	dataChange := commit.Operation != table.Compact
	removals, err := l.removals(commit.Remove, now, dataChange)
	if err != nil {
		return nil, err
	}
	actions = append(actions, removals...)
	for _, file := range commit.Add {
		a, err := l.newAdd(on.schema, file, now, dataChange)
		if err != nil {
			return nil, err
		}
		actions = append(actions, action{Add: a})
	}
	return actions, nil
}

// removals spell each path as the action that added it does.
func (l *log) removals(files []table.File, now time.Time, dataChange bool) (actions []action, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, file := range files {
		a := l.state.live[file.Path]
		if a == nil {
			return nil, table.ErrConflict
		}
		actions = append(actions, action{Remove: &remove{
			Path: a.Path, DeletionTimestamp: now.UnixMilli(), DataChange: dataChange,
			ExtendedFileMetadata: true, PartitionValues: a.PartitionValues, Size: a.Size,
		}})
	}
	return actions, nil
}

// redefine returns the metadata of a table with more columns, or of a new one.
func redefine(old handle, wanted *table.Definition, now time.Time) (handle, error) {
	var m metadata
	var root dataType
	if old.metadata != nil {
		m, root = *old.metadata, old.schema.root
	} else {
		m = metadata{
			ID: uuid.NewString(), PartitionColumns: append([]string{}, wanted.PartitionBy...),
			Configuration: map[string]string{ownProperty: "true"}, CreatedTime: now.UnixMilli(),
		}
		m.Format.Provider, m.Format.Options = "parquet", map[string]string{}
	}
	text, err := json.Marshal(grow(root, table.Nest("", types.Struct, wanted.Columns)))
	if err != nil {
		return old, err
	}
	m.SchemaString = string(text)
	s, err := parseSchema(&m)
	return handle{metadata: &m, schema: s}, err
}
