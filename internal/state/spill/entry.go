package spill

import (
	"encoding/binary"
	"math"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// A Place is what entries are sorted by, before their keys.
type Place struct {
	Section int64
	Rank    uint64
}

var (
	firstPlace = Place{math.MinInt64, 0}
	lastPlace  = Place{math.MaxInt64, math.MaxUint64}
)

// Before reports whether p comes before other.
func (p Place) Before(other Place) bool {
	return p.Section < other.Section || p.Section == other.Section && p.Rank < other.Rank
}

// An operation is what an entry does to the earlier value of its key.
type operation byte

const (
	replaces operation = iota
	appends
	deletes
)

// An entry is encoded as its rank in 8 bytes; then as varints its section, the length of its key
// with the operation, and the length of its value; and then the key and the value.
type entry struct {
	Place
	operation operation
	// encoded is all of that. The key and the value start at these offsets.
	encoded        []byte
	keyAt, valueAt int
}

// An entry's section is at sectionAt. If each varint has one byte, its key is at shortHeader.
const sectionAt, shortHeader = 8, 11

func (e *entry) key() []byte   { return e.encoded[e.keyAt:e.valueAt] }
func (e *entry) value() []byte { return e.encoded[e.valueAt:] }

func appendEntry(dst []byte, at Place, op operation, key, value []byte) []byte {
	dst = binary.AppendVarint(binary.LittleEndian.AppendUint64(dst, at.Rank), at.Section)
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(key))<<2|uint64(op)), uint64(len(value)))
	return unchecked.Append(unchecked.Append(dst, unchecked.String(key)), unchecked.String(value))
}

// decode reads the entry at the start of data, which a checksum has shown to be intact.
func (e *entry) decode(data []byte) {
	section, keyAndOperation, valueLength, at := uint64(data[8]), uint64(data[9]), uint64(data[10]), shortHeader
	if section|keyAndOperation|valueLength >= 0x80 {
		section, at = uvarintAt(data, 8)
		keyAndOperation, at = uvarintAt(data, at)
		valueLength, at = uvarintAt(data, at)
	}
	e.Section, e.Rank = int64(section>>1)^-int64(section&1), binary.LittleEndian.Uint64(data)
	e.operation, e.keyAt, e.valueAt = operation(keyAndOperation&3), at, at+int(keyAndOperation>>2)
	e.encoded = data[:e.valueAt+int(valueLength)]
}

// skipBefore drops the first entries of data while they have a section with this one-byte encoding,
// short lengths and a lower rank. It is much faster than decoding them.
func skipBefore(data []byte, section byte, rank uint64) []byte {
	for len(data) >= shortHeader && data[8] == section && section|data[9]|data[10] < 0x80 && binary.LittleEndian.Uint64(data) < rank {
		data = data[shortHeader+int(data[9]>>2)+int(data[10]):]
	}
	return data
}

func uvarintAt(data []byte, at int) (number uint64, next int) {
	number, size := binary.Uvarint(data[at:])
	return number, at + size
}

// A combiner makes one entry of the consecutive entries of a key, which come oldest first.
type combiner struct {
	emit func(*entry) error
	// final says that there are no older entries, so that a deletion need not be kept.
	final bool

	pending entry
	// stale says that pending's value has grown past the length that its encoding gives.
	stale bool
	spare []byte
}

func (c *combiner) add(e *entry) error {
	p := &c.pending
	if len(p.encoded) == 0 || p.Place != e.Place || string(p.key()) != string(e.key()) {
		if err := c.flush(); err != nil {
			return err
		}
	} else if e.operation == appends {
		if p.operation == deletes {
			p.operation = replaces
		}
		p.encoded, c.stale = append(p.encoded, e.value()...), true
		return nil
	}
	p.Place, p.operation, p.keyAt, p.valueAt = e.Place, e.operation, e.keyAt, e.valueAt
	p.encoded, c.stale = unchecked.Append(p.encoded[:0], unchecked.String(e.encoded)), false
	return nil
}

func (c *combiner) flush() error {
	p := &c.pending
	if len(p.encoded) == 0 || c.final && p.operation == deletes {
		return nil
	}
	if !c.stale {
		return c.emit(p)
	}
	var whole entry
	c.spare = appendEntry(c.spare[:0], p.Place, p.operation, p.key(), p.value())
	whole.decode(c.spare)
	return c.emit(&whole)
}
