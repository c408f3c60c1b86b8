package convert

import (
	"regexp"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A reading returns what a text evidently stands for. It reports false where that might
// lose something, as it would for 007, so it is stricter than a declared type.
type reading func(record.Locale, record.Value) (record.Value, bool)

func readNumber(locale record.Locale, v record.Value) (record.Value, bool) {
	digits := strings.TrimPrefix(v.Text(), "-")
	if digits == "" || digits[0] == '+' || len(digits) > 1 && digits[0] == '0' && digits[1] != '.' && digits[1] != ',' {
		return v, false
	}
	var points, commas int
	for i := range len(digits) {
		switch c := digits[i]; {
		case c == '.':
			points++
		case c == ',':
			commas++
		case c == ' ' || c == '\'' || c > '~':
			return v, false // groups of digits, as in a phone number
		case c == '(' && !strings.ContainsAny(digits, "$.,"):
			return v, false // an area code
		case c|0x20 == 'e' && points+commas == 0 && !strings.ContainsAny(digits[i:], "+-"):
			return v, false // a code such as 12E3
		}
	}
	number, ok := locale.TryNumber(v)
	isAddress := points > 1 && commas == 0
	isLongID := number.Kind() == record.Big && number.Scale() == 0
	return number, ok && number.IsNumber() && !isAddress && !isLongID
}

func readBool(_ record.Locale, v record.Value) (record.Value, bool) {
	isTrue := strings.EqualFold(v.Text(), "true")
	return record.NewBool(isTrue), isTrue || strings.EqualFold(v.Text(), "false")
}

func readTime(locale record.Locale, v record.Value) (record.Value, bool) {
	moment, ok := locale.TryTime(v)
	return moment, ok && moment.Kind() == record.Time && hasYear(v.Text())
}

// hasYear reports whether a text has four digits in a row, which a version such as 1.2.24 lacks.
func hasYear(text string) bool {
	run := 0
	for i := 0; i < len(text) && run < 4; i++ {
		run++
		if text[i]-'0' > 9 {
			run = 0
		}
	}
	return run == 4
}

func readDate(locale record.Locale, v record.Value) (record.Value, bool) {
	if _, ok := readTime(locale, v); !ok || strings.Contains(v.Text(), ":") {
		return v, false
	}
	date := locale.Date(v)
	return date, date.IsDate()
}

// isoOnly restricts a reading to text that starts like 2024-05-01.
func isoOnly(read reading) reading {
	return func(locale record.Locale, v record.Value) (record.Value, bool) {
		if text := v.Text(); len(text) < len("2024-05-01") || text[4] != '-' || text[7] != '-' {
			return v, false
		}
		return read(locale, v)
	}
}

var (
	wordStart = regexp.MustCompile(`([a-z])([A-Z])`)
	codeName  = regexp.MustCompile(`(?i)(^|[^a-z])((tele|cell)?phone|tel|mobile|fax|msisdn|zip|postal|post[^a-z]?code|plz)` +
		`[^a-z]*(code|number|num|no|nr)?[^a-z]*$`)
)

// namesCode reports whether a name is that of a phone number or a postal code. Those are
// text even where every one in a sample could be a number.
func namesCode(name string) bool {
	return codeName.MatchString(wordStart.ReplaceAllString(name, "$1 $2"))
}

// Inferred returns a column whose cells are read as an inferred type. A cell that does not
// fit keeps its value, for the output to rescue.
func Inferred(column record.Column, inferred types.Type, locale record.Locale) record.Column {
	switch inferred.Kind {
	case types.Int64, types.Double, types.Number, types.Decimal:
		column = numberColumn{readColumn{column, readNumber, locale}}
	case types.Bool:
		column = readColumn{column, readBool, locale}
	case types.Date:
		column = readColumn{column, readDate, locale}
	case types.Micros, types.Nanos:
		column = timeColumn{readColumn{column, readTime, locale}}
	default:
		return column
	}
	return record.Typed{Column: column, Type: inferred, Inferred: true}
}

// A readColumn applies a reading to the cells that are asked for.
type readColumn struct {
	cells  record.Column
	read   reading
	locale record.Locale
}

func (c readColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	for i, v := range c.cells.Gather(a, rows) {
		values[i] = c.value(v)
	}
	return values
}

func (c readColumn) value(v record.Value) record.Value {
	if v.Kind() != record.Cell {
		return v
	}
	if read, ok := c.read(c.locale, v); ok {
		return read
	}
	if record.IsNullWord(v.Text()) {
		return record.Value{}
	}
	return v
}

// vector reads the cells with a fast conversion, and with c.read where that has left a misfit or
// has not kept a cell's spelling.
func (c readColumn) vector(a *record.Arena, rows []uint32, convert func(*record.Arena, *record.Vector) *record.Vector) *record.Vector {
	cells := a.Vector(c.cells, rows)
	if cells.Kind != record.Cell {
		return cells.Map(a, c.value)
	}
	read := convert(a, cells)
	if read.Kind == record.Cell {
		return cells.Map(a, c.value)
	}
	if slices.Contains(read.Texts, "") {
		read = read.Clone(a)
		for i, text := range read.Texts {
			if text == "" {
				read.Put(i, c.value(cells.At(i)))
			}
		}
	}
	return read
}

type (
	numberColumn struct{ readColumn }
	timeColumn   struct{ readColumn }
)

func (c numberColumn) Vector(a *record.Arena, rows []uint32) *record.Vector {
	return c.vector(a, rows, c.locale.Operands)
}

func (c timeColumn) Vector(a *record.Arena, rows []uint32) *record.Vector {
	return c.vector(a, rows, c.locale.TimeVector)
}
