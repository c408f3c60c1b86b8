package convert

import (
	"regexp"
	"strconv"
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

func startsLikeISO(text string) bool {
	return len(text) >= len("2024-05-01") && text[4] == '-' && text[7] == '-'
}

// isoOnly restricts a reading to text that starts like 2024-05-01.
func isoOnly(read reading) reading {
	return func(locale record.Locale, v record.Value) (record.Value, bool) {
		if !startsLikeISO(v.Text()) {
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
	read := readColumn{cells: column, locale: locale}
	switch inferred.Kind {
	case types.Int64, types.Double, types.Number, types.Decimal:
		read.read, read.readPlain = readNumber, plainNumbers
	case types.Bool:
		read.read, read.readPlain = readBool, plainBools
	case types.Date:
		read.read, read.readPlain = readDate, plainDates
	case types.Micros, types.Nanos:
		read.read, read.readPlain = readTime, plainTimes
	default:
		return column
	}
	return record.Typed{Column: read, Type: inferred, Inferred: true}
}

// A readColumn applies a reading to the cells that are asked for.
type readColumn struct {
	cells record.Column
	read  reading
	// readPlain is a faster read for the cells that are spelled as usual. It returns a vector that
	// its caller may change, and the indexes of the other cells.
	readPlain func(a *record.Arena, locale record.Locale, cells *record.Vector) (read *record.Vector, others []uint32)
	locale    record.Locale
}

func (c readColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	return c.Vector(a, rows).Values(a)
}

func (c readColumn) Vector(a *record.Arena, rows []uint32) *record.Vector {
	cells := a.Vector(c.cells, rows)
	if cells.Kind != record.Cell {
		return cells.Map(a, c.value)
	}
	read, others := c.readPlain(a, c.locale, cells)
	if len(others) == cells.Len {
		return cells.Map(a, c.value)
	}
	for _, i := range others {
		read.Put(int(i), c.value(cells.At(int(i))))
	}
	return read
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

// rowsWhere returns the indexes below n for which a test holds.
func rowsWhere(a *record.Arena, n int, test func(i int) bool) []uint32 {
	rows := a.Rows.Take(n)[:0]
	for i := range n {
		if test(i) {
			rows = append(rows, uint32(i))
		}
	}
	return rows
}

func plainNumbers(a *record.Arena, locale record.Locale, cells *record.Vector) (*record.Vector, []uint32) {
	numbers := locale.Operands(a, cells)
	if numbers.Kind == record.Cell {
		return nil, a.Sequence(cells.Len)
	}
	others := rowsWhere(a, cells.Len, func(i int) bool { return numbers.Texts[i] == "" })
	if len(others) > 0 {
		numbers = numbers.Clone(a) // it may share the texts of the cells
	}
	return numbers, others
}

func plainBools(a *record.Arena, locale record.Locale, cells *record.Vector) (*record.Vector, []uint32) {
	bools := locale.BoolVector(a, cells)
	// BoolVector also reads words such as yes, which are text unless the type is declared.
	return bools, rowsWhere(a, cells.Len, func(i int) bool {
		return bools.IsMisfit(i) || !strings.EqualFold(cells.Texts[i], strconv.FormatBool(bools.Bools[i]))
	})
}

func plainDates(a *record.Arena, _ record.Locale, cells *record.Vector) (*record.Vector, []uint32) {
	dates := isoDates(a, cells)
	return dates, dates.Misfits(a)
}

func plainTimes(a *record.Arena, locale record.Locale, cells *record.Vector) (*record.Vector, []uint32) {
	times := locale.TimeVector(a, cells)
	return times, rowsWhere(a, cells.Len, func(i int) bool { return times.IsMisfit(i) || !startsLikeISO(cells.Texts[i]) })
}
