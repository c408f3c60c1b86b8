package keys

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/base/simd"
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

var smallNumbers = func() (texts [100]string) {
	for n := range texts {
		texts[n] = strconv.Itoa(n)
	}
	return texts
}()

// CanonicalTexts returns Canonical of each row. The caller must not change the result.
func CanonicalTexts(a *record.Arena, v *record.Vector) []string {
	whole := v.Kind == record.Decimal && v.Len > 0 && v.Scales[0] == 0 && simd.AllEqual(v.Scales)
	if v.Misfit == nil && (v.IsText() || whole && v.Texts != nil && !slices.Contains(v.Texts, "")) {
		return v.Texts
	}
	texts := a.Texts.Take(v.Len)
	switch {
	case v.IsText():
		copy(texts, v.Texts)
	case whole:
		for i, number := range v.Ints {
			if uint64(number) < uint64(len(smallNumbers)) {
				texts[i] = smallNumbers[number]
			} else {
				texts[i] = a.Keep(record.AppendDecimal(a.Buffer(), number, 0))
			}
		}
	case v.Kind == record.Bool:
		for i, truth := range v.Bools {
			texts[i] = [...]string{"false", "true"}[record.Bit(truth)]
		}
	case v.Kind == record.Time:
		for i, micros := range v.Ints {
			if i > 0 && micros == v.Ints[i-1] { // as truncated times mostly are
				texts[i] = texts[i-1]
			} else {
				texts[i] = Canonical(a, record.NewTime(micros))
			}
		}
	default:
		for i, value := range v.Values(a) {
			texts[i] = value.Text()
			if !value.IsText() {
				texts[i] = Canonical(a, value)
			}
		}
		return texts
	}
	for _, i := range v.Misfits(a) {
		texts[i] = Canonical(a, v.At(int(i)))
	}
	return texts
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

// Vector is Type.Value for each row. It takes the slice of texts over.
func Vector(a *record.Arena, texts []string, types []Type) *record.Vector {
	v := a.TextVector(texts)
	if len(types) > 0 && record.Kind(types[0]) == record.Cell {
		v.Kind = record.Cell
	} else if len(types) > 0 && record.Kind(types[0]) != record.Text {
		values := a.Values.Take(len(texts))
		for i, t := range types {
			values[i] = t.Value(a, texts[i])
		}
		return a.Unbox(values)
	}
	for i, t := range types {
		v.Traits[i] = record.Traits(t >> 8)
		if record.Kind(t) != v.Kind {
			v.Put(i, t.Value(a, texts[i]))
		}
	}
	return v
}

// Join combines the values of several columns into one key for each of n rows.
func Join(a *record.Arena, columns []*record.Vector, n int) *record.Vector {
	if len(columns) == 1 {
		return columns[0]
	}
	parts := make([][]string, len(columns))
	for c, column := range columns {
		parts[c] = CanonicalTexts(a, column)
	}
	ends, buffer := a.Rows.Take(n), a.Buffer()
	for i := range ends {
		for c, texts := range parts {
			text := texts[i]
			if uint(len(text)-1) < 0x7f { // this spares most a loop and a test
				buffer = unchecked.Append(append(buffer, byte(len(text))), text)
				continue
			}
			buffer = append(binary.AppendUvarint(buffer, uint64(len(text))), text...)
			if text == "" {
				buffer = append(buffer, presence(columns[c].At(i)))
			}
		}
		ends[i] = uint32(len(buffer))
	}
	return cutKeys(a, buffer, ends)
}

// cutKeys returns the keys that were appended to an arena's buffer, given where each ends.
func cutKeys(a *record.Arena, buffer []byte, ends []uint32) *record.Vector {
	texts, joined, start := a.Texts.Take(len(ends)), a.Keep(buffer), uint32(0)
	for i, end := range ends {
		texts[i], start = joined[start:end], end
	}
	return a.TextVector(texts)
}

// presence returns the byte that distinguishes null (0) from empty text (1) in a combined
// key.
func presence(v record.Value) byte { return byte(record.Bit(!v.IsEmpty())) }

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
	return record.NewText(a.Keep(appendPrefixed(a.Buffer(), number, text, key.IsEmpty())), 0)
}

// WithPrefixes is WithPrefix for each row.
func WithPrefixes[N int64 | uint32](a *record.Arena, numbers []N, keys *record.Vector) *record.Vector {
	texts := CanonicalTexts(a, keys)
	ends, buffer := a.Rows.Take(len(texts)), a.Buffer()
	for i, text := range texts {
		if text != "" && text[0] > 1 { // this spares most rows a call
			buffer = unchecked.Append(binary.AppendVarint(buffer, int64(numbers[i])), text)
		} else {
			buffer = appendPrefixed(buffer, int64(numbers[i]), text, keys.At(i).IsEmpty())
		}
		ends[i] = uint32(len(buffer))
	}
	return cutKeys(a, buffer, ends)
}

func appendPrefixed(dst []byte, number int64, text string, null bool) []byte {
	dst = binary.AppendVarint(dst, number)
	if text == "" || text[0] <= 1 { // only these could be mistaken for a null
		dst = append(dst, byte(record.Bit(!null)))
	}
	return unchecked.Append(dst, text)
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
