package format

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/streamer/streamer/internal/record"
)

// A dialect is all that was decided about a file. It is stored in checkpoints,
// so a field's name and meaning never change.
type dialect struct {
	Format string

	Delimiter     byte     `json:",omitempty"` // 0 for a file of one column
	Quote         byte     `json:",omitempty"`
	Comment       byte     `json:",omitempty"`
	Backslash     bool     `json:",omitempty"` // escapes quotes
	KeepSpaces    bool     `json:",omitempty"`
	KeepEmptyRows bool     `json:",omitempty"`
	Columns       []string `json:",omitempty"`
	// Spellings are, by column, the record.Traits of its numbers and dates.
	Spellings []byte `json:",omitempty"`

	// Documents says that JSON records may span lines or be elements of an array.
	Documents bool `json:",omitempty"`
	// Indent is the number of spaces or tabs before each of them.
	Indent int `json:",omitempty"`
}

func (d *dialect) encode() string {
	encoded, _ := json.Marshal(d) // it has only strings and numbers
	return string(encoded)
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
