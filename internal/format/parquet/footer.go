package parquet

import (
	"encoding/binary"
	"io"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// trailerSize is that of the footer's size and the magic number, with which a file ends.
const trailerSize = 8

// An endHolder passes on the bytes of a file, but can hold back its end to change the footer.
type endHolder struct {
	file io.Writer
	held []byte // nil until the end is held back
}

func (h *endHolder) Write(p []byte) (int, error) {
	if h.held == nil {
		return h.file.Write(p)
	}
	h.held = append(h.held, p...)
	return len(p), nil
}

// closeWithoutLastColumn ends the file with a footer that does not list its last column, which
// must be a scalar. Its few pages of nulls stay in the file, where no reader looks.
func (h *endHolder) closeWithoutLastColumn(writer *pq.GenericWriter[any]) error {
	if err := writer.Flush(); err != nil {
		return err
	}
	h.held = []byte{}
	if err := writer.Close(); err != nil {
		return err
	}
	trailer := len(h.held) - trailerSize
	start := trailer - int(binary.LittleEndian.Uint32(h.held[trailer:]))
	var footer format.FileMetaData
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), h.held[start:trailer], &footer); err != nil {
		return err
	}
	footer.Schema = footer.Schema[:len(footer.Schema)-1]
	footer.Schema[0].NumChildren.V--
	footer.ColumnOrders = footer.ColumnOrders[:len(footer.ColumnOrders)-1]
	for i := range footer.RowGroups {
		group := &footer.RowGroups[i]
		last := len(group.Columns) - 1
		group.TotalByteSize -= group.Columns[last].MetaData.TotalUncompressedSize
		group.TotalCompressedSize -= group.Columns[last].MetaData.TotalCompressedSize
		group.Columns = group.Columns[:last]
	}
	changed, err := thrift.Marshal(new(thrift.CompactProtocol), &footer)
	if err != nil {
		return err
	}
	end := binary.LittleEndian.AppendUint32(append(h.held[:start], changed...), uint32(len(changed)))
	_, err = h.file.Write(append(end, "PAR1"...))
	return err
}
