package csv

import (
	"math"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// A column is one column of a run. It implements record.Column.
type column struct {
	*cellIndex
	index uint32
}

func (c *column) Gather(a *record.Arena, rows []uint32) []record.Value {
	return c.Vector(a, rows).Values(a)
}

func (c *column) Vector(a *record.Arena, rows []uint32) *record.Vector {
	cells := a.NewVector(record.Cell, len(rows))
	var spelling record.Traits
	if c.Spellings != nil {
		spelling = record.Traits(c.Spellings[c.index])
	}
	record.Fill(cells.Traits, c.plain|spelling)
	others := a.Rows.Take(len(rows))
	for _, i := range others[:c.gatherPlain(cells.Texts, rows, others)] {
		first := c.firsts[rows[i]]
		from, to := c.ends[first+c.index]+1, c.ends[first+c.index+1]
		if from > to {
			cells.Put(int(i), record.Value{}) // a short row
			continue
		}
		if c.DoubtsEscapes && c.text[from:to] == escapedNull {
			cells.Put(int(i), record.Value{})
			continue
		}
		cells.Texts[i] = c.cell(a, c.text[from:to])
		if first >= c.plainEnds {
			cells.Traits[i] = spelling
		}
	}
	a.Rows.Return(len(rows))
	return cells
}

// gatherPlain sets the cells that need no unescaping or trimming. It writes the
// indexes of the remaining ones to others, and returns their number. This is the hottest
// loop of most jobs, so it omits bounds checks: the scan has already made sure that each
// row's cells are in ends, and that those are within the text.
func (c *column) gatherPlain(cells []string, rows, others []uint32) (n int) {
	if len(rows) == 0 {
		return 0
	}
	_, _, _ = c.firsts[rows[len(rows)-1]], cells[len(rows)-1], others[len(rows)-1]
	plainEnds := c.plainEnds
	if c.index < c.plainColumns && c.text[0] != c.Delimiter { // the kernel reads the byte before an empty cell
		plainEnds = math.MaxInt32
	}
	if simd.Vector {
		if n := gatherVector(c.cellIndex, c.index, plainEnds, c.Quote, &cells[0], rows, &others[0]); n >= 0 {
			return n
		}
	}
	text, lastPlain := unchecked.TextOf(c.text), plainEnds-1
	firsts, ends, listed := unchecked.Uint32sOf(c.firsts), unchecked.Uint32sOf(c.ends[c.index:]), unchecked.Uint32sOf(others)
	cells, quote := cells[:len(rows)], c.Quote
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
		cells[i] = cell
		listed.Set(n, uint32(i))
		n += int(other)
	}
	return n
}
