package state

import (
	"encoding/binary"
	"hash/maphash"
	"sync"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
)

// An Entry is a record as a join keeps it. Data is the caller's encoding of it.
type Entry struct {
	Key  string
	Time int64
	Data string
}

// appendEntry writes an entry, and the round in which it came.
func appendEntry(dst []byte, e *Entry, round uint64) []byte {
	dst = varint.AppendSized(varint.AppendSized(dst, e.Key), e.Data)
	return binary.AppendUvarint(binary.LittleEndian.AppendUint64(dst, uint64(e.Time)), round)
}

func readEntry(r *varint.Reader) (e Entry, round uint64) {
	e.Key, e.Data = r.Text(), r.Text()
	if time := r.Take(8); time != nil {
		e.Time = int64(binary.LittleEndian.Uint64(time))
	}
	return e, r.Uint()
}

// A cursor is a place in the pages of a bucket.
type cursor struct{ page, offset uint32 }

// readOn visits the entries of its page that follow the cursor, and moves it past them.
func (c *cursor) readOn(data []byte, visit func(at cursor, e Entry, round uint64)) error {
	for r := (varint.Reader{Rest: data[c.offset:]}); len(r.Rest) > 0; c.offset = uint32(len(data) - len(r.Rest)) {
		e, round := readEntry(&r)
		if r.Damaged {
			return checkpoint.ErrDamaged
		}
		visit(*c, e, round)
	}
	return nil
}

var hashSeed = maphash.MakeSeed()

func hashOf(key string) uint32 { return uint32(maphash.String(hashSeed, key)) }

// A keyIndex finds the entries of one bucket by their key. It has few pointers, so the
// garbage collector need not scan it. One goroutine extends it while others read it under mu.
type keyIndex struct {
	mu    sync.RWMutex
	pages [][]byte
	end   cursor
	links []link // by id, in the order of arrival. Id 0 is no entry.
	slots []slot // an open-addressing hash table
	keys  int
}

// A link locates an entry, and the one before it with the same key.
type link struct {
	time     int64
	at       cursor
	previous uint32
}

// A slot has the id of a key's newest entry.
type slot struct{ hash, newest uint32 }

func newKeyIndex() *keyIndex { return &keyIndex{links: make([]link, 1), slots: make([]slot, 8)} }

func (x *keyIndex) size() int {
	return cap(x.links)*unchecked.SizeOf[link]() + len(x.slots)*unchecked.SizeOf[slot]()
}

// extend adds the entries that the pages have gained.
func (x *keyIndex) extend(pages []page) error {
	if last := len(pages) - 1; x.end == (cursor{uint32(last), uint32(len(pages[last].data))}) {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.pages = x.pages[:x.end.page]
	for _, p := range pages[x.end.page:] {
		x.pages = append(x.pages, p.data)
	}
	for ; ; x.end = (cursor{page: x.end.page + 1}) {
		if err := x.end.readOn(x.pages[x.end.page], x.insert); err != nil || int(x.end.page) == len(pages)-1 {
			return err
		}
	}
}

func (x *keyIndex) insert(at cursor, e Entry, _ uint64) {
	hash := hashOf(e.Key)
	s := x.find(e.Key, hash)
	if s.newest == 0 {
		x.keys++
	}
	x.links = append(hugepage.Grow(x.links, 1), link{e.Time, at, s.newest})
	*s = slot{hash, uint32(len(x.links) - 1)}
	if 2*x.keys > len(x.slots) {
		x.grow()
	}
}

func (x *keyIndex) grow() {
	old := x.slots
	x.slots = hugepage.Grow([]slot(nil), 2*len(old))[:2*len(old)]
	mask := uint32(len(x.slots) - 1)
	for _, s := range old {
		if s.newest == 0 {
			continue
		}
		i := s.hash & mask
		for x.slots[i].newest != 0 {
			i = (i + 1) & mask
		}
		x.slots[i] = s
	}
}

// prefetchBatch is the most hashes that prefetch takes.
const prefetchBatch = 128

// prefetch reads what find will most likely need. It does not branch on what it reads, so the
// cache misses of all the hashes overlap. Its result means nothing.
func (x *keyIndex) prefetch(hashes []uint32) (sum byte) {
	var ids [prefetchBatch]uint32
	var places [prefetchBatch]cursor
	for i, hash := range hashes {
		ids[i] = x.slots[hash&uint32(len(x.slots)-1)].newest
	}
	for i := range hashes {
		places[i] = x.links[ids[i]].at
	}
	for _, at := range places[:len(hashes)] {
		sum += x.pages[at.page][at.offset]
	}
	return sum
}

// find returns a key's slot, or the empty one where it belongs.
func (x *keyIndex) find(key string, hash uint32) *slot {
	mask := uint32(len(x.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		s := &x.slots[i]
		if s.newest == 0 {
			return s
		}
		if s.hash == hash {
			if r := x.reader(s.newest); r.Text() == key {
				return s
			}
		}
	}
}

func (x *keyIndex) reader(id uint32) varint.Reader {
	at := x.links[id].at
	return varint.Reader{Rest: x.pages[at.page][at.offset:]}
}

// data returns the Data of an entry.
func (x *keyIndex) data(id uint32) string {
	r := x.reader(id)
	r.Text()
	return r.Text()
}

// next returns the first entry, from id on towards the older ones with its key, whose
// time is from first to last. It returns 0 if there is none.
func (x *keyIndex) next(id uint32, first, last int64) uint32 {
	for id != 0 && (x.links[id].time < first || x.links[id].time > last) {
		id = x.links[id].previous
	}
	return id
}
