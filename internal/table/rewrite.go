package table

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A source is a file that is read to be written again, without some of its rows.
type source struct {
	File
	dropped rowSet
}

// A rowSet has numbers of rows. The zero rowSet is empty.
type rowSet struct {
	bits  []uint64
	count int64
}

func (s *rowSet) add(row int64) {
	if grow := int(row/64) + 1 - len(s.bits); grow > 0 {
		s.bits = append(s.bits, make([]uint64, grow)...)
	}
	if !s.has(row) {
		s.bits[row/64] |= 1 << (row % 64)
		s.count++
	}
}

func (s *rowSet) has(row int64) bool {
	return row/64 < int64(len(s.bits)) && s.bits[row/64]>>(row%64)&1 != 0
}

// partitionKey is the same for the files of one partition.
func partitionKey(file File) string {
	key := strconv.AppendInt(nil, int64(file.Spec), 10)
	for _, v := range file.Partition {
		key = v.AppendOrderKey(key, false)
	}
	return string(key)
}

// byPartition groups items by the partitions of their files, and keeps their order.
func byPartition[T any](items []T, fileOf func(T) File) (groups [][]T) {
	index := map[string]int{}
	for _, item := range items {
		key := partitionKey(fileOf(item))
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}

// pack groups sources, each group to become one file of at most about limit bytes. It
// leaves out those that have no row left.
func pack(sources []*source, limit int64) (groups [][]*source) {
	sources = slices.DeleteFunc(slices.Clone(sources), func(s *source) bool { return s.Rows > 0 && s.dropped.count == s.Rows })
	for _, partition := range byPartition(sources, func(s *source) File { return s.File }) {
		var size int64
		for i, s := range partition {
			size += s.Size
			if i == 0 || size > limit {
				groups, size = append(groups, nil), s.Size
			}
			groups[len(groups)-1] = append(groups[len(groups)-1], s)
		}
	}
	return groups
}

// rewriteAll makes one file with the given columns of each group, at most limit at once.
func (w *writer) rewriteAll(ctx context.Context, at *Snapshot, columns []Column, groups [][]*source, limit int) ([]File, error) {
	files := make([]File, len(groups))
	all, groupCtx := errgroup.WithContext(ctx)
	all.SetLimit(limit)
	for i, group := range groups {
		all.Go(func() error {
			return flow.Guard(func() (err error) {
				files[i], err = w.rewrite(groupCtx, at, columns, group)
				return err
			})
		})
	}
	if err := all.Wait(); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		w.discard(ctx, slices.DeleteFunc(pathsOf(files), func(path string) bool { return path == "" }))
		return nil, err
	}
	return files, nil
}

func pathsOf(files []File) (paths []string) {
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	return paths
}

// rewrite makes one file of the rows that are left in some files of one partition.
func (w *writer) rewrite(ctx context.Context, at *Snapshot, columns []Column, sources []*source) (File, error) {
	layout := parquet.Table{Compression: string(w.Compress)}
	file := dataFile{File: File{Partition: sources[0].Partition, Spec: sources[0].Spec}}
	for _, c := range columns {
		if c.Name == parquet.RescuedColumn && c.Type.Kind == types.String {
			layout.Rescue = parquet.AlwaysRescue
		} else {
			layout.Names, layout.Types = append(layout.Names, c.Name), append(layout.Types, c.Type)
			file.Fields = append(file.Fields, types.Field{Name: c.Name, Type: c.Type})
		}
	}
	if layout.Rescue != parquet.NoRescue {
		file.Fields = append(file.Fields, types.Field{Name: parquet.RescuedColumn, Type: types.Of(types.String)})
	}
	err := w.seal(ctx, at, &file, w.folderFor(at, file.File), func() io.ReadCloser {
		return produce(func(to io.Writer) error { return w.spoolRows(ctx, to, at, columns, layout, sources) })
	})
	return file.File, err
}

// folderFor returns the folder for a file's partition. No reader goes by it, so it is
// empty where there is no good name.
func (w *writer) folderFor(at *Snapshot, file File) string {
	partitions := at.Partitions
	if !at.Exists {
		partitions = w.partitions
	}
	if file.Spec != at.Spec || len(file.Partition) != len(partitions) {
		return ""
	}
	texts := make([]string, len(file.Partition))
	for i, v := range file.Partition {
		texts[i] = v.String()
	}
	folder, _ := filesink.Folder(namesOf(partitions), texts)
	return folder
}

func (w *writer) spoolRows(ctx context.Context, to io.Writer, at *Snapshot, columns []Column, layout parquet.Table, sources []*source) error {
	spool, err := encode.NewFixedSpool(to, layout)
	if err != nil {
		return err
	}
	var arena record.Arena
	for _, s := range sources {
		err := readFile(ctx, at, s.File, columns, func(block record.Block, first int64) error {
			arena.Reset()
			if s.dropped.count > 0 {
				kept := arena.Rows.Take(len(block.Rows))[:0]
				for i, row := range block.Rows {
					if !s.dropped.has(first + int64(i)) {
						kept = append(kept, row)
					}
				}
				block.Rows = kept
			}
			for i, c := range columns {
				switch from := block.Columns[i]; {
				case c.Name == parquet.RescuedColumn && layout.Rescue != parquet.NoRescue:
					block.Columns[i] = objects{from}
				case record.TypeOf(from).Kind == types.String && !isText(c.Type) && !c.Type.Nested():
					block.Columns[i] = converted{from: from, to: c.Type, locale: w.Locale}
				}
			}
			return spool.Write(block)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// objects is a column of text whose JSON objects are taken as such.
type objects struct{ text record.Column }

func (o objects) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	copy(values, o.text.Gather(a, rows))
	for i, v := range values {
		if v.IsText() && strings.HasPrefix(v.Text(), "{") && json.Valid([]byte(v.Text())) {
			values[i] = record.NewJSON(v.Text())
		}
	}
	return values
}

// produce returns a reader of what write writes. Closing it waits for write to return.
func produce(write func(io.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		buffer := bufio.NewWriterSize(writer, 256<<10)
		writer.CloseWithError(flow.Guard(func() error { return cmp.Or(write(buffer), buffer.Flush()) }))
	}()
	return product{reader, done}
}

type product struct {
	*io.PipeReader
	done chan struct{}
}

func (p product) Close() error {
	defer func() { <-p.done }()
	return p.PipeReader.Close()
}
