package steps

import (
	"encoding/binary"
	"slices"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// The first byte of an entry in a ranker's journal.
const (
	headerEntry = iota // the header of the rows that follow
	keyEntry           // a key, its first rank that is due, and how often each rank has been written
	rowEntry           // a row that was inserted for the last key
	// allEmittedEntry says that the ranks of earlier entries have been emitted.
	allEmittedEntry
)

// save adds the rows that are new to the journal. Inserting them again gives the same lists.
// emitted says that this barrier has emitted the due ranks.
func (t *ranker) save(emitted bool) {
	changed := t.touched
	if emitted {
		if t.Revising.Numbered {
			changed = t.due // they include the touched keys
		}
		emitted = len(t.due) > 0
		t.clearDue(t.Revising.Numbered)
	}
	t.journal.liveBytes = t.bytes / max(t.packed, 1) * t.held
	t.journal.save(false, func(whole bool) {
		t.savedHeader = nil
		if whole {
			changed = sequence(len(t.lists))
		}
		// Keys come back in this order, so they keep that of their first records.
		slices.Sort(changed)
		for _, id := range changed {
			t.saveKey(id, whole)
		}
		if emitted {
			t.journal.add(func(dst []byte) []byte { return append(dst, allEmittedEntry) })
		}
	})
}

func (t *ranker) saveKey(id uint32, whole bool) {
	t.journal.add(func(dst []byte) []byte {
		dst = binary.AppendUvarint(t.keys.Key(id).AppendStored(append(dst, keyEntry)), uint64(t.lists[id].changed))
		dst = binary.AppendUvarint(dst, uint64(len(t.written[id])))
		for _, times := range t.written[id] {
			dst = binary.AppendUvarint(dst, uint64(times))
		}
		return dst
	})
	for _, row := range t.rowsOf(id) {
		if !row.unsaved && !whole {
			continue
		}
		block := t.blocks[row.block]
		if block.header != t.savedHeader {
			t.savedHeader = block.header
			t.journal.add(func(dst []byte) []byte { return varint.AppendSized(append(dst, headerEntry), block.header.stored) })
		}
		t.journal.add(func(dst []byte) []byte { return append(append(dst, rowEntry), block.rowBytes(row.offset)...) })
	}
}

// A restoring is how far a ranker has read its journal.
type restoring struct {
	header *blockHeader
	key    uint32
}

func (t *ranker) read(r *varint.Reader) {
	switch kind := r.Uint(); {
	case kind == headerEntry:
		t.restoring.header = t.headers.intern(r.Text())
	case kind == keyEntry:
		t.readKey(r)
	case kind == rowEntry && t.restoring.header != nil && len(t.lists) > 0:
		t.readRow(r)
	case kind == allEmittedEntry:
		t.clearDue(false)
	default:
		r.Fail()
	}
}

func (t *ranker) readKey(r *varint.Reader) {
	t.arena.Reset()
	id := t.keys.AddOne(&t.arena, record.ReadValue(r))
	t.lists, t.restoring.key = keys.GrowLen(t.lists, t.keys.Len()), id
	if rank := r.Uint(); rank > 0 {
		t.setDue(id, uint32(rank))
	}
	var written []uint32
	for range r.Count() {
		written = append(written, uint32(r.Uint()))
	}
	if written != nil {
		t.setWritten(id, written)
	}
}

func (t *ranker) readRow(r *varint.Reader) {
	last := len(t.blocks) - 1
	if last < 0 || t.blocks[last].header != t.restoring.header || len(t.blocks[last].data) > rankBlockBytes {
		last, t.blocks = last+1, append(t.blocks, &packedBlock{header: t.restoring.header})
	}
	offset := t.blocks[last].readRow(r)
	t.bytes, t.packed = t.bytes+len(t.blocks[last].data)-int(offset), t.packed+1
	t.insert(t.restoring.key, rankedRowAt(t.blocks[last], offset))
}
