package format

import (
	"encoding/json"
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

	// Documents says that JSON records may span lines or be elements of an array.
	Documents bool `json:",omitempty"`
	// Indent is the number of spaces or tabs before each such record.
	Indent int `json:",omitempty"`
}

// Equal reports whether two dialects are the same.
func (d *Dialect) Equal(other *Dialect) bool {
	return d.Grammar == other.Grammar && slices.Equal(d.Columns, other.Columns) && slices.Equal(d.Spellings, other.Spellings)
}

// ParseDialect decodes a flow.Head.Dialect. It panics if that is damaged.
func ParseDialect(encoded string) (d Dialect) {
	if err := json.Unmarshal([]byte(encoded), &d); err != nil {
		panic(fmt.Sprintf("the state holds a damaged dialect: %v", err))
	}
	return d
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
	note(d.Delimiter != 0, "delimiter %q", d.Delimiter)
	note(d.Quote != 0, "quote %q", d.Quote)
	note(d.Backslash, "backslash escapes")
	note(d.Comment != 0, "comments after %q", d.Comment)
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
