package spill

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sort"
	"sync"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/stored"
	"github.com/streamer/streamer/internal/base/unchecked"
)

const (
	checksumBytes = 4
	writeBytes    = 256 << 10
)

// A run is sorted entries that never change. They are in blocks, each of which ends with a checksum.
type run struct {
	data   runData
	blocks []block
	// end is where the last block ends, and size where the data does.
	end, size int64
	entries   int
	last      Place
	filter    filter
	// tier grows as runs are merged. Those of one tier are merged with each other.
	tier int

	// name is what a Table has saved it under, if it has. merging says that a merge reads it.
	name    string
	merging bool
}

// A block is an entry of a run's index: the place of a block's first entry, and where the block starts.
type block struct {
	first  Place
	offset int64
}

// runData is a run's bytes, in a file or in memory.
type runData interface {
	io.ReaderAt
	io.Closer
}

type inMemory struct{ data []byte }

func (m *inMemory) Close() error { return nil }

func (m *inMemory) Write(data []byte) (int, error) {
	m.data = append(m.data, data...)
	return len(data), nil
}

func (m *inMemory) ReadAt(into []byte, offset int64) (int, error) {
	if offset+int64(len(into)) > int64(len(m.data)) {
		return 0, io.EOF
	}
	return copy(into, m.data[offset:]), nil
}

// memory returns the bytes that the run has in memory.
func (r *run) memory() int {
	size := cap(r.blocks)*unchecked.SizeOf[block]() + len(r.filter)*filterBlockBytes
	if m, ok := r.data.(*inMemory); ok {
		size += cap(m.data)
	}
	return size
}

func (r *run) offsetOf(block int) int64 {
	if block == len(r.blocks) {
		return r.end
	}
	return r.blocks[block].offset
}

func closeRuns(runs []*run) {
	for _, r := range runs {
		_ = r.data.Close() // it is no longer read, and what was to last is in the store
	}
}

// writeTemporary returns the run that write makes, in memory or in a temporary file.
func writeTemporary(stage *flow.Stage, small bool, write func(io.Writer) (*run, error)) (*run, error) {
	var data interface {
		runData
		io.Writer
	} = new(inMemory)
	if !small {
		file, err := TempFile(stage)
		if err != nil {
			return nil, err
		}
		data = file
	}
	r, err := write(data)
	if err != nil {
		_ = data.Close()
		return nil, err
	}
	r.data = data
	return r, nil
}

// A runWriter makes a run of entries that come in order.
type runWriter struct {
	*run
	to         io.Writer
	blockBytes int
	// pending is what is yet to be written. The open block starts at blockAt.
	pending []byte
	blockAt int
}

// writeBuffers spares the garbage collector a buffer for each run.
var writeBuffers = sync.Pool{New: func() any { return new([writeBytes + writeBytes/4]byte) }}

// writeRun returns the run that fill makes with a writer.
func writeRun(to io.Writer, blockBytes int, f filter, fill func(*runWriter) error) (*run, error) {
	room := writeBuffers.Get().(*[writeBytes + writeBytes/4]byte)
	defer writeBuffers.Put(room)
	w := &runWriter{run: &run{filter: f}, to: to, blockBytes: blockBytes, pending: room[:0]}
	return w.run, fill(w)
}

func (w *runWriter) add(e *entry) error {
	if len(w.pending) == w.blockAt {
		w.blocks = append(w.blocks, block{e.Place, w.size + int64(w.blockAt)})
	}
	if w.filter != nil {
		w.filter.add(signatureOf(e.Place))
	}
	w.pending, w.last = unchecked.Append(w.pending, unchecked.String(e.encoded)), e.Place
	w.entries++
	if len(w.pending)-w.blockAt < w.blockBytes {
		return nil
	}
	return w.endBlock(writeBytes)
}

// endBlock ends the open block, and writes what is pending if that is at least some bytes.
func (w *runWriter) endBlock(least int) error {
	if open := w.pending[w.blockAt:]; len(open) > 0 {
		w.pending = binary.LittleEndian.AppendUint32(w.pending, stored.Checksum(open))
		w.blockAt = len(w.pending)
	}
	if len(w.pending) < least {
		return nil
	}
	n, err := w.to.Write(w.pending)
	w.size, w.pending, w.blockAt = w.size+int64(n), w.pending[:0], 0
	return err
}

func (w *runWriter) finish() error {
	err := w.endBlock(1)
	w.end = w.size
	return err
}

// checked returns a block without its checksum.
func checked(block []byte) ([]byte, error) {
	n := len(block) - checksumBytes
	if n < 0 || stored.Checksum(block[:n]) != binary.LittleEndian.Uint32(block[n:]) {
		return nil, checkpoint.ErrDamaged
	}
	return block[:n], nil
}

// A cursor reads the entries of a run.
type cursor struct {
	entry
	run *run
	// ended says that there is no entry.
	ended bool
	// readBytes is about how much it reads at once.
	readBytes int64

	nextBlock int
	rest      []byte // of the present block
	ahead     []byte // the blocks from nextBlock on that have been read
	room      []byte
}

// seek moves on to the first entry at or after a place.
func (c *cursor) seek(to Place) error {
	if c.ended || c.encoded != nil && !c.Before(to) {
		return nil
	}
	later := c.run.blocks[c.nextBlock:]
	if n := sort.Search(len(later), func(i int) bool { return !later[i].first.Before(to) }); n > 0 {
		c.nextBlock, c.rest, c.ahead = c.nextBlock+n-1, nil, nil
	}
	for {
		if err := c.next(); err != nil || c.ended || !c.Before(to) {
			return err
		}
		if c.Section == to.Section {
			c.rest = skipBefore(c.rest, c.encoded[sectionAt], to.Rank)
		}
	}
}

func (c *cursor) next() error {
	if len(c.rest) == 0 {
		if err := c.load(); err != nil || c.ended {
			return err
		}
	}
	c.decode(c.rest)
	c.rest = c.rest[len(c.encoded):]
	return nil
}

func (c *cursor) load() (err error) {
	r := c.run
	if c.nextBlock == len(r.blocks) {
		c.ended = true
		return nil
	}
	from := r.offsetOf(c.nextBlock)
	if len(c.ahead) == 0 {
		last := c.nextBlock + 1
		for last < len(r.blocks) && r.offsetOf(last)-from < c.readBytes {
			last++
		}
		size := int(r.offsetOf(last) - from)
		c.room = slices.Grow(c.room[:0], size)[:size]
		if err := readAt(r.data, c.room, from); err != nil {
			return err
		}
		c.ahead = c.room
	}
	c.nextBlock++
	size := r.offsetOf(c.nextBlock) - from
	c.rest, err = checked(c.ahead[:size])
	c.ahead = c.ahead[size:]
	return err
}

func readAt(data io.ReaderAt, into []byte, offset int64) error {
	n, err := data.ReadAt(into, offset)
	switch {
	case n == len(into):
		return nil
	case errors.Is(err, io.EOF):
		return checkpoint.ErrDamaged
	}
	return err
}
