package parquet

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	pq "github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
)

// These sizes are measured in bytes of the spool.
const (
	roundBytes    = 1 << 20  // how much is encoded at a time, with the columns in parallel
	rowGroupBytes = 16 << 20 // the size of a row group, which is buffered in compressed form
)

// Seal converts a spool to a Parquet file. The same spool always gives the same bytes.
func Seal(file io.Writer, spool io.Reader) error {
	from := bufio.NewReaderSize(spool, 64<<10)
	table, err := readTable(from)
	if err != nil {
		return err
	}
	var writer *pq.GenericWriter[any]
	round := make([][]byte, len(table.Types))
	for grouped := 0; ; {
		size, err := readRound(from, round)
		if err != nil {
			return fmt.Errorf("reading the spool of a Parquet part: %w", err)
		}
		if writer == nil {
			writer = table.newWriter(file, round)
		}
		if size == 0 {
			return writer.Close()
		}
		var columns errgroup.Group
		columns.SetLimit(runtime.GOMAXPROCS(0))
		for c, column := range writer.ColumnWriters() {
			columns.Go(func() error { return flow.Guard(func() error { return writeValues(table.Types[c], column, round[c]) }) })
		}
		if err := columns.Wait(); err != nil {
			return err
		}
		grouped += size
		if grouped >= rowGroupBytes {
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

// readRound reads about roundBytes of chunks, and concatenates the values of each column.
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
