package csv

import (
	"errors"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

var commaSeparated = dialect{Grammar: format.Grammar{Format: format.CSV, Delimiter: ',', Quote: '"'}}

// AppendCells splits one row of comma-separated values, and appends its cells.
func AppendCells(cells []record.Value, a *record.Arena, text string) ([]record.Value, error) {
	if plain, ok := appendPlainCells(cells, a, text); ok {
		return plain, nil
	}
	var found row
	a.Scratch, found = commaSeparated.split(a.Scratch[:0], text, 0, flow.AtEOF)
	if found.fault != nil {
		return cells, found.fault
	}
	if found.next < len(text) {
		return cells, errors.New("the text has more than one row")
	}
	from := uint32(0)
	for _, to := range a.Scratch {
		cells, from = append(cells, record.NewCell(commaSeparated.cell(a, text[from:to]), 0)), to+1
	}
	return cells, nil
}

var commasAndStops = simd.NewSet(",\"\r\n\t")

// appendPlainCells is the fast path, for a row without quotes or padding.
func appendPlainCells(cells []record.Value, a *record.Arena, text string) ([]record.Value, bool) {
	a.Scratch, _ = commasAndStops.Positions(a.Scratch[:0], text)
	from := uint32(0)
	for _, to := range append(a.Scratch, uint32(len(text))) {
		cell := text[from:to]
		if int(to) < len(text) && text[to] != ',' || padded(cell) {
			return nil, false
		}
		cells, from = append(cells, record.NewCell(cell, 0)), to+1
	}
	return cells, true
}
