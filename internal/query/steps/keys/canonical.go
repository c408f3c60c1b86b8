package keys

import (
	"encoding/binary"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
)

// Canonical returns the text by which values are compared as keys, so that the cell 7 and
// the JSON number 7 are one key. Equal numbers and equal times have the same text, but a
// cell is taken as it is written. The text of a null or an empty cell is "".
func Canonical(a *record.Arena, v record.Value) string {
	if v.IsText() {
		return v.Text()
	}
	switch v.Kind() {
	case record.Time: // states hold dates and wall-clock times as if they were in UTC
		v = record.NewTime(v.Micros())
	case record.Decimal, record.Float:
		v = v.WithText("")
	}
	text := a.Text(v)
	if v.IsNumber() && strings.IndexByte(text, '.') >= 0 && strings.IndexByte(text, 'e') < 0 {
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// A Type is a value's kind and traits: what is lost when it becomes a key.
type Type uint16

// TypeOf returns a value's type.
func TypeOf(v record.Value) Type {
	if v.Kind() == record.List && !v.ValidUTF8() {
		return Type(record.Text) // so that the output validates it, and rejects the record
	}
	return Type(v.Kind()) | Type(v.Traits())<<8
}

// Value rebuilds a value of this type from its canonical text.
func (t Type) Value(a *record.Arena, text string) record.Value {
	switch record.Kind(t) {
	case record.Null, record.Absent:
		return record.Value{}
	case record.Cell:
		return record.NewCell(text, record.Traits(t>>8))
	case record.Text:
		return record.NewText(text, record.Traits(t>>8))
	case record.Time:
		return record.Locale{}.Time(record.NewText(text, 0)).WithZoneOf(record.Traits(t >> 8))
	}
	return a.FromJSON(text)
}

// Join combines the values of several columns into one key for each of n rows.
func Join(a *record.Arena, columns [][]record.Value, n int) []record.Value {
	if len(columns) == 1 {
		return columns[0]
	}
	joined := a.Values.Take(n)
	var room [16]string
	for i := range joined {
		parts := room[:0]
		for _, column := range columns {
			parts = append(parts, Canonical(a, column[i]))
		}
		key := a.Buffer()
		for c, part := range parts {
			key = varint.AppendSized(key, part)
			if part == "" {
				key = append(key, presence(columns[c][i]))
			}
		}
		joined[i] = record.NewText(a.Keep(key), 0)
	}
	return joined
}

// presence returns the byte that distinguishes null (0) from empty text (1) in a combined
// key.
func presence(v record.Value) byte {
	if v.IsEmpty() {
		return 0
	}
	return 1
}

// Split is the inverse of Join. It appends the canonical text of each of the key's
// columns.
func Split(texts []string, key string, columns int) []string {
	if columns == 1 {
		return append(texts, key)
	}
	r := varint.NewReader(key)
	for range columns {
		part := r.Text()
		texts = append(texts, part)
		if part == "" {
			r.Uint()
		}
	}
	return texts
}

// WithPrefix returns a key that combines a number, such as a window's start, with another
// key.
func WithPrefix(a *record.Arena, number int64, key record.Value) record.Value {
	text := key.Text()
	if !key.IsText() {
		text = Canonical(a, key)
	}
	joined := binary.AppendVarint(a.Buffer(), number)
	if text == "" || text[0] <= 1 { // only these could be mistaken for a null
		joined = append(joined, presence(key))
	}
	joined = unchecked.Append(joined, text)
	return record.NewText(a.Keep(joined), 0)
}

// CutPrefix is the inverse of WithPrefix. The key is text or null.
func CutPrefix(prefixed record.Value) (number int64, key record.Value) {
	r := varint.NewReader(prefixed.Text())
	number = r.Int()
	switch text := unchecked.String(r.Rest); {
	case text == "" || text[0] == 0:
		return number, record.Value{}
	case text[0] == 1:
		return number, record.NewText(text[1:], 0)
	default:
		return number, record.NewText(text, 0)
	}
}
