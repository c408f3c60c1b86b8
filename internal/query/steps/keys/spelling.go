package keys

import (
	"encoding/binary"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
)

// Spelling returns what makes a value a key: its text, so that the cell 7 is the
// JSON number 7. Equal numbers and times have the same spelling, but cells are
// taken as they are written. A null or an empty cell is the null key.
func Spelling(a *record.Arena, v record.Value) string {
	if v.IsText() {
		return v.Text()
	}
	if v.Kind() == record.Time || v.Kind() == record.Decimal || v.Kind() == record.Float {
		v = v.Spelled("")
	}
	text := a.Text(v)
	if v.IsNumber() && strings.IndexByte(text, '.') >= 0 && strings.IndexByte(text, 'e') < 0 {
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// A Type is what a value has apart from its spelling.
type Type uint16

// TypeOf returns a value's type.
func TypeOf(v record.Value) Type {
	if v.Kind() == record.List && !v.ValidUTF8() {
		return Type(record.Text) // so that output checks it
	}
	return Type(v.Kind()) | Type(v.Traits())<<8
}

// Value returns the value of this type that has a spelling.
func (t Type) Value(a *record.Arena, spelling string) record.Value {
	switch record.Kind(t) {
	case record.Null, record.Absent:
		return record.Value{}
	case record.Cell:
		return record.NewCell(spelling, record.Traits(t>>8))
	case record.Text:
		return record.NewText(spelling, record.Traits(t>>8))
	case record.Time:
		return record.Locale{}.Time(record.NewText(spelling, 0))
	}
	return a.FromJSON(spelling)
}

// Join returns one key for each of n rows of several columns.
func Join(a *record.Arena, columns [][]record.Value, n int) []record.Value {
	if len(columns) == 1 {
		return columns[0]
	}
	joined := a.Values.Take(n)
	var room [16]string
	for i := range joined {
		parts := room[:0]
		for _, column := range columns {
			parts = append(parts, Spelling(a, column[i]))
		}
		key := a.Buffer()
		for c, part := range parts {
			if key = varint.AppendSized(key, part); part == "" {
				key = append(key, presence(columns[c][i]))
			}
		}
		joined[i] = record.NewText(a.Keep(key), 0)
	}
	return joined
}

// presence tells null from empty text.
func presence(v record.Value) byte {
	if v.IsEmpty() {
		return 0
	}
	return 1
}

// Split appends the spellings from which Join made a key of so many columns.
func Split(spellings []string, key string, columns int) []string {
	if columns == 1 {
		return append(spellings, key)
	}
	r := varint.NewReader(key)
	for range columns {
		part := r.Text()
		if spellings = append(spellings, part); part == "" {
			r.Uint()
		}
	}
	return spellings
}

// Within returns a key that is made particular to a number, such as a window's.
func Within(a *record.Arena, number int64, key record.Value) record.Value {
	spelling := key.Text()
	if !key.IsText() {
		spelling = Spelling(a, key)
	}
	text := binary.AppendVarint(a.Buffer(), number)
	if spelling == "" || spelling[0] <= 1 { // only these need a mark to be told from null
		text = append(text, presence(key))
	}
	text = unchecked.Append(text, spelling)
	return record.NewText(a.Keep(text), 0)
}

// Cut is the inverse of Within. The key is text or null.
func Cut(within record.Value) (number int64, key record.Value) {
	r := varint.NewReader(within.Text())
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
