package lines

import (
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// A lineColumn is the field "line" of a run.
type lineColumn struct{ *format.Run }

func (c lineColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	for i, row := range rows {
		values[i] = record.NewText(c.Raw(row), 0)
	}
	return values
}

// Contains implements record.Searchable. It searches the whole text from one match to the
// next, which is faster than searching each line.
func (c lineColumn) Contains(a *record.Arena, rows []uint32, part string) []record.Value {
	values, match := a.Values.Take(len(rows)), -1
	for i, row := range rows {
		line := c.Spans[row]
		if match < int(line.Start) {
			match = simd.Index(c.Text[line.Start:], part)
			if match < 0 {
				match = len(c.Text)
			}
			match += int(line.Start)
		}
		values[i] = record.NewBool(match+len(part) <= int(line.End))
	}
	return values
}
