package steps

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/format/logs"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/lineparse"
)

// A cellParser is one worker's state for parsing lines into columns. If the lines have
// different fields, consecutive lines with the same fields form one block.
type cellParser struct {
	ParseOptions
	parser *lineparse.Parser
	fields lineparse.Fields
	batch  uint64
	// cells holds the parsed cells of the batch, row by row. The block that is being built has
	// the fields in names, and its cells start at index first.
	cells []record.Value
	names []string
	first int

	schemas   map[schemaKey]*extendedSchema
	noMembers []jsonscan.Node
}

func (p *cellParser) parse(w *workspace, l lines, out []record.Block) []record.Block {
	if p.batch != w.position.Batch {
		p.batch, p.cells, p.first = w.position.Batch, record.Recycle(p.cells), 0
	}
	p.fields.Clock = logs.Clock{Zone: p.Zone, Modified: l.rest.Modified()}
	block, variable := l.rest, p.parser.Names == nil
	if variable {
		block.Format = variableFormat(block.Format)
	}
	if variable && block.Objects == nil {
		// Empty JSON objects make a field that a record lacks null, rather than an error.
		for len(p.noMembers) <= rowSpan(block.Rows) {
			p.noMembers = append(p.noMembers, jsonscan.Node{Text: "{}"})
		}
		block.Objects = p.noMembers
	}
	p.names, block.Rows = append(p.names[:0], p.parser.Names...), w.Rows.Take(len(l.texts))[:0]
	for i, text := range l.texts {
		if variable && !text.ValidUTF8() {
			l.reject(w, i, record.ErrNotUTF8.Error())
			continue
		}
		p.fields.Cells = p.cells[len(p.cells):] // parse into the spare capacity, which usually saves a copy
		if err := p.parser.Parse(&w.Arena, text.Text(), &p.fields); err != nil {
			l.reject(w, i, err.Error())
			continue
		}
		if variable && !slices.Equal(p.names, p.fields.Names) {
			if len(block.Rows) > 0 {
				out = append(out, p.finishBlock(&w.Arena, block))
			}
			p.names, block.Rows = append(p.names[:0], p.fields.Names...), block.Rows[len(block.Rows):]
		}
		p.cells, block.Rows = append(p.cells, p.fields.Cells...), append(block.Rows, l.rest.Rows[i])
	}
	return append(out, p.finishBlock(&w.Arena, block))
}

// finishBlock returns the block with the cells that were parsed since the last call added
// as columns.
func (p *cellParser) finishBlock(a *record.Arena, block record.Block) record.Block {
	extended := p.extendSchema(&block)
	columns, parsed := a.Columns.Take(len(extended.schema.Names())), make([]parsedColumn, len(p.names))
	copy(columns, block.Columns)
	for c := range parsed {
		parsed[c] = parsedColumn{block.Rows, p.cells[p.first:], len(parsed), c}
		columns[extended.columns[c]] = &parsed[c]
	}
	for i := p.first; p.Nulls != nil && i < len(p.cells); i++ {
		if p.cells[i].Kind() == record.Cell && slices.Contains(p.Nulls, p.cells[i].Text()) {
			p.cells[i] = record.Value{}
		}
	}
	p.first = len(p.cells)
	block.Schema, block.Columns = extended.schema, columns
	return block
}

// A parsedColumn reads one column from cells that are stored row by row, width to a row.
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

// An extendedSchema is a block's schema with the parsed fields added. columns gives the
// index in it of each parsed field.
type extendedSchema struct {
	schema  *record.Schema
	columns []int
}

type schemaKey struct {
	schema *record.Schema
	names  string
}

// extendSchema returns the block's schema extended by the current names. Results are
// cached, because most lines have one of a few sets of fields.
func (p *cellParser) extendSchema(block *record.Block) *extendedSchema {
	const maxCached = 1024
	key := schemaKey{block.Schema, strings.Join(p.names, "\x00")}
	if known := p.schemas[key]; known != nil {
		return known
	}
	names, made, added := slices.Clone(block.Schema.Names()), new(extendedSchema), map[string]int{}
	for _, name := range p.names {
		i, ok := block.Index(name)
		if !ok {
			i, ok = added[name]
			if !ok {
				i, added[name], names = len(names), len(names), append(names, strings.Clone(name))
			}
		}
		made.columns = append(made.columns, i)
	}
	made.schema, key.names = record.NewSchema(names...), strings.Clone(key.names)
	if p.schemas == nil || len(p.schemas) == maxCached {
		p.schemas = map[schemaKey]*extendedSchema{}
	}
	p.schemas[key] = made
	return made
}
