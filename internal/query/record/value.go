// Package record is the data model of the query engine: records whose fields are known
// only at run time. A Block is consecutive records that point into the bytes of their
// input, a Column decodes one of their fields on demand, and a Value is one field of one
// record. The package also parses, compares and writes values.
package record

import (
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// Kind is the type of a Value.
type Kind uint8

// The kinds of value.
const (
	Null    Kind = iota
	Absent       // a null that stands for a member which a JSON record lacks
	Cell         // text of no declared type, which becomes a number or time where one is needed
	Text         // text that is known to be text
	Decimal      // an exact number that fits Digits and Scale
	Big          // an exact number that does not, held as its text
	Float        // a finite floating-point number
	Bool
	Time // microseconds since 1970: an instant, a date or a wall-clock time
	JSON // an object, an array or an oversized number, held as valid JSON on one line
	List // a list of values
	Bad  // the reason why a record must be rejected, in place of a result
)

// Traits are facts about a Cell or Text that are known without reading its text.
type Traits uint8

// The traits. DecimalPoint to MonthFirst say how the cell's file spells numbers and dates. If
// both of a pair are set, the file has both spellings and neither may be assumed.
const (
	Plain   Traits = 1 << iota // UTF-8 with no quote, backslash or control character
	NoComma                    // no comma
	DecimalPoint
	DecimalComma
	DayFirst
	MonthFirst
	// Binary marks a Text that is bytes. JSON and CSV have those in base64.
	Binary
)

// TraitsOf returns those of Plain and NoComma that a text has.
func TraitsOf(text string) (traits Traits) {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c == '"' || c == '\\' }) {
		traits |= Plain
	}
	if !strings.Contains(text, ",") {
		traits |= NoComma
	}
	return traits
}

// A Value is one field of one record. The zero Value is null. Its text usually points into
// a batch's memory, so Clone a value that must outlive the batch.
type Value struct {
	// The compiler keeps a struct in registers only if it has at most four fields.
	text string // for a number or time, its formatted text if that is already known
	bits int64
	kind Kind
	attr uint8 // Traits, or a decimal's scale
}

// NewCell returns untyped text.
func NewCell(text string, traits Traits) Value {
	return Value{text: text, kind: Cell, attr: uint8(traits)}
}

// NewText returns text.
func NewText(text string, traits Traits) Value {
	return Value{text: text, kind: Text, attr: uint8(traits)}
}

// NewInt returns a whole number.
func NewInt(n int64) Value { return Value{bits: n, kind: Decimal} }

// NewFloat returns a floating-point number, or a Bad value if f is not finite.
func NewFloat(f float64) Value {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return Badf("the result is not a finite number")
	}
	return finiteFloat(f)
}

func finiteFloat(f float64) Value { return Value{bits: int64(math.Float64bits(f)), kind: Float} }

func (v Value) floatBits() float64 { return math.Float64frombits(uint64(v.bits)) }

// NewBool returns true or false.
func NewBool(b bool) Value { return Value{bits: int64(Bit(b)), kind: Bool} }

// NewTime returns an instant, given in microseconds since 1970.
func NewTime(micros int64) Value { return Value{bits: micros, kind: Time} }

// NewJSON returns an object or array. text must be valid and on one line.
func NewJSON(text string) Value { return Value{text: text, kind: JSON} }

// NewList returns a list of the given values. It does not copy the slice.
func NewList(elements []Value) Value {
	return Value{text: unchecked.PackSlice(elements), kind: List}
}

// NewAbsent returns the value of a member that a JSON record lacks.
func NewAbsent() Value { return Value{kind: Absent} }

// Badf returns a Bad value, whose text is the cause for rejecting a record.
func Badf(format string, args ...any) Value {
	return Value{text: fmt.Sprintf(format, args...), kind: Bad}
}

// Kind returns the value's type.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is Null or Absent.
func (v Value) IsNull() bool { return v.kind <= Absent }

// IsEmpty reports whether v is null or an empty Cell, which is how CSV writes a null.
func (v Value) IsEmpty() bool { return v.kind <= Cell && v.text == "" }

// IsText reports whether v is a Cell or Text.
func (v Value) IsText() bool { return v.kind-Cell <= Text-Cell }

// IsBinary reports whether v is a Text that is bytes.
func (v Value) IsBinary() bool { return v.kind == Text && v.Traits()&Binary != 0 }

// IsNumber reports whether v is a Decimal, Big or Float.
func (v Value) IsNumber() bool { return v.kind-Decimal <= Float-Decimal }

// IsTrue reports whether v is the Bool true.
func (v Value) IsTrue() bool { return v.kind == Bool && v.bits != 0 }

// Text returns the text of a Cell, Text, Big, JSON or Bad.
func (v Value) Text() string { return v.text }

// Traits returns the traits of a Cell or Text.
func (v Value) Traits() Traits { return Traits(v.attr) }

// Digits returns a Decimal times ten to the power of its Scale.
func (v Value) Digits() int64 { return v.bits }

// Micros returns a Time's microseconds since 1970.
func (v Value) Micros() int64 { return v.bits }

// Time returns a Time, in UTC. Call Locale.Time first if it may have no zone.
func (v Value) Time() time.Time { return time.UnixMicro(v.bits).UTC() }

// List returns a List's elements.
func (v Value) List() []Value {
	if v.text == "" {
		return nil
	}
	return unchecked.UnpackSlice[Value](v.text)
}

// WithText returns a number or time that is written as the given text, which must be its
// JSON or RFC 3339 form. With "" it is formatted when it is written.
func (v Value) WithText(text string) Value {
	v.text = text
	return v
}

// Clone returns a value that shares no memory with v.
func (v Value) Clone() Value {
	if v.kind != List {
		v.text = strings.Clone(v.text)
		return v
	}
	elements := make([]Value, len(v.text))
	for i, element := range v.List() {
		elements[i] = element.Clone()
	}
	return NewList(elements)
}

// ValidUTF8 reports whether all text in v is UTF-8.
func (v Value) ValidUTF8() bool {
	if v.kind != List {
		return !v.IsText() || v.Traits()&(Plain|Binary) != 0 || utf8.ValidString(v.text)
	}
	for _, element := range v.List() {
		if !element.ValidUTF8() {
			return false
		}
	}
	return true
}

// ErrNotUTF8 is the cause for rejecting text that is not UTF-8.
var ErrNotUTF8 = option.Error("the text is not UTF-8: name its encoding with --encoding, such as windows-1252")

// Quoted returns v for use in a message: in quotes, with control characters escaped, and
// shortened if it is long.
func (v Value) Quoted() string {
	const longest = 60
	text := v.String()
	if len(text) > longest {
		return fmt.Sprintf("%.*q…", longest, text)
	}
	return fmt.Sprintf("%q", text)
}
