// Package tablesource shows Delta Lake and Iceberg tables to the file source.
package tablesource

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/localfs"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
	"github.com/streamer/streamer/internal/table/delta"
)

// A Store lets a file source read tables, once it is among that source's stores.
type Store struct {
	// Store is nil: no files lie here, so only Resolve and Traits are ever called.
	filestore.Store
	// Catalog, unless nil, returns the canonical form of a URL in a catalog, and what opens
	// that table. For any other path that is nil.
	Catalog func(url string) (canonical string, open table.Opener)
	// DeltaPaths are taken for Delta tables even if they have no log yet.
	DeltaPaths []string
}

// Resolve implements filestore.Store.
func (s *Store) Resolve(path string) (string, bool) {
	if s.Catalog == nil {
		return "", false
	}
	canonical, open := s.Catalog(path)
	return canonical, open != nil
}

// Traits implements filestore.Store.
func (*Store) Traits() filestore.Traits { return filestore.Traits{} }

// OpenTable implements discover.TableStore.
func (s *Store) OpenTable(ctx context.Context, store filestore.Store, path string, log *zap.Logger) (discover.Table, error) {
	if _, inCatalog := store.(*Store); inCatalog {
		_, open := s.Catalog(path)
		return &source{backend: open(filesink.QuickRetrier(), log)}, nil
	}
	writable, _ := store.(filestore.WritableStore)
	if _, local := store.(*localfs.FS); writable == nil && !local {
		return nil, nil
	}
	if !slices.ContainsFunc(s.DeltaPaths, func(typed string) bool {
		canonical, _ := store.Resolve(typed)
		return canonical == path
	}) {
		if found, err := hasDeltaLog(ctx, store, path); !found {
			return nil, err
		}
	}
	return &source{backend: delta.Opener(writable, path)(filesink.QuickRetrier(), log)}, nil
}

// hasDeltaLog fails only for a while. Other failures show when the path is listed.
func hasDeltaLog(ctx context.Context, store filestore.Store, path string) (bool, error) {
	if format.OfPath(path) != "" { // a shell's glob may name thousands of files
		return false, nil
	}
	log := filestore.Join(path, delta.LogFolder)
	if store.Traits().Ahead == 0 {
		info, err := store.Stat(ctx, log)
		return err == nil && info.Kind == filestore.Folder, nil
	}
	err := store.List(ctx, filestore.ListOptions{Folder: log}, func(filestore.Info) error { return fs.ErrExist })
	if errors.Is(err, filestore.ErrUnavailable) {
		return false, err
	}
	return errors.Is(err, fs.ErrExist), nil
}

// A source is a table as an input.
type source struct {
	backend table.Backend
	newest  atomic.Pointer[table.Snapshot]
}

func (s *source) Load(ctx context.Context) (discover.TableVersion, error) {
	snapshot, err := s.backend.Load(ctx)
	if err != nil {
		return discover.TableVersion{}, err
	}
	if !snapshot.Exists {
		return discover.TableVersion{}, discover.ErrNoTable
	}
	s.newest.Store(snapshot)
	return discover.TableVersion{ID: snapshot.ID, Number: snapshot.Version}, nil
}

func (s *source) Store() filestore.Store { return s.newest.Load().Store.Store }

func (s *source) Files(ctx context.Context) ([]discover.TableFile, error) {
	snapshot := s.newest.Load()
	files, err := snapshot.Files(ctx, nil)
	return describe(nil, snapshot, snapshot.Version, files), err
}

func (s *source) Appended(ctx context.Context, since int64) (files []discover.TableFile, until int64, stop, _ error) {
	const advice = "To read the table as it is now, use a new --state; add --start end for only the rows that come later"
	snapshot := s.newest.Load()
	changes, err := s.backend.Changes(ctx, since, snapshot)
	if errors.Is(err, table.ErrExpired) {
		return nil, 0, nil, option.Errorf("it was read up to version %d, and no longer keeps all that followed. "+advice, since)
	} else if err != nil {
		return nil, 0, nil, err
	}
	rewritten := func(version int64) error {
		return option.Errorf("version %d updates or deletes rows, and streamer follows only appends. "+advice, version)
	}
	if snapshot.Version < since {
		return nil, since, rewritten(snapshot.Version), nil
	}
	for _, change := range changes {
		switch change.Operation {
		case table.Overwrite:
			return files, since, rewritten(change.Version), nil
		case table.Append:
			files = describe(files, snapshot, change.Version, change.Added)
		}
		since = change.Version
	}
	return files, snapshot.Version, nil, nil
}

// describe appends files as the file source knows them.
func describe(described []discover.TableFile, snapshot *table.Snapshot, version int64, files []table.File) []discover.TableFile {
	for _, f := range files {
		d := discover.TableFile{Path: f.Path, Size: f.Size, Version: max(version, 0)}
		shared := map[string]table.Value{}
		for i, level := range snapshot.Partitions {
			if f.Spec != snapshot.Spec || level.Transform != nil || level.Source == "" {
				continue
			}
			v := f.Partition[i]
			if level.Type.Kind == types.Bytes && !v.IsNull() {
				v.Value = record.NewText(v.Text(), record.Binary)
			}
			shared[level.Source] = v
			if comparesAsCell(v.Value, level.Type) {
				d.Fields = append(d.Fields, flow.Field{Name: level.Source, Value: v.String()})
			}
		}
		if len(shared) > 0 {
			d.Partition, _ = json.Marshal(shared)
		}
		described = append(described, d)
	}
	return described
}

// comparesAsCell reports whether a condition holds for a value's untyped text if it does for
// the value. Only then may that text rule a file out.
func comparesAsCell(v record.Value, t types.Type) bool {
	if t.Kind == types.String {
		text := v.String()
		_, number := record.Locale{}.TryNumber(record.NewCell(text, 0))
		return text != "" && !number && !record.IsNullWord(text)
	}
	return !v.IsNull() && (t.Kind == types.Date || t.Kind == types.Int32 || t.Kind == types.Int64)
}

func (s *source) Present(file *discover.TableFile, content io.ReaderAt, size int64) (io.ReaderAt, int64, error) {
	f := &dataFile{columns: s.newest.Load().Columns}
	if file.Partition != nil && json.Unmarshal(file.Partition, &f.partition) != nil {
		return nil, 0, checkpoint.ErrDamaged
	}
	f.schema = record.NewSchema(table.ColumnNames(f.columns)...)
	var err error
	f.ReaderAt, size, err = table.RenameFields(content, size, f.columns)
	return f, size, err
}

// A dataFile is a file whose blocks have the columns of its table.
type dataFile struct {
	io.ReaderAt
	columns   []table.Column
	schema    *record.Schema
	partition map[string]table.Value
}

// Reshape puts a block's columns in the table's order. A partition column has the value in
// the log, as in every engine, and any other that the file lacks is null.
func (f *dataFile) Reshape(block *record.Block) {
	columns := make([]record.Column, len(f.columns))
	for i, c := range f.columns {
		shared, partitioned := f.partition[c.Name]
		if stored, ok := block.Schema.Exact(c.Name); ok && !partitioned {
			columns[i] = block.Columns[stored]
		} else {
			columns[i] = record.Typed{Column: record.Constant{Value: shared.Value}, Type: c.Type}
		}
	}
	block.Schema, block.Columns = f.schema, columns
}
