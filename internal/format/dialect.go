package format

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
)

// A dialect is all that was decided about a file. It is stored in checkpoints,
// so a field's name and meaning never change.
type dialect struct {
	grammar
	Columns []string `json:",omitempty"`
	// Spellings are, by column, the record.Traits of its numbers and dates.
	Spellings []byte `json:",omitempty"`
}

type grammar struct {
	Format string

	Delimiter     byte `json:",omitempty"` // 0 for a file of one column
	Quote         byte `json:",omitempty"`
	Comment       byte `json:",omitempty"`
	Backslash     bool `json:",omitempty"` // escapes quotes
	KeepSpaces    bool `json:",omitempty"`
	KeepEmptyRows bool `json:",omitempty"`
	// Ragged says that some of the first rows have fewer cells than there are
	// columns, so a short last row is no sign that the file was cut.
	Ragged bool `json:",omitempty"`

	// Documents says that JSON records may span lines or be elements of an array.
	Documents bool `json:",omitempty"`
	// Indent is the number of spaces or tabs before each of them.
	Indent int `json:",omitempty"`
}

// An encodedDialect is a dialect as it was found, and as it is stored.
type encodedDialect struct {
	found dialect
	text  string
}

// encode makes the column names unique. Files of a kind come in a row, and are
// often small, so the last result is kept.
func (d *Decoder) encode(found dialect) string {
	if last := d.lastDialect.Load(); last != nil && last.found.equal(&found) {
		return last.text
	}
	found.Columns = cloneAll(found.Columns)
	stored := found
	stored.Columns = uniqueNames(found.Columns)
	text, _ := json.Marshal(stored) // it has only strings and numbers
	d.lastDialect.Store(&encodedDialect{found, string(text)})
	return string(text)
}

func (d *dialect) equal(other *dialect) bool {
	return d.grammar == other.grammar && slices.Equal(d.Columns, other.Columns) && slices.Equal(d.Spellings, other.Spellings)
}

func decodeDialect(encoded string) (d dialect) {
	if err := json.Unmarshal([]byte(encoded), &d); err != nil {
		panic(fmt.Sprintf("the state holds a damaged dialect: %v", err))
	}
	return d
}

// Describe says in words how a file with this flow.Head.Dialect is read.
func Describe(encoded string) string {
	d := decodeDialect(encoded)
	facts := []string{d.Format}
	note := func(holds bool, format string, args ...any) {
		if holds {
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
	note(spelling&decimalMarks == record.DecimalComma, "decimal commas")
	note(spelling&dateOrders == record.DayFirst, "dates day first")
	note(spelling&dateOrders == record.MonthFirst, "dates month first")
	return strings.Join(facts, ", ")
}
