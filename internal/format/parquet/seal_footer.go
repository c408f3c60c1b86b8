package parquet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/query/types"
)

// ReadTable returns the columns of the file that a spool would become.
func ReadTable(spool io.Reader) (Table, error) {
	table, err := readTable(bufio.NewReader(spool))
	if table.Rescue != NoRescue {
		table.Names, table.Types = append(table.Names, RescuedColumn), append(table.Types, types.Of(types.JSON))
	}
	return table, err
}

// SealWith is Seal, but lets edit see and change the footer before it is written.
func SealWith(file io.Writer, spool io.Reader, edit func(*format.FileMetaData) error) error {
	var whole bytes.Buffer
	if err := Seal(&whole, spool); err != nil {
		return err
	}
	held := whole.Bytes()
	trailer := len(held) - trailerSize
	start := trailer - int(binary.LittleEndian.Uint32(held[trailer:]))
	var footer format.FileMetaData
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), bytes.Clone(held[start:trailer]), &footer); err != nil {
		return err
	}
	if err := edit(&footer); err != nil {
		return err
	}
	changed, err := thrift.Marshal(new(thrift.CompactProtocol), &footer)
	if err != nil {
		return err
	}
	end := binary.LittleEndian.AppendUint32(append(held[:start], changed...), uint32(len(changed)))
	_, err = file.Write(append(end, "PAR1"...))
	return err
}
