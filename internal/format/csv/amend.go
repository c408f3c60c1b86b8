package csv

import (
	"slices"

	"github.com/streamer/streamer/internal/format"
)

// Amend applies to a file's dialect those options that say how a row is read. The delimiter
// stays, because the header was split with it.
func Amend(d *format.Dialect, o *format.Options) {
	switch o.Quote {
	case "":
	case format.None:
		d.Quote, d.DoubtsQuotes = 0, false
	default:
		d.Quote, d.DoubtsQuotes = o.Quote[0], false
	}
	if o.Escape != "" {
		d.Backslash, d.Escapes, d.DoubtsEscapes = o.Escape == `\`, o.Escape == `\`, false
	}
	if o.Comment != "" {
		d.Comment = o.Comment[0]
	}
	if o.Columns != nil && !slices.Equal(d.Columns, UniqueNames(o.Columns)) {
		if d.Columns = UniqueNames(o.Columns); d.Spellings != nil {
			d.Spellings = append(d.Spellings, make([]byte, len(d.Columns))...)[:len(d.Columns)]
		}
	}
	d.Nulls = append(d.Nulls, o.Nulls...)
	d.KeepSpaces = d.KeepSpaces || o.KeepSpaces
}
