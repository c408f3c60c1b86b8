package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/format"
	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/types"
)

// changesFolder holds the files of changes that are yet to be merged. Engines skip a
// folder whose name starts so.
const changesFolder = "_streamer/"

// A dataFile is a file that is stored, and not yet in the table. Intents hold it.
type dataFile struct {
	File
	// Folder is that of its partition.
	Folder string `json:",omitempty"`
	Fields []types.Field
}

// isChanges reports whether the file's rows are to be merged with the table's.
func (f dataFile) isChanges() bool {
	return slices.ContainsFunc(f.Fields, func(field types.Field) bool { return field.Name == changeField })
}

// A fileName is what the name of a data file says of the run that wrote it.
type fileName struct {
	owner string
	lane  int
	// epoch is 0 for a run without state.
	epoch  uint64
	number int64
}

const nameFormat = "part-%12s-%d-%d-%d.parquet"

func (n fileName) String() string { return fmt.Sprintf(nameFormat, n.owner, n.lane, n.epoch, n.number) }

func parseFileName(base string) (n fileName, ok bool) {
	_, err := fmt.Sscanf(base, nameFormat, &n.owner, &n.lane, &n.epoch, &n.number)
	return n, err == nil && n.String() == base
}

// IsOwnFile reports whether a path has the name that streamer gives to a table's data files.
func IsOwnFile(path string) bool {
	_, base := filestore.Split(path)
	_, ok := parseFileName(base)
	return ok
}

// newPath returns a path that no file has had.
func (w *writer) newPath(at *Snapshot, folder string) string {
	name := fileName{owner: w.owner.ID, lane: w.owner.Lane, number: w.named.Add(1)}
	if w.stage.Pipeline().Durable() {
		name.epoch = w.owner.Epoch
	}
	return filestore.Join(at.Root, folder+name.String())
}

// Store implements filesink.Table.
func (w *writer) Store(ctx context.Context, folder string, spool func() io.ReadCloser) (dataFile, error) {
	var header bytes.Buffer
	first := spool()
	defer first.Close()
	described, err := parquet.ReadTable(io.TeeReader(first, &header))
	if err != nil {
		return dataFile{}, err
	}
	file := dataFile{Folder: folder}
	for i, name := range described.Names {
		if described.Types[i].Kind == types.JSON {
			described.Types[i] = types.Of(types.String)
		}
		file.Fields = append(file.Fields, types.Field{Name: name, Type: described.Types[i]})
	}
	at, err := w.reserve(ctx, file)
	if err != nil {
		return file, err
	}
	file.Spec = at.Spec
	file.Partition, err = w.partitionOf(at, file)
	if err != nil {
		return file, err
	}
	if file.isChanges() {
		folder = changesFolder
	}
	tries := 0
	err = w.seal(ctx, at, &file, folder, func() io.ReadCloser {
		tries++
		if tries > 1 {
			return spool()
		}
		return io.NopCloser(io.MultiReader(&header, first))
	})
	w.stage.Stats.Bytes.Add(file.Size)
	return file, err
}

// Staging implements filesink.Table. A table of a catalog has no place until it is created.
func (w *writer) Staging() (*filesink.Client, string) {
	at := w.latest.Load()
	return at.Store, filestore.Join(at.Root, changesFolder+"staged")
}

// Streams implements filesink.Table. Only in a remote file system is a file written again after an outage.
func (w *writer) Streams() bool {
	store := w.latest.Load().Store
	return store != nil && (store.Store.WriteTraits().Disk != nil || store.Store.WriteTraits().Objects != nil)
}

// seal makes a spool into a file in a folder, and completes its description.
func (w *writer) seal(ctx context.Context, at *Snapshot, file *dataFile, folder string, spool func() io.ReadCloser) (err error) {
	file.Path = w.newPath(at, folder)
	w.uncommitted.Store(file.Path, true)
	file.Size, err = at.Store.Write(ctx, file.Path, func(to io.Writer) error {
		from := spool()
		defer from.Close()
		return parquet.SealWith(to, from, func(footer *format.FileMetaData) error {
			editor := footerEditor{footer: footer, isKey: w.isKey}
			editor.edit(file.Fields, at.Columns)
			file.Rows, file.Stats = footer.NumRows, editor.stats
			return nil
		})
	})
	return err
}

// discard removes files that no version has. What it misses, upkeep finds later.
func (w *writer) discard(ctx context.Context, paths []string) {
	if len(paths) == 0 {
		return
	}
	for _, path := range paths {
		w.uncommitted.Delete(path)
	}
	if err := w.latest.Load().Store.Delete(ctx, paths...); err != nil {
		w.stage.Log().Warn("files that the table does not need may be left", zap.Error(err))
	}
}

// define returns the definition that a version needs to take files, or nil if it has that.
func define(at *Snapshot, files []dataFile) (*Definition, error) {
	var e extension
	wanted := &Definition{Columns: at.Columns, PartitionBy: namesOf(at.Partitions)}
	for i, file := range files {
		if i == 0 || !slices.EqualFunc(file.Fields, files[i-1].Fields, sameField) {
			wanted.Columns = e.extend(wanted.Columns, file.Fields)
		}
		by, _ := filesink.ParseFolder(file.Folder)
		if i == 0 && !at.Exists {
			wanted.PartitionBy = by
		}
		if !slices.EqualFunc(by, wanted.PartitionBy, strings.EqualFold) {
			return nil, option.Errorf("the table is partitioned by %s, but the records that wait for it are by %s: "+
				"restore its partitioning, or start again with a new --state", describePartitions(wanted.PartitionBy), describePartitions(by))
		}
	}
	if e.clashes {
		wanted.Columns = e.extend(wanted.Columns, []types.Field{{Name: parquet.RescuedColumn, Type: types.Of(types.String)}})
	}
	if !e.grown {
		return nil, nil
	}
	if at.Exists {
		return wanted, nil
	}
	if len(wanted.PartitionBy) == len(wanted.Columns) {
		return nil, option.Error("--partition-by names every field, and a table needs one more")
	}
	for i, name := range wanted.PartitionBy {
		wanted.PartitionBy[i] = find(wanted.Columns, name).Name
	}
	return wanted, nil
}

func sameField(a, b types.Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }

// reserve returns a version for which files with these fields can be written.
func (w *writer) reserve(ctx context.Context, files ...dataFile) (at *Snapshot, err error) {
	w.reserving.Lock()
	defer w.reserving.Unlock()
	at = w.latest.Load()
	err = onConflict.Do(ctx, func(ctx context.Context) error {
		wanted, err := define(at, files)
		if wanted == nil {
			return err
		}
		reserved, err := w.backend.Reserve(ctx, at, *wanted)
		if reserved == at || err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
		var loadErr error
		at, loadErr = w.refresh(ctx)
		return cmp.Or(loadErr, err)
	})
	return at, err
}

// partitionOf returns the values that a file's folder stands for.
func (w *writer) partitionOf(at *Snapshot, file dataFile) (values []Value, err error) {
	names, texts := filesink.ParseFolder(file.Folder)
	values = make([]Value, len(texts))
	for i, text := range texts {
		if text == "" {
			continue
		}
		if w.traits.EmptyPartitions && isBlank(text) {
			text = text[1:]
		}
		var t types.Type
		if at.Exists {
			t = at.Partitions[i].Type
		} else if f := slices.IndexFunc(file.Fields, func(f types.Field) bool { return strings.EqualFold(f.Name, names[i]) }); f >= 0 {
			t = file.Fields[f].Type
		}
		values[i], err = ParseValue(text, t)
		if err != nil {
			return nil, fmt.Errorf("the partition %s: %w", names[i], err)
		}
	}
	return values, nil
}
