package csv

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
)

// A decodedColumn is a column of a dialect that is unusual or has texts that mean null.
type decodedColumn struct {
	*cellIndex
	index uint32
}

func (c decodedColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	var spelling record.Traits
	if c.Spellings != nil {
		spelling = record.Traits(c.Spellings[c.index])
	}
	gap := uint32(1)
	if c.index > 0 {
		gap = uint32(c.gap())
	}
	for i, row := range rows {
		first := c.firsts[row] + c.index
		values[i] = record.Value{}
		if from, to := c.ends[first]+gap, c.ends[first+1]; from <= to { // or else the row is short
			if text, null := c.decode(a, c.text[from:to]); !null {
				values[i] = record.NewCell(text, spelling)
			}
		}
	}
	return values
}

// decode is cell for any dialect.
func (d *dialect) decode(a *record.Arena, written string) (text string, null bool) {
	if d.Escapes && strings.IndexByte(written, '\\') >= 0 {
		text, null = d.unescape(a, written), d.trim(written) == escapedNull
	} else {
		text, null = d.cell(a, written), d.DoubtsEscapes && written == escapedNull
	}
	return text, null || slices.Contains(d.Nulls, text)
}
