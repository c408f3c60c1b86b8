package steps

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/expr"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/jsonscan"
	"github.com/streamer/streamer/internal/record"
	"github.com/streamer/streamer/internal/steps/syntax"
)

const lineField = "line"

// Parse replaces the field line by the fields in it. how is json, or one of the
// syntaxes of package syntax. A line that does not fit is rejected.
func Parse(how string) (Step, error) {
	if strings.EqualFold(how, "json") || strings.EqualFold(how, format.JSONLines) {
		return parseWith(true, func() parser { return new(jsonParser).parse }), nil
	}
	s, err := syntax.New(how)
	if err != nil {
		return nil, err
	}
	return parseWith(s.SkipsBlankLines, func() parser { return (&cellParser{syntax: s}).parse }), nil
}

// A parser appends the blocks that it makes of lines, which belong to the rows of a block.
type parser func(w *workspace, lines lines, out []record.Block) []record.Block

// lines are the texts to parse, and their block without and with them.
type lines struct {
	texts        []record.Value
	rest, before record.Block
}

func (l *lines) reject(w *workspace, i int, cause string) {
	w.rejects = append(w.rejects, l.before.Reject(l.rest.Rows[i], cause))
}

func parseWith(skipBlank bool, newParser func() parser) Step {
	line := expr.Field(lineField, record.Locale{})
	return func(in record.Stream, stage *flow.Stage) record.Stream {
		return visitBlocks(in, stage, []*expr.Expr{line}, func() visitor[record.Block] {
			parse, dropper := newParser(), record.Dropper{Names: []string{lineField}}
			return func(w *workspace, block record.Block, out []record.Block) ([]record.Block, error) {
				values, err := line.Eval(&w.Arena, &block)
				if err != nil {
					return nil, err
				}
				l := lines{texts: w.Values.Take(len(values))[:0], rest: dropper.Apply(&w.Arena, block), before: block}
				l.rest.Rows = w.Rows.Take(len(values))[:0]
				for i, value := range values {
					if text := w.Text(value); !skipBlank || block.Format != format.Lines || strings.TrimSpace(text) != "" {
						l.texts, l.rest.Rows = append(l.texts, record.NewText(text, 0)), append(l.rest.Rows, block.Rows[i])
					}
				}
				rejected := len(w.rejects)
				out = parse(w, l, out)
				stage.Stats.Records.Add(int64(len(l.texts) - (len(w.rejects) - rejected)))
				return out, nil
			}
		})
	}
}

// openFormat returns the format of records that may each have other fields.
// Output does not check its text, so the parser must.
func openFormat(input string) string {
	if input == format.Lines || input == format.Files {
		return format.JSONLines
	}
	return input
}

// A cellParser is one worker's state for parsing lines into columns. Where lines
// differ in their fields, each run of like ones becomes a block.
type cellParser struct {
	syntax *syntax.Syntax
	fields syntax.Fields
	// The run so far: its field names, and its cells row by row.
	names []string
	cells []record.Value

	widenings map[wideningKey]*widening
	noMembers []jsonscan.Node
}

func (p *cellParser) parse(w *workspace, l lines, out []record.Block) []record.Block {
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
	columns, parsed := a.Columns.Take(len(wider.schema.Names())), make([]record.Computed, len(p.names))
	copy(columns, block.Columns)
	for c := range parsed {
		values := a.Values.Take(len(block.Rows))
		for i := range values {
			values[i] = p.cells[i*len(parsed)+c]
		}
		parsed[c] = record.Computed{Rows: block.Rows, Values: values}
		columns[wider.columns[c]] = &parsed[c]
	}
	p.cells = record.Recycle(p.cells)
	block.Schema, block.Columns = wider.schema, columns
	return block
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
