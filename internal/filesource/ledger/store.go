package ledger

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/streamer/streamer/checkpoint"
)

// Keys other than paths start with a NUL.
const (
	startedKey    = "\x00started"
	dialectPrefix = "\x00dialect "
	basePrefix    = "\x00base "
)

// A dialect is stored once, under a number, however many entries use it.
type dialect struct {
	text  string
	users int
}

// Load reads a ledger from a table.
func Load(ctx context.Context, store checkpoint.Store, table string) (*Ledger, error) {
	l := &Ledger{
		dialects: map[uint64]*dialect{0: {users: 1}}, numbers: map[string]uint64{"": 0}, unsaved: map[string]string{},
		bases: map[string]string{}, notes: map[string]string{}, failed: map[*slot]struct{}{},
	}
	var slots []*slot
	err := store.Scan(ctx, table, func(key string, value []byte) error {
		if number, text, ok := decodeDialect(key, value); ok {
			l.dialects[number], l.numbers[text] = &dialect{text: text}, number
			l.lastDialect = max(l.lastDialect, number)
			return nil
		}
		if relative, ok := strings.CutPrefix(key, basePrefix); ok {
			l.bases[relative] = string(value)
			return nil
		}
		if name, ok := strings.CutPrefix(key, notePrefix); ok {
			l.notes[name] = string(value)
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
	l.slots = newIndex(slots)
	return l, err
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

// Save passes each change since the last save to put or remove.
func (l *Ledger) Save(put func(key string, value []byte), remove func(key string)) {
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

// SaveTo saves outside a checkpoint, while no pipeline is saving.
func (l *Ledger) SaveTo(ctx context.Context, store checkpoint.Store, table string) error {
	delta := checkpoint.Delta{}
	l.Save(func(key string, value []byte) { delta.Put(table, key, value) }, func(key string) { delta.Delete(table, key) })
	if len(delta) == 0 {
		return nil
	}
	return store.Save(ctx, delta)
}

// Dirty reports whether there is something to save.
func (l *Ledger) Dirty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.unsaved) > 0
}

func (l *Ledger) decode(s *slot) Entry {
	e, number, _ := decodeEntry(s.key(), []byte(s.value())) // checked when it was loaded
	e.Dialect = l.dialects[number].text
	return e
}

func (l *Ledger) decodeAll(slots iter.Seq[*slot]) (entries []Entry) {
	for s := range slots {
		entries = append(entries, l.decode(s))
	}
	return entries
}

func (l *Ledger) store(e *Entry) {
	number, known := l.numbers[e.Dialect]
	if !known {
		l.lastDialect++
		number = l.lastDialect
		l.dialects[number], l.numbers[e.Dialect] = &dialect{text: e.Dialect}, number
		l.unsaved[dialectKey(number)] = e.Dialect
	}
	l.scratch = e.appendTo(append(l.scratch[:0], e.Key...), number)
	s := l.newSlot(e, string(l.scratch), number)
	if replaced := l.slots.add(s); replaced != nil {
		l.release(replaced)
	}
	l.unsaved[s.key()] = s.value()
}

func (l *Ledger) newSlot(e *Entry, data string, number uint64) *slot {
	s := &slot{data: data, keySize: uint16(len(e.Key)), upToDate: !e.Status.Unfinished() && e.Gone == 0 && !e.Is(Inaccessible|Removing|Unverified)}
	if e.Gone == 0 {
		s.seen = l.listing
	}
	if e.Status == Failed && e.Gone == 0 {
		l.failed[s] = struct{}{}
	}
	l.dialects[number].users++
	return s
}

func (l *Ledger) remove(key string) {
	if s := l.slots.find(key); s != nil {
		l.slots.drop(s)
		l.release(s)
		l.unsaved[key] = ""
	}
}

// release forgets a slot, and its dialect if it was the last to use that.
func (l *Ledger) release(s *slot) {
	delete(l.failed, s)
	_, number, _ := decodeEntry("", []byte(s.value()))
	d := l.dialects[number]
	d.users--
	if d.users == 0 {
		delete(l.dialects, number)
		delete(l.numbers, d.text)
		l.unsaved[dialectKey(number)] = ""
	}
}
