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
	"sync/atomic"

	pq "github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/types"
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
	if table.Rescue != NoRescue {
		table.Names, table.Types = append(table.Names, RescuedColumn), append(table.Types, types.Of(types.JSON))
	}
	columns, round := make([]*shredder, len(table.Types)), make([][]byte, len(table.Types))
	for c, t := range table.Types {
		columns[c] = newShredder(t)
	}
	var writer *pq.GenericWriter[any]
	end := &endHolder{file: file}
	unused := table.Rescue == RescueIfUsed
	for grouped := 0; ; {
		size, err := readRound(from, round)
		if err != nil {
			return fmt.Errorf("reading the spool of a Parquet part: %w", err)
		}
		if err := inParallel(len(columns), func(c int) error { columns[c].load(round[c]); return nil }); err != nil {
			return err
		}
		if writer == nil {
			writer = table.newWriter(end, columns)
		}
		if size == 0 {
			break
		}
		unused = unused && !slices.Contains(round[len(round)-1], 1)
		if err := writeRound(writer, columns); err != nil {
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
	if unused {
		return end.closeWithoutLastColumn(writer)
	}
	return writer.Close()
}

func writeRound(writer *pq.GenericWriter[any], columns []*shredder) error {
	var leaves []*leaf
	for _, column := range columns {
		leaves = append(leaves, column.leaves...)
	}
	to := writer.ColumnWriters()
	return inParallel(len(leaves), func(i int) error { return leaves[i].write(to[i]) })
}

// inParallel calls work for 0 to n-1.
func inParallel(n int, work func(int) error) error {
	var group errgroup.Group
	var next atomic.Int64
	for range min(n, runtime.GOMAXPROCS(0)) {
		group.Go(func() error {
			return flow.Guard(func() (err error) {
				for i := next.Add(1); err == nil && i <= int64(n); i = next.Add(1) {
					err = work(int(i - 1))
				}
				return err
			})
		})
	}
	return group.Wait()
}

func readTable(from *bufio.Reader) (table Table, err error) {
	mark, err := from.ReadString('\n')
	if err == nil && mark != spoolMark && mark != flatSpoolMark {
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
