package lines

import (
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// A lineColumn is the field "line" of a run.
type lineColumn struct{ *format.Run }

func (c lineColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	return c.Vector(a, rows).Values(a)
}

func (c lineColumn) Vector(a *record.Arena, rows []uint32) *record.Vector {
	lines := a.NewVector(record.Text, len(rows))
	clear(lines.Traits)
	for i, row := range rows {
		lines.Texts[i] = c.Raw(row)
	}
	return lines
}

// Contains implements record.Searchable. It searches the whole text from one match to the
// next, which is faster than searching each line.
func (c lineColumn) Contains(a *record.Arena, rows []uint32, part string) *record.Vector {
	found, match := a.NewVector(record.Bool, len(rows)), -1
	for i, row := range rows {
		line := c.Spans[row]
		if match < int(line.Start) {
			match = simd.Index(c.Text[line.Start:], part)
			if match < 0 {
				match = len(c.Text)
			}
			match += int(line.Start)
		}
		found.Bools[i] = match+len(part) <= int(line.End)
	}
	return found
}
