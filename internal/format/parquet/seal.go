package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
)

const (
	// roundBytes is how much of a spool is read at a time. Its leaves are then done in parallel.
	roundBytes = 1 << 20
	// A row group is held in memory until it reaches one of these.
	rowGroupBytes = 12 << 20
	rowGroupRows  = 1 << 20
	// Some readers hold a row group uncompressed.
	rowGroupUncompressed = 64 << 20
)

const magic = "PAR1"

// Seal converts a spool to a Parquet file. The same spool always gives the same bytes.
func Seal(file io.Writer, spool io.Reader) error {
	return SealWith(file, spool, func(*format.FileMetaData) error { return nil })
}

// SealWith is Seal, but lets edit see and change the footer before it is written.
func SealWith(file io.Writer, spool io.Reader, edit func(*format.FileMetaData) error) error {
	from, err := openSpool(spool)
	if err != nil {
		return err
	}
	f := newFileWriter(file, from.table)
	f.write([]byte(magic))
	for f.err == nil {
		rows, err := from.readRound(len(f.chunks))
		if err != nil {
			return fmt.Errorf("reading the spool of a Parquet part: %w", err)
		}
		if rows == 0 {
			break
		}
		f.addRound(from, rows)
	}
	f.endRowGroup()
	if from.table.Rescue == RescueIfUsed {
		f.dropLastColumnIfNull()
	}
	if err := errors.Join(f.err, edit(&f.footer)); err != nil {
		return err
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &f.footer)
	f.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
	return errors.Join(err, f.err)
}

// A fileWriter writes row groups, and gathers the footer. After an error it does nothing.
type fileWriter struct {
	file    io.Writer
	offset  int64
	err     error
	footer  format.FileMetaData
	chunks  []*chunkWriter
	sealers []sealer // one for each core
	rows    int      // in the open row group
}

func newFileWriter(file io.Writer, table Table) *fileWriter {
	schema := newFileSchema(table)
	f := &fileWriter{file: file, sealers: make([]sealer, min(len(schema.leaves), runtime.GOMAXPROCS(0)))}
	// Readers ignore the statistics of text unless the writer has a name and a version.
	f.footer = format.FileMetaData{Version: 1, Schema: schema.elements, CreatedBy: "streamer version 1.0.0 (build 0)"}
	for _, l := range schema.leaves {
		room := min(dictionaryBytes, 2*rowGroupBytes/len(schema.leaves))
		f.chunks = append(f.chunks, &chunkWriter{leaf: l, codec: codecs[table.Compression], room: room})
		f.footer.ColumnOrders = append(f.footer.ColumnOrders, format.ColumnOrder{Value: new(format.TypeDefinedOrder)})
	}
	return f
}

func (f *fileWriter) write(data []byte) {
	if f.err == nil && len(data) > 0 {
		_, f.err = f.file.Write(data)
		f.offset += int64(len(data))
	}
}

func (f *fileWriter) addRound(from *spoolReader, rows int) {
	f.eachChunk(func(w *sealer, i int) {
		for _, spooled := range from.segments[i] {
			w.arena.Reset()
			s := from.readSegment(f.chunks[i].leaf, &w.arena, spooled)
			f.chunks[i].add(w, &s)
		}
	})
	size, uncompressed := 0, 0
	for _, c := range f.chunks {
		size += len(c.pages) + len(c.entries) + len(c.open.content) + 4*len(c.open.codes)
		uncompressed += c.chunk.uncompressed
	}
	f.rows += rows
	if size >= rowGroupBytes || uncompressed >= rowGroupUncompressed || f.rows >= rowGroupRows {
		f.endRowGroup()
	}
}

// eachChunk calls work with the index of each chunkWriter, on all cores.
func (f *fileWriter) eachChunk(work func(w *sealer, i int)) {
	var group errgroup.Group
	var next atomic.Int64
	for core := range f.sealers {
		group.Go(func() error {
			return flow.Guard(func() error {
				for i := next.Add(1); i <= int64(len(f.chunks)); i = next.Add(1) {
					work(&f.sealers[core], int(i-1))
				}
				return nil
			})
		})
	}
	f.err = errors.Join(f.err, group.Wait())
}

func (f *fileWriter) endRowGroup() {
	if f.rows == 0 || f.err != nil {
		return
	}
	f.eachChunk(func(w *sealer, i int) { f.chunks[i].endPage(w) })
	group := format.RowGroup{NumRows: int64(f.rows), FileOffset: f.offset}
	for _, c := range f.chunks {
		dictionaryPage, described := c.finish(&f.sealers[0], f.offset)
		f.write(dictionaryPage)
		f.write(c.pages)
		c.reset()
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: described})
		group.TotalByteSize += described.TotalUncompressedSize
		group.TotalCompressedSize += described.TotalCompressedSize
	}
	f.footer.RowGroups, f.footer.NumRows, f.rows = append(f.footer.RowGroups, group), f.footer.NumRows+group.NumRows, 0
}

// dropLastColumnIfNull removes the last column, which must be a scalar, from the footer. Its few
// pages of nulls stay in the file, where no reader looks.
func (f *fileWriter) dropLastColumnIfNull() {
	footer, last := &f.footer, len(f.chunks)-1
	if slices.ContainsFunc(footer.RowGroups, func(g format.RowGroup) bool { return g.Columns[last].MetaData.Statistics.NullCount < g.NumRows }) {
		return
	}
	footer.Schema, footer.ColumnOrders = footer.Schema[:len(footer.Schema)-1], footer.ColumnOrders[:last]
	footer.Schema[0].NumChildren.V--
	for i := range footer.RowGroups {
		group := &footer.RowGroups[i]
		group.TotalByteSize -= group.Columns[last].MetaData.TotalUncompressedSize
		group.TotalCompressedSize -= group.Columns[last].MetaData.TotalCompressedSize
		group.Columns = group.Columns[:last]
	}
}
