package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
)

const (
	// A checkpoint follows this many commits, or more in a table with many files.
	minInterval, maxInterval = 10, 100
	filesPerCommit           = 50

	// checkpointRows is how many actions are encoded at once.
	checkpointRows = 1024
)

// checkpointLayout returns the columns of a checkpoint: one for each kind of action.
func checkpointLayout() parquet.Table {
	text, long, integer, flag := types.Of(types.String), types.Of(types.Int64), types.Of(types.Int32), types.Of(types.Bool)
	texts, names := types.MapOf(text), types.ListOf(text)
	f := func(name string, t types.Type) types.Field { return types.Field{Name: name, Type: t} }
	return parquet.Table{
		Names: []string{"txn", "add", "remove", "metaData", "protocol"},
		Types: []types.Type{
			types.StructOf(f("appId", text), f("version", long), f("lastUpdated", long)),
			types.StructOf(f("path", text), f("partitionValues", texts), f("size", long), f("modificationTime", long),
				f("dataChange", flag), f("stats", text), f("tags", texts)),
			types.StructOf(f("path", text), f("deletionTimestamp", long), f("dataChange", flag), f("extendedFileMetadata", flag),
				f("partitionValues", texts), f("size", long)),
			types.StructOf(f("id", text), f("name", text), f("description", text), f("format", types.StructOf(f("provider", text), f("options", texts))),
				f("schemaString", text), f("partitionColumns", names), f("configuration", texts), f("createdTime", long)),
			types.StructOf(f("minReaderVersion", integer), f("minWriterVersion", integer), f("readerFeatures", names), f("writerFeatures", names)),
		},
	}
}

func (l *log) readCheckpoint(ctx context.Context, path string) (actions []action, err error) {
	content, err := l.store.Read(ctx, path)
	if err != nil {
		return nil, err
	}
	var arena record.Arena
	err = table.ReadBlocks(ctx, path, bytes.NewReader(content), int64(len(content)), checkpointLayout().Names, func(block record.Block) error {
		if len(block.Rows) == 0 {
			return nil
		}
		arena.Reset()
		var lines []byte
		writer := block.NewJSONWriter(&arena, block.Rows)
		for i := range block.Rows {
			lines = writer.Append(lines, i)
		}
		more, err := decodeActions(lines)
		actions = append(actions, more...)
		return err
	})
	return actions, err
}

// checkpointIfDue writes a checkpoint of the newest version, if the last one is old enough.
func (l *log) checkpointIfDue(ctx context.Context) error {
	version, actions, err := l.dueCheckpoint(ctx)
	if actions == nil {
		return err
	}
	content, err := encodeCheckpoint(actions)
	if err != nil {
		return err
	}
	written := checkpoint{Version: version, Size: len(actions)}
	if err := disk.Ignore(l.store.Create(ctx, l.path(written.names()[0]), content), fs.ErrExist); err != nil {
		return err
	}
	hint, _ := json.Marshal(written) // numbers cannot fail
	return l.store.Replace(ctx, l.path(hintName), hint)
}

// dueCheckpoint returns the actions of a checkpoint, or nil if none is due.
func (l *log) dueCheckpoint(ctx context.Context) (version int64, actions []action, err error) {
	at, err := l.Load(ctx)
	if err != nil || at.Unwritable != nil {
		return 0, nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.state
	if s.snapshot != at || !at.Exists {
		return 0, nil, nil
	}
	interval, err := strconv.ParseInt(s.metadata.Configuration["delta.checkpointInterval"], 10, 64)
	if err != nil {
		interval = int64(min(max((len(s.live)+len(s.removed))/filesPerCommit, minInterval), maxInterval))
	}
	if s.version-s.checkpointed < interval {
		return 0, nil, nil
	}
	s.checkpointed = s.version
	// A removal is kept well past its retention, so that a run that comes late still deletes the file.
	kept, err := s.metadata.retention(fileRetention, defaultFileRetention, l.keep)
	if err != nil {
		return 0, nil, err
	}
	forgotten := time.Now().Add(-kept - defaultLogRetention).UnixMilli()
	maps.DeleteFunc(s.removed, func(_ string, r *remove) bool { return r.DeletionTimestamp < forgotten })

	actions = []action{{Protocol: s.protocol}, {Metadata: s.metadata}}
	for _, txn := range s.txns {
		actions = append(actions, action{Txn: txn})
	}
	for _, a := range s.added {
		unchanged := *a
		unchanged.DataChange = false
		actions = append(actions, action{Add: &unchanged})
	}
	for _, r := range s.removed {
		unchanged := *r
		unchanged.DataChange = false
		actions = append(actions, action{Remove: &unchanged})
	}
	return s.version, actions, nil
}

func encodeCheckpoint(actions []action) ([]byte, error) {
	var spooled, file bytes.Buffer
	layout := checkpointLayout()
	spool, err := encode.NewFixedSpool(&spooled, layout)
	if err != nil {
		return nil, err
	}
	var arena record.Arena
	for some := range slices.Chunk(actions, checkpointRows) {
		arena.Reset()
		objects := make([]record.Value, len(some))
		for i, a := range some {
			line, err := json.Marshal(a)
			if err != nil {
				return nil, err
			}
			objects[i] = record.NewJSON(string(line))
		}
		block := record.Block{Schema: record.NewSchema(layout.Names...), Rows: arena.Sequence(len(some))}
		for _, kind := range layout.Names {
			values := make([]record.Value, len(some))
			for i, object := range objects {
				values[i] = arena.Member(object, kind)
			}
			block.Columns = append(block.Columns, &record.Computed{Rows: block.Rows, Values: values})
		}
		if err := spool.Write(block); err != nil {
			return nil, err
		}
	}
	err = parquet.Seal(&file, &spooled)
	return file.Bytes(), err
}
