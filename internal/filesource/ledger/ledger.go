// Package ledger is what the file source remembers of each file: how far it has been
// read, and how to recognise it. It is compact enough to hold millions in memory.
package ledger

import (
	"iter"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
)

// A Ledger holds an entry for each known file. Each of its methods is atomic, and a
// checkpoint may come between any two.
type Ledger struct {
	mu      sync.Mutex
	slots   index
	failed  map[*slot]struct{} // those of the files that have failed and are still there
	started bool               // the first listing has been recorded
	listing uint32             // counts complete listings
	serial  uint64             // the last number given to a retired entry

	dialects    map[uint64]*dialect
	numbers     map[string]uint64 // the number of each dialect
	lastDialect uint64
	bases       map[string]string // each local input's path, by its path relative to the state
	notes       map[string]string // as they were loaded
	unsaved     map[string]string // by key; empty if it is deleted
	scratch     []byte
}

// Start records the first listing, together with the entries that it gives. Later calls do nothing.
func (l *Ledger) Start(entries iter.Seq[Entry]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.started {
		return
	}
	for e := range entries {
		l.store(&e)
	}
	l.started, l.unsaved[startedKey] = true, "1"
}

// Started reports whether the first listing has been recorded.
func (l *Ledger) Started() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started
}

// NewListing starts a complete listing, which has seen no entry yet.
func (l *Ledger) NewListing() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listing++
}

// MarkSeen notes that a file exists. It returns its status, and whether it has nothing to read.
func (l *Ledger) MarkSeen(path string, version uint64) (_ Status, upToDate bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.slots.find(path)
	if s == nil {
		return Reading, false
	}
	s.seen, s.upToDate = l.listing, s.upToDate && s.number(versionAt) == version
	return Status(s.value()[statusAt]), s.upToDate
}

// Get returns the entry with a key, or else a new one.
func (l *Ledger) Get(key string) (_ Entry, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.slots.find(key); s != nil {
		return l.decode(s), true
	}
	return Entry{Key: key}, false
}

// WithID returns the entries of the file with an ID.
func (l *Ledger) WithID(id uint64) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.decodeAll(l.slots.withID(id))
}

// EntriesAt returns the entries of the files that have had a path.
func (l *Ledger) EntriesAt(path string) []Entry {
	entries := l.Collect(path+"\x00", nil, nil)
	if e, known := l.Get(path); known {
		entries = append(entries, e)
	}
	return entries
}

// WithSameName returns the entries of the files that have the same name as a path. It
// looks below the path's folder, then below that folder's parent, and so on, until it
// finds some. If they are too many, the names of their folders must match too.
func (l *Ledger) WithSameName(path string) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	folder, _ := filestore.Split(path)
	for names := 1; folder != "" && lastNames(path, names) != path; {
		if slots := l.slots.endingIn(lastNames(path, names), folder); tooManyPaths(slots) {
			names++
		} else if entries := l.decodeAll(slots); len(entries) > 0 {
			return entries
		} else {
			folder, _ = filestore.Split(folder)
		}
	}
	return nil
}

// tooManyPaths reports whether slots in key order have too many paths to try each.
func tooManyPaths(slots iter.Seq[*slot]) bool {
	const maxPaths = 32
	paths, last := 0, ""
	for s := range slots {
		if path := PathOf(s.key()); path != last {
			paths, last = paths+1, path
			if paths > maxPaths {
				return true
			}
		}
	}
	return false
}

// A Summary is what is known of an entry without decoding it.
type Summary struct {
	Key string
	// Seen says that the current listing has found the file, and UpToDate that it
	// also has nothing to read.
	Seen, UpToDate bool
	// Dormant is set by MarkDormant, and lasts until the entry changes.
	Dormant bool
}

// Retired is Entry.Retired.
func (s Summary) Retired() bool { return PathOf(s.Key) != s.Key }

// Collect returns the entries whose keys start with prefix and that pass both tests.
// Either may be nil.
func (l *Ledger) Collect(prefix string, first func(Summary) bool, second func(*Entry) bool) (entries []Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var e Entry
	for s := range l.slots.withPrefix(prefix) {
		seen := s.seen == l.listing
		if first == nil || first(Summary{s.key(), seen, seen && s.upToDate, s.dormant}) {
			e = l.decode(s)
			if second == nil || second(&e) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// MarkDormant marks the entries that only wait to be forgotten: their files were read to
// the end, and went before some time. A busy input has millions, which listings need not decode.
func (l *Ledger) MarkDormant(goneBefore time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for s := range l.slots.withPrefix("") {
		if !s.dormant && s.seen != l.listing {
			e := l.decode(s)
			s.dormant = e.Gone != 0 && e.Gone < goneBefore.UnixMilli() && !e.Status.Unfinished()
		}
	}
}

// Put adds or replaces an entry.
func (l *Ledger) Put(e Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.store(&e)
}

// Forget deletes an entry.
func (l *Ledger) Forget(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(key)
}

// Move puts an entry in place of the one with another key. An entry that has its
// new key is retired.
func (l *Ledger) Move(from string, e Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(from)
	if displaced := l.slots.find(e.Key); displaced != nil {
		l.storeRetired(l.decode(displaced))
	}
	l.store(&e)
}

// Retire frees an entry's path for another file.
func (l *Ledger) Retire(e Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(e.Key)
	l.storeRetired(e)
}

func (l *Ledger) storeRetired(e Entry) {
	now := time.Now()
	l.serial = max(l.serial+1, uint64(now.UnixMicro()))
	e.Key, e.Gone = e.Path()+"\x00"+strconv.FormatUint(l.serial, 36), now.UnixMilli()
	l.store(&e)
}

// Rebase records that an input lies at base, which is at a relative path from the
// state's directory. If that relative path led elsewhere before, the input was moved
// together with the state, and its entries follow, unless their old place is still in use.
func (l *Ledger) Rebase(relative, base string, inUse func(path string) bool) {
	l.mu.Lock()
	old, known := l.bases[relative]
	l.mu.Unlock()
	if old == base {
		return
	}
	if known && !inUse(old) {
		for _, e := range l.Collect(old, nil, nil) {
			if _, inside := filestore.Below(old, e.Path()); inside || e.Path() == old {
				from := e.Key
				e.Key = base + strings.TrimPrefix(from, old)
				l.Move(from, e)
			}
		}
	}
	// This is saved last, so that after a crash the entries are moved again.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bases[relative], l.unsaved[basePrefix+relative] = base, base
}
