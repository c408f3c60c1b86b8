package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
)

// A Dialect is everything that was decided about how a file is read. Checkpoints store it
// as JSON, so the names and meanings of its fields must never change.
type Dialect struct {
	Grammar
	Columns []string `json:",omitempty"`
	// Spellings has, for each column, the record.Traits that say how it spells numbers and
	// dates.
	Spellings []byte `json:",omitempty"`
	// Nulls are the cells that mean null.
	Nulls []string `json:",omitempty"`
}

// A Grammar is the part of a Dialect that says how records and cells are delimited.
type Grammar struct {
	Format string

	Delimiter     byte `json:",omitempty"` // 0 for a file of one column
	Quote         byte `json:",omitempty"`
	Comment       byte `json:",omitempty"`
	Backslash     bool `json:",omitempty"` // a backslash escapes quotes
	KeepSpaces    bool `json:",omitempty"`
	KeepEmptyRows bool `json:",omitempty"`
	// Ragged says that some of the first rows have fewer cells than there are
	// columns, so a short last row is no sign that the file was cut.
	Ragged bool `json:",omitempty"`
	// LongDelimiter is set if the delimiter has several bytes. Delimiter is then the first.
	LongDelimiter string `json:",omitempty"`
	// Escapes says that a backslash escapes any character, as in MySQL and PostgreSQL.
	Escapes bool `json:",omitempty"`
	// DoubtsQuotes makes a bad record of a quoted cell that seems to hold whole rows.
	DoubtsQuotes bool `json:",omitempty"`
	// DoubtsEscapes makes a null of \N, and a bad record of a row with other escapes of a dump.
	DoubtsEscapes bool `json:",omitempty"`
	// Directives says that a comment may name new columns, as in a W3C log.
	Directives bool `json:",omitempty"`
	// FindsFooter has the last rows examined for a footer.
	FindsFooter bool `json:",omitempty"`
	// TotalGaps has a bit for each column that only a total without a label leaves empty.
	TotalGaps uint32 `json:",omitempty"`
	// LateLabels says that the first rows have a subtotal whose label is not in its first cell.
	LateLabels bool `json:",omitempty"`
	// LastLabels says that rows have numbers and then a name, so a subtotal's label would come last.
	LastLabels bool `json:",omitempty"`
	// SubtotalGap, unless 0, is the column, from 1, in which only subtotals have nothing.
	SubtotalGap int `json:",omitempty"`

	// Documents says that JSON records may span lines or be elements of an array.
	Documents bool `json:",omitempty"`
	// Indent is the number of spaces or tabs before each such record.
	Indent int `json:",omitempty"`
}

// Equal reports whether two dialects are the same.
func (d *Dialect) Equal(other *Dialect) bool {
	return d.Grammar == other.Grammar && slices.Equal(d.Columns, other.Columns) && slices.Equal(d.Spellings, other.Spellings) &&
		slices.Equal(d.Nulls, other.Nulls)
}

// Encode returns the dialect as a flow.Head.Dialect.
func (d *Dialect) Encode() string {
	text, _ := json.Marshal(d) // it has only strings and numbers
	return string(text)
}

// ParseDialect decodes a flow.Head.Dialect. It panics if that is damaged.
func ParseDialect(encoded string) (d Dialect) {
	if err := json.Unmarshal([]byte(encoded), &d); err != nil {
		panic(fmt.Sprintf("the state holds a damaged dialect: %v", err))
	}
	return d
}

// CheckDialect returns an error unless records can be read in an encoded dialect, which
// someone may have edited.
func CheckDialect(encoded string) error {
	var d Dialect
	if err := json.Unmarshal([]byte(encoded), &d); err != nil {
		return err
	}
	switch {
	case !slices.Contains([]string{Lines, CSV, TSV, JSONLines, Parquet}, d.Format):
		return fmt.Errorf("there is no format %q", d.Format)
	case d.Spellings != nil && len(d.Spellings) != len(d.Columns):
		return errors.New("it needs as many Spellings as Columns, or none")
	case d.LongDelimiter != "" && d.LongDelimiter[0] != d.Delimiter || max(d.Delimiter, d.Quote, d.Comment) > '~' && d.LongDelimiter == "":
		return errors.New("its delimiter, quote or comment is invalid")
	}
	return nil
}

// Describe says in words how a file with the given flow.Head.Dialect is read.
func Describe(encoded string) string {
	d := ParseDialect(encoded)
	facts := []string{d.Format}
	note := func(applies bool, format string, args ...any) {
		if applies {
			facts = append(facts, fmt.Sprintf(format, args...))
		}
	}
	note(d.Documents, "as an array or indented objects")
	note(d.Directives, "W3C log")
	note(d.Delimiter != 0 && d.LongDelimiter == "", "delimiter %q", d.Delimiter)
	note(d.LongDelimiter != "", "delimiter %q", d.LongDelimiter)
	note(d.Quote != 0, "quote %q", d.Quote)
	note(d.Backslash, "backslash escapes")
	note(d.Comment != 0, "comments after %q", d.Comment)
	note(d.Nulls != nil, "nulls %q", d.Nulls)
	note(d.Columns != nil, "columns %q", d.Columns)
	var spelling record.Traits
	for _, traits := range d.Spellings {
		spelling |= record.Traits(traits)
	}
	note(spelling&record.DecimalMarks == record.DecimalComma, "decimal commas")
	note(spelling&record.DateOrders == record.DayFirst, "dates day first")
	note(spelling&record.DateOrders == record.MonthFirst, "dates month first")
	return strings.Join(facts, ", ")
}
