package files

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/streamer/streamer/checkpoint"
)

// Keys that are no path start with a NUL.
const (
	startedKey    = "\x00started"
	dialectPrefix = "\x00dialect "
	basePrefix    = "\x00base "
	treeDegree    = 32
)

// A ledger holds an entry for each known file, in its stored form. Each of its
// methods is atomic, and a checkpoint may come between any two.
type ledger struct {
	mu          sync.Mutex
	byKey       *btree.BTreeG[*slot]
	byID        *btree.BTreeG[*slot]
	byName      *btree.BTreeG[*slot] // nil until it is needed
	dialects    map[uint64]*dialect
	numbers     map[string]uint64 // of dialects
	lastDialect uint64
	bases       map[string]string // of local inputs, by the way there from the state
	unsaved     map[string]string // by key; empty if it is deleted
	started     bool              // a first listing has been booked
	listing     uint32            // counts complete listings
	serial      uint64            // the last number given to a retired entry
	probe       slot
	scratch     []byte
}

// A slot is small, for there may be millions.
type slot struct {
	data    string // the key, then the stored entry
	keySize uint16
	// quiet says that the file is dealt with, and has not been seen to change since.
	quiet bool
	seen  uint32 // by this listing
}

func (s *slot) key() string   { return s.data[:s.keySize] }
func (s *slot) value() string { return s.data[s.keySize:] }
func (s *slot) path() string {
	path, _, _ := strings.Cut(s.key(), "\x00")
	return path
}

func (s *slot) name() string {
	_, name := split(s.path())
	return name
}

func (s *slot) id() string { return s.value()[idAt : idAt+8] }

type dialect struct {
	text  string
	users int
}

func loadLedger(ctx context.Context, store checkpoint.Store, table string) (*ledger, error) {
	l := &ledger{
		byKey: btree.NewG(treeDegree, func(a, b *slot) bool { return a.key() < b.key() }),
		byID: btree.NewG(treeDegree, func(a, b *slot) bool {
			return a.id() < b.id() || a.id() == b.id() && a.key() < b.key()
		}),
		dialects: map[uint64]*dialect{0: {users: 1}}, numbers: map[string]uint64{"": 0}, unsaved: map[string]string{},
		bases: map[string]string{},
	}
	var slots []*slot
	err := store.Scan(ctx, table, func(key string, value []byte) error {
		if number, text, ok := decodeDialect(key, value); ok {
			l.dialects[number], l.numbers[text] = &dialect{text: text}, number
			l.lastDialect = max(l.lastDialect, number)
			return nil
		}
		if way, ok := strings.CutPrefix(key, basePrefix); ok {
			l.bases[way] = string(value)
			return nil
		}
		if key == startedKey {
			l.started = true
			return nil
		}
		e, number, err := decodeEntry(key, value)
		if err != nil || l.dialects[number] == nil {
			return fmt.Errorf("%w at %q", errDamagedEntry, key)
		}
		slots = append(slots, l.newSlot(&e, key+string(value), number))
		return nil
	})
	l.index(slots)
	return l, err
}

// index fills the empty trees from slots that are in key order.
func (l *ledger) index(slots []*slot) {
	// A tree that is filled in order has half-empty nodes. A second pass fills them up.
	fill := func(tree *btree.BTreeG[*slot], count int, at func(int) *slot) {
		for pass := range 2 {
			for i := pass; i < count; i += 2 {
				tree.ReplaceOrInsert(at(i))
			}
		}
	}
	fill(l.byKey, len(slots), func(i int) *slot { return slots[i] })

	type ranked struct {
		rank uint64 // sorts as the ID's bytes do, without a trip to them
		slot *slot
	}
	identified := make([]ranked, 0, len(slots))
	for _, s := range slots {
		if rank := binary.BigEndian.Uint64([]byte(s.id())); rank != 0 {
			identified = append(identified, ranked{rank, s})
		}
	}
	slices.SortFunc(identified, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	fill(l.byID, len(identified), func(i int) *slot { return identified[i].slot })
}

func decodeDialect(key string, value []byte) (number uint64, text string, ok bool) {
	digits, ok := strings.CutPrefix(key, dialectPrefix)
	if !ok {
		return 0, "", false
	}
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, string(value), err == nil
}

func dialectKey(number uint64) string { return dialectPrefix + strconv.FormatUint(number, 10) }

// save hands over what has changed.
func (l *ledger) save(put func(key string, value []byte), remove func(key string)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, value := range l.unsaved {
		if value == "" {
			remove(key)
		} else {
			put(key, []byte(value))
		}
	}
	l.unsaved = map[string]string{}
}

// saveTo saves outside a checkpoint, while no pipeline is saving.
func (l *ledger) saveTo(ctx context.Context, store checkpoint.Store, table string) error {
	delta := checkpoint.Delta{}
	l.save(func(key string, value []byte) { delta.Put(table, key, value) }, func(key string) { delta.Delete(table, key) })
	if len(delta) == 0 {
		return nil
	}
	return store.Save(ctx, delta)
}

func (l *ledger) dirty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.unsaved) > 0
}

// start books the first listing, together with the entries that it gave.
func (l *ledger) start(entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range entries {
		l.store(&entries[i])
	}
	l.started, l.unsaved[startedKey] = true, "1"
}

// newListing makes every entry unseen.
func (l *ledger) newListing() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listing++
}

// see notes that a file exists. It returns its status, and whether that still stands.
func (l *ledger) see(path string, stamp uint64) (_ status, stands bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.find(path)
	if s == nil {
		return reading, false
	}
	s.seen = l.listing
	value := s.value()
	s.quiet = s.quiet && binary.LittleEndian.Uint64([]byte(value[stampAt:stampAt+8])) == stamp
	return status(value[statusAt]), s.quiet
}

func (l *ledger) get(key string) (entry, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.find(key); s != nil {
		return l.decode(s), true
	}
	return entry{}, false
}

// withID returns the entries of the file with an ID.
func (l *ledger) withID(id uint64) (entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.probe = slot{data: string(binary.LittleEndian.AppendUint64(make([]byte, idAt, idAt+8), id))}
	l.byID.AscendGreaterOrEqual(&l.probe, func(s *slot) bool {
		if s.id() != l.probe.id() {
			return false
		}
		entries = append(entries, l.decode(s))
		return true
	})
	return entries
}

// history returns the entries of the files that have had a path.
func (l *ledger) history(path string) []entry {
	entries := l.collect(path+"\x00", nil, nil)
	if e, known := l.get(path); known {
		entries = append(entries, e)
	}
	return entries
}

// namesakes returns the entries with a path's name, below the nearest folder on its
// way that has any.
func (l *ledger) namesakes(path string) (entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName == nil {
		l.byName = btree.NewG(treeDegree, func(a, b *slot) bool {
			return cmp.Or(strings.Compare(a.name(), b.name()), strings.Compare(a.key(), b.key())) < 0
		})
		l.byKey.Ascend(func(s *slot) bool {
			l.byName.ReplaceOrInsert(s)
			return true
		})
	}
	folder, name := split(path)
	for ; len(entries) == 0 && folder != ""; folder, _ = split(folder) {
		first := folder + "/\x01/" + name
		l.probe = slot{data: first, keySize: uint16(len(first))}
		l.byName.AscendGreaterOrEqual(&l.probe, func(s *slot) bool {
			near := s.name() == name && strings.HasPrefix(s.key(), first[:len(folder)+1])
			if near {
				entries = append(entries, l.decode(s))
			}
			return near
		})
	}
	return entries
}

// collect returns the entries whose keys start with prefix and that both filters
// accept. The first is given the slot, which saves decoding.
func (l *ledger) collect(prefix string, bySlot func(*slot) bool, byEntry func(*entry) bool) (entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.probe = slot{data: prefix, keySize: uint16(len(prefix))}
	var e entry
	l.byKey.AscendGreaterOrEqual(&l.probe, func(s *slot) bool {
		if !strings.HasPrefix(s.key(), prefix) {
			return false
		}
		if bySlot == nil || bySlot(s) {
			if e = l.decode(s); byEntry == nil || byEntry(&e) {
				entries = append(entries, e)
			}
		}
		return true
	})
	return entries
}

func (l *ledger) put(e entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.store(&e)
}

func (l *ledger) delete(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(key)
}

// move puts an entry in place of the one with another key. An entry that has its
// new key is retired.
func (l *ledger) move(from string, e entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(from)
	if displaced := l.find(e.key); displaced != nil {
		l.storeRetired(l.decode(displaced))
	}
	l.store(&e)
}

// retire frees an entry's path for another file.
func (l *ledger) retire(e entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(e.key)
	l.storeRetired(e)
}

func (l *ledger) storeRetired(e entry) {
	now := time.Now()
	l.serial = max(l.serial+1, uint64(now.UnixMicro()))
	e.key, e.gone = e.path()+"\x00"+strconv.FormatUint(l.serial, 36), now.UnixMilli()
	l.store(&e)
}

func (l *ledger) find(key string) *slot {
	l.probe = slot{data: key, keySize: uint16(len(key))}
	s, _ := l.byKey.Get(&l.probe)
	return s
}

func (l *ledger) decode(s *slot) entry {
	e, number, _ := decodeEntry(s.key(), []byte(s.value())) // checked when it was loaded
	e.dialect = l.dialects[number].text
	return e
}

func (l *ledger) store(e *entry) {
	number, known := l.numbers[e.dialect]
	if !known {
		l.lastDialect++
		number = l.lastDialect
		l.dialects[number], l.numbers[e.dialect] = &dialect{text: e.dialect}, number
		l.unsaved[dialectKey(number)] = e.dialect
	}
	l.scratch = e.appendTo(append(l.scratch[:0], e.key...), number)
	s := l.insert(e, string(l.scratch), number)
	l.unsaved[s.key()] = s.value()
}

func (l *ledger) newSlot(e *entry, data string, number uint64) *slot {
	s := &slot{data: data, keySize: uint16(len(e.key)), quiet: !e.status.unfinished() && e.gone == 0 && !e.is(archived|leaving)}
	if e.gone == 0 {
		s.seen = l.listing
	}
	l.dialects[number].users++
	return s
}

func (l *ledger) insert(e *entry, data string, number uint64) *slot {
	s := l.newSlot(e, data, number)
	if old, replaced := l.byKey.ReplaceOrInsert(s); replaced {
		l.release(old)
	}
	if l.byName != nil {
		l.byName.ReplaceOrInsert(s)
	}
	if e.id != 0 {
		l.byID.ReplaceOrInsert(s)
	}
	return s
}

func (l *ledger) remove(key string) {
	if s := l.find(key); s != nil {
		l.byKey.Delete(s)
		l.release(s)
		l.unsaved[key] = ""
	}
}

func (l *ledger) release(s *slot) {
	l.byID.Delete(s)
	if l.byName != nil {
		l.byName.Delete(s)
	}
	_, number, _ := decodeEntry("", []byte(s.value()))
	d := l.dialects[number]
	if d.users--; d.users == 0 {
		delete(l.dialects, number)
		delete(l.numbers, d.text)
		l.unsaved[dialectKey(number)] = ""
	}
}
