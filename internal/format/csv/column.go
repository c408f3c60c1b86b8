package csv

import (
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// A column is one column of a run. It implements record.Column.
type column struct {
	*cellIndex
	index uint32
}

func (c *column) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	var spelling record.Traits
	if c.Spellings != nil {
		spelling = record.Traits(c.Spellings[c.index])
	}
	others := a.Rows.Take(len(rows))
	for _, i := range others[:c.gatherPlain(values, rows, others, c.plain|spelling)] {
		first := c.firsts[rows[i]]
		switch from, to := c.ends[first+c.index]+1, c.ends[first+c.index+1]; {
		case from > to:
			values[i] = record.Value{} // a short row
		case first < c.plainEnds:
			values[i] = record.NewCell(c.cell(a, c.text[from:to]), c.plain|spelling)
		default:
			values[i] = record.NewCell(c.cell(a, c.text[from:to]), spelling)
		}
	}
	a.Rows.Return(len(rows))
	return values
}

// gatherPlain sets values for the cells that need no unescaping or trimming. It writes the
// indexes of the remaining ones to others, and returns their number. This is the hottest
// loop of most jobs, so it omits bounds checks: the scan has already made sure that each
// row's cells are in ends, and that those are within the text.
func (c *column) gatherPlain(values []record.Value, rows, others []uint32, traits record.Traits) (n int) {
	if len(rows) == 0 {
		return 0
	}
	_ = c.firsts[rows[len(rows)-1]]
	text, lastPlain := unchecked.TextOf(c.text), c.plainEnds-1
	firsts, ends, listed := unchecked.Uint32sOf(c.firsts), unchecked.Uint32sOf(c.ends[c.index:]), unchecked.Uint32sOf(others)
	values, quote := values[:len(rows)], c.Quote
	for i, row := range rows {
		first := firsts.At(int(row))
		from, to := ends.At(int(first))+1, ends.At(int(first)+1)
		other := (lastPlain - first) >> 31 // 1 unless the row is plain; a branch could not be predicted
		var cell string
		if from < to {
			if head := text.Byte(int(from)); head == quote && from+1 < to {
				from, to = from+1, to-1
			} else if head == ' ' || text.Byte(int(to-1)) == ' ' {
				other = 1
			}
			cell = text.Substring(from, to-from)
		}
		values[i] = record.NewCell(cell, traits)
		listed.Set(n, uint32(i))
		n += int(other)
	}
	return n
}
