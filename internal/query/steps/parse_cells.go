package steps

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/syntax"
)

// A cellParser is one worker's state for parsing lines into columns. Where lines
// differ in their fields, each run of like ones becomes a block.
type cellParser struct {
	syntax *syntax.Syntax
	fields syntax.Fields
	batch  uint64
	// cells are those of the batch, row by row. The run so far has names, and starts at first.
	cells []record.Value
	names []string
	first int

	widenings map[wideningKey]*widening
	noMembers []jsonscan.Node
}

func (p *cellParser) parse(w *workspace, l lines, out []record.Block) []record.Block {
	if p.batch != w.place.Batch {
		p.batch, p.cells, p.first = w.place.Batch, record.Recycle(p.cells), 0
	}
	block, open := l.rest, p.syntax.Names == nil
	if open {
		block.Format = openFormat(block.Format)
	}
	if open && block.Objects == nil {
		// Beside JSON members, a field that a record lacks is null.
		for len(p.noMembers) <= rowSpan(block.Rows) {
			p.noMembers = append(p.noMembers, jsonscan.Node{Text: "{}"})
		}
		block.Objects = p.noMembers
	}
	p.names, block.Rows = append(p.names[:0], p.syntax.Names...), w.Rows.Take(len(l.texts))[:0]
	for i, text := range l.texts {
		if open && !text.ValidUTF8() {
			l.reject(w, i, record.NotUTF8)
			continue
		}
		p.fields.Cells = p.cells[len(p.cells):] // so that they are mostly in place
		if err := p.syntax.Cut(&w.Arena, text.Text(), &p.fields); err != nil {
			l.reject(w, i, err.Error())
			continue
		}
		if open && !slices.Equal(p.names, p.fields.Names) {
			if len(block.Rows) > 0 {
				out = append(out, p.widen(&w.Arena, block))
			}
			p.names, block.Rows = append(p.names[:0], p.fields.Names...), block.Rows[len(block.Rows):]
		}
		p.cells, block.Rows = append(p.cells, p.fields.Cells...), append(block.Rows, l.rest.Rows[i])
	}
	return append(out, p.widen(&w.Arena, block))
}

// widen returns the block with the cells of the run, which it ends.
func (p *cellParser) widen(a *record.Arena, block record.Block) record.Block {
	wider := p.widening(&block)
	columns, parsed := a.Columns.Take(len(wider.schema.Names())), make([]parsedColumn, len(p.names))
	copy(columns, block.Columns)
	for c := range parsed {
		parsed[c] = parsedColumn{block.Rows, p.cells[p.first:], len(parsed), c}
		columns[wider.columns[c]] = &parsed[c]
	}
	p.first = len(p.cells)
	block.Schema, block.Columns = wider.schema, columns
	return block
}

// A parsedColumn is one of the width cells that each of its rows has.
type parsedColumn struct {
	rows         []uint32
	cells        []record.Value
	width, index int
}

func (c *parsedColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	values, at := a.Values.Take(len(rows)), 0
	for i, row := range rows {
		for c.rows[at] != row {
			at++
		}
		values[i] = c.cells[at*c.width+c.index]
	}
	return values
}

// A widening is a schema with some names added, and the column of each.
type widening struct {
	schema  *record.Schema
	columns []int
}

type wideningKey struct {
	schema *record.Schema
	names  string
}

func (p *cellParser) widening(block *record.Block) *widening {
	const mostKept = 1024
	key := wideningKey{block.Schema, strings.Join(p.names, "\x00")}
	if known := p.widenings[key]; known != nil {
		return known
	}
	names, made, added := slices.Clone(block.Schema.Names()), new(widening), map[string]int{}
	for _, name := range p.names {
		i, ok := block.Index(name)
		if !ok {
			if i, ok = added[name]; !ok {
				i, added[name], names = len(names), len(names), append(names, strings.Clone(name))
			}
		}
		made.columns = append(made.columns, i)
	}
	made.schema, key.names = record.NewSchema(names...), strings.Clone(key.names)
	if p.widenings == nil || len(p.widenings) == mostKept {
		p.widenings = map[wideningKey]*widening{}
	}
	p.widenings[key] = made
	return made
}
