package spill

import (
	"encoding/binary"

	"github.com/streamer/streamer/checkpoint"
)

// In a saved run, the blocks of entries are followed by its index and its filter, as 64-bit words.
// They are in blocks of indexBlockBytes, so that they can be read through a small buffer.
const indexBlockBytes = 64 << 10

// writeIndex writes the numbers of blocks, filter blocks and entries, the last place, and then the
// blocks and the filter.
func (w *runWriter) writeIndex() (err error) {
	put := func(words ...uint64) {
		for _, word := range words {
			w.pending = binary.LittleEndian.AppendUint64(w.pending, word)
			if len(w.pending)-w.blockAt == indexBlockBytes && err == nil {
				err = w.endBlock(writeBytes)
			}
		}
	}
	put(uint64(len(w.blocks)), uint64(len(w.filter)), uint64(w.entries), uint64(w.last.Section), w.last.Rank)
	for _, b := range w.blocks {
		put(uint64(b.first.Section), b.first.Rank, uint64(b.offset))
	}
	for _, b := range w.filter {
		put(b.low, b.high)
	}
	if err != nil {
		return err
	}
	return w.endBlock(1)
}

// An indexReader reads words. After an error it returns zeros.
type indexReader struct {
	run        *run
	offset     int64
	room, rest []byte
	err        error
}

func (r *indexReader) word() uint64 {
	if len(r.rest) == 0 && r.err == nil {
		r.room = resized(r.room, int(min(indexBlockBytes+checksumBytes, r.run.size-r.offset)))
		r.err = readAt(r.run.data, r.room, r.offset)
		r.offset += int64(len(r.room))
		if r.err == nil {
			r.rest, r.err = checked(r.room)
		}
	}
	if len(r.rest) < 8 {
		return 0
	}
	word := binary.LittleEndian.Uint64(r.rest)
	r.rest = r.rest[8:]
	return word
}

// readIndex restores a run whose data, end and size are set. It halves the filter as it reads,
// until that takes at most some bytes.
func (r *run) readIndex(filterBytes int) error {
	in := indexReader{run: r, offset: r.end}
	blocks, filterBlocks := in.word(), in.word()
	if max(blocks, filterBlocks) > uint64(r.size) {
		return checkpoint.ErrDamaged
	}
	r.entries, r.last, r.tier = int(in.word()), Place{int64(in.word()), in.word()}, tierOf(r.end)
	r.blocks = make([]block, blocks)
	for i := range r.blocks {
		r.blocks[i] = block{Place{int64(in.word()), in.word()}, int64(in.word())}
	}
	halvings := 0
	for filterBlocks>>halvings*filterBlockBytes > uint64(filterBytes) && filterBlocks>>halvings%2 == 0 {
		halvings++
	}
	r.filter = makeFilter(int(filterBlocks >> halvings))
	for i := range filterBlocks {
		b := &r.filter[i>>halvings]
		b.low |= in.word()
		b.high |= in.word()
	}
	return in.err
}
