package parquet

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"sync"

	pq "github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
)

// These count a spool's bytes.
const (
	roundBytes    = 1 << 20  // handed to the library at a time, a column on each core
	rowGroupBytes = 16 << 20 // held, compressed, until they are written
)

// Seal turns a spool into its file. The file depends only on the spool's bytes.
func Seal(file io.Writer, spool io.Reader) error {
	from := bufio.NewReaderSize(spool, 64<<10)
	table, err := readTable(from)
	if err != nil {
		return err
	}
	writer := table.newWriter(file)
	round := make([][]byte, len(table.Types))
	for grouped := 0; ; {
		size, err := readRound(from, round)
		if err != nil {
			return fmt.Errorf("reading the spool of a Parquet part: %w", err)
		}
		if size == 0 {
			return writer.Close()
		}
		var columns errgroup.Group
		columns.SetLimit(runtime.GOMAXPROCS(0))
		for c, column := range writer.ColumnWriters() {
			columns.Go(func() error { return flow.Guard(func() error { return table.Types[c].write(column, c, round[c]) }) })
		}
		if err := columns.Wait(); err != nil {
			return err
		}
		if grouped += size; grouped >= rowGroupBytes {
			if err := writer.Flush(); err != nil {
				return err
			}
			grouped = 0
		}
	}
}

func readTable(from *bufio.Reader) (table Table, err error) {
	mark, err := from.ReadString('\n')
	if err == nil && mark != spoolMark {
		return table, errors.New("an open Parquet part is damaged, or was left by another version of streamer: finish it with that version")
	}
	var described []byte
	if err == nil {
		described, err = from.ReadBytes('\n')
	}
	if err == nil {
		err = json.Unmarshal(described, &table)
	}
	return table, err
}

// readRound joins each column's values from the next few chunks.
func readRound(from *bufio.Reader, columns [][]byte) (size int, err error) {
	for c := range columns {
		columns[c] = columns[c][:0]
	}
	var count [4]byte
	for size < roundBytes {
		if _, err := from.Peek(1); errors.Is(err, io.EOF) {
			break
		}
		if _, err := io.ReadFull(from, count[:]); err != nil {
			return 0, err
		}
		for c, held := range columns {
			if _, err := io.ReadFull(from, count[:]); err != nil {
				return 0, err
			}
			n := int(binary.LittleEndian.Uint32(count[:]))
			columns[c], size = slices.Grow(held, n)[:len(held)+n], size+n
			if _, err := io.ReadFull(from, columns[c][len(held):]); err != nil {
				return 0, err
			}
		}
	}
	return size, nil
}

var valueBuffers = sync.Pool{New: func() any { return new([1024]pq.Value) }}

// write hands a column's spooled values to the library.
func (t Type) write(to *pq.ColumnWriter, column int, spooled []byte) error {
	buffer := valueBuffers.Get().(*[1024]pq.Value)
	defer valueBuffers.Put(buffer)
	width, kind := t.width(), t.node().Type().Kind()
	for len(spooled) > 0 {
		values := buffer[:0]
		for len(spooled) > 0 && len(values) < cap(values) {
			var v pq.Value
			present, size := int(spooled[0]), width
			if spooled = spooled[1:]; present != 0 {
				if width == 0 {
					size, spooled = int(binary.LittleEndian.Uint32(spooled)), spooled[4:]
				}
				v, spooled = physical(kind, spooled[:size]), spooled[size:]
			}
			values = append(values, v.Level(0, present, column))
		}
		if _, err := to.WriteRowValues(values); err != nil {
			return err
		}
	}
	return nil
}

func physical(kind pq.Kind, spooled []byte) pq.Value {
	switch kind {
	case pq.ByteArray:
		return pq.ByteArrayValue(spooled)
	case pq.FixedLenByteArray:
		return pq.FixedLenByteArrayValue(spooled)
	}
	word := binary.LittleEndian.Uint64(spooled)
	switch kind {
	case pq.Boolean:
		return pq.BooleanValue(word != 0)
	case pq.Int32:
		return pq.Int32Value(int32(word))
	case pq.Float:
		return pq.FloatValue(float32(math.Float64frombits(word)))
	case pq.Double:
		return pq.DoubleValue(math.Float64frombits(word))
	}
	return pq.Int64Value(int64(word))
}
