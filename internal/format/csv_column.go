package format

import (
	"unsafe"

	"github.com/streamer/streamer/internal/query/record"
)

type csvColumn struct {
	*csvTable
	index uint32
}

func (c *csvColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	var spelling record.Traits
	if c.Spellings != nil {
		spelling = record.Traits(c.Spellings[c.index])
	}
	others := a.Rows.Take(len(rows))
	for _, i := range others[:c.cutCells(values, rows, others, c.plain|spelling)] {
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

// cutCells does the cells that are just their text, and lists the others. It is the
// hottest loop of most jobs, so it does not check again what the scan has made sure
// of: that a row's cells are in ends, and those in the text.
func (c *csvColumn) cutCells(values []record.Value, rows, others []uint32, traits record.Traits) (n int) {
	if len(rows) == 0 {
		return 0
	}
	_ = c.firsts[rows[len(rows)-1]]
	text, firsts, ends, lastPlain := unsafe.StringData(c.text), &c.firsts[0], &c.ends[c.index], c.plainEnds-1
	values, quote := values[:len(rows)], c.Quote
	for i, row := range rows {
		first := *at(firsts, row)
		from, to := *at(ends, first)+1, *at(ends, first+1)
		other := (lastPlain - first) >> 31 // without a branch, which could not be predicted
		var cell string
		if from < to {
			if head := *at(text, from); head == quote && from+1 < to {
				from, to = from+1, to-1
			} else if head == ' ' || *at(text, to-1) == ' ' {
				other = 1
			}
			cell = unsafe.String(at(text, from), to-from)
		}
		values[i], *at(&others[0], uint32(n)) = record.NewCell(cell, traits), uint32(i)
		n += int(other)
	}
	return n
}

func at[T byte | uint32](first *T, i uint32) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(first), uintptr(i)*unsafe.Sizeof(*first)))
}
