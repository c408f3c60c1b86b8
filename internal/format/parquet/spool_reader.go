package parquet

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	"github.com/streamer/streamer/internal/query/record"
)

// A spoolReader reads a spool, some chunks at a time.
type spoolReader struct {
	from        *bufio.Reader
	table       Table // with RescuedColumn, if it has that
	readSegment func(*leaf, *record.Arena, []byte) segment

	segments [][][]byte // those of the last round, by leaf
	memory   record.Slab[byte]
}

// ReadTable returns the columns of the file that a spool would become.
func ReadTable(spool io.Reader) (Table, error) {
	r, err := openSpool(spool)
	return r.table, err
}

func openSpool(spool io.Reader) (*spoolReader, error) {
	r := &spoolReader{from: bufio.NewReaderSize(spool, 256<<10)}
	mark, err := r.from.ReadString('\n')
	if err != nil {
		return r, err
	}
	switch mark {
	case spoolMark:
		r.readSegment = (*leaf).readSegment
	case firstSpoolMark:
		r.readSegment = (*leaf).readFirstSegment
	default:
		return r, errors.New("an open Parquet part is damaged, or was left by another version of streamer: finish it with that version")
	}
	described, err := r.from.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(described, &r.table)
	}
	r.table = r.table.withRescued()
	return r, err
}

// readRound reads about roundBytes of chunks, and returns the number of their rows.
func (r *spoolReader) readRound(leaves int) (rows int, err error) {
	r.memory.Reset()
	r.segments = make([][][]byte, leaves)
	for size := 0; size < roundBytes; {
		if _, err := r.from.Peek(1); errors.Is(err, io.EOF) {
			break
		}
		count, err := r.readCount()
		for i := 0; i < leaves && err == nil; i++ {
			var length int
			length, err = r.readCount()
			if err == nil {
				r.segments[i], size = append(r.segments[i], r.memory.Take(length)), size+length+4
				_, err = io.ReadFull(r.from, r.segments[i][len(r.segments[i])-1])
			}
		}
		if err != nil {
			return 0, err
		}
		rows += count
	}
	return rows, nil
}

func (r *spoolReader) readCount() (int, error) {
	count, err := r.from.Peek(4)
	if err != nil {
		return 0, err
	}
	n := int(binary.LittleEndian.Uint32(count))
	_, err = r.from.Discard(4)
	return n, err
}
