package format

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/record"
)

// A shape is a layout and what it takes to write it. It never changes.
type shape struct {
	flow.Layout
	format  string
	columns *record.Schema // nil in formats that have none
}

// A plan is a block on its way to an output.
type plan struct {
	record.Block
	keys   []record.Column
	format string
	names  []string // of its fields, if the format has columns
	shape  *shape
	// sources gives, for each column of the shape, the index in names, or -1.
	sources []int
}

// A planner chooses each block's shape. Columns only ever get more, so records
// that lack a field do not start a new part.
type planner struct {
	format string
	target flow.Target

	shapes  map[string]*shape // by format
	last    *shape
	unused  *shape // that of a block without rows, in case no other comes
	names   []string
	sources []int
}

func hasColumns(format string) bool { return format != Lines && format != JSONLines }

// newDescriber returns the part of planning that can be done out of order.
func (p *planner) newDescriber() flow.Step[record.Block, plan] {
	var arena record.Arena
	drop := record.Dropper{Names: p.target.Keys}
	return func(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[plan]) error {
		arena.Reset()
		for _, block := range in.Items {
			planned, err := p.describe(&arena, &drop, block)
			if err != nil {
				out.Rejects = block.Fail(out.Rejects, err)
				continue
			}
			out.Items = append(out.Items, planned)
		}
		return nil
	}
}

func (p *planner) describe(a *record.Arena, drop *record.Dropper, block record.Block) (planned plan, err error) {
	planned.keys = a.Columns.Take(len(p.target.Keys))
	for k, name := range p.target.Keys {
		if planned.keys[k], err = block.Column(name); err != nil {
			return plan{}, err
		}
	}
	if len(planned.keys) > 0 && p.target.Shape == flow.Parts {
		block = drop.Apply(a, block)
	}
	planned.Block, planned.format = block, cmp.Or(p.format, p.defaultFormat(&block))
	if hasColumns(planned.format) {
		planned.names = block.Names()
	}
	return planned, nil
}

func (p *planner) defaultFormat(block *record.Block) string {
	switch format := block.Format; {
	case (format == Lines || format == Files) && len(block.Columns) == 1 && block.Objects == nil:
		return Lines
	case format == Lines || format == Files || format == "" || p.target.Shape == flow.Messages:
		return JSONLines
	default:
		return format
	}
}

func (p *planner) plan(_ context.Context, in *flow.Batch[plan], out *flow.Batch[plan]) error {
	for _, planned := range in.Items {
		if len(planned.Rows) == 0 {
			if p.unused == nil && (planned.names != nil || !hasColumns(planned.format)) {
				p.unused = newShape(planned.format, planned.names)
			}
			continue
		}
		if err := p.assign(&planned); err != nil {
			return err
		}
		out.Items = append(out.Items, planned)
	}
	if in.Barrier != nil && in.Barrier.Drained && p.last == nil && p.unused != nil && p.target.Shape == flow.Single {
		out.Items = append(out.Items, plan{shape: p.unused})
	}
	return nil
}

func (p *planner) assign(planned *plan) error {
	single := p.target.Shape == flow.Single
	if single && p.last != nil && planned.format != p.last.format {
		planned.format, planned.names = p.last.format, planned.Names()
	}
	if planned.format == Lines && planned.Objects == nil && len(planned.Columns) != 1 {
		return fmt.Errorf("%s takes lines, but the records have the fields %q: choose one with --select, or another --output-format",
			p.target.Name, planned.Schema.Names())
	}
	current := p.shapes[planned.format]
	if current == nil {
		current = newShape(planned.format, planned.names)
	}
	if hasColumns(planned.format) && (current != p.last || !slices.Equal(p.names, planned.names)) {
		var added []string
		if p.sources, added = match(current.columns, planned.names, planned.Objects == nil); added != nil {
			if single {
				return planned.Reject(planned.firstWith(added[0]), fmt.Sprintf(
					"the field %q is not among the columns already written to %s: list the columns with --select, or write to a directory", added[0], p.target.Name))
			}
			current = newShape(planned.format, slices.Concat(current.columns.Names(), added))
			p.sources, _ = match(current.columns, planned.names, planned.Objects == nil)
		}
		p.names = cloneAll(planned.names)
	}
	if p.shapes == nil {
		p.shapes = map[string]*shape{}
	}
	p.shapes[planned.format], p.last = current, current
	planned.shape, planned.sources = current, p.sources
	return nil
}

// firstWith returns the first row that has a field.
func (p *plan) firstWith(name string) uint32 {
	values := p.Field(name).Gather(new(record.Arena), p.Rows)
	return p.Rows[max(0, slices.IndexFunc(values, func(v record.Value) bool { return v.Kind() != record.Absent }))]
}

// match finds each column among names, and returns the names that are left over.
func match(columns *record.Schema, names []string, ignoreCase bool) (sources []int, added []string) {
	sources = slices.Repeat([]int{-1}, len(columns.Names()))
	var inexact []int
	for i, name := range names {
		if column, ok := columns.Exact(name); ok {
			sources[column] = i
		} else {
			inexact = append(inexact, i)
		}
	}
	for _, i := range inexact {
		if column, ok := columns.Index(names[i]); ok && ignoreCase && sources[column] < 0 {
			sources[column] = i
		} else {
			added = append(added, names[i])
		}
	}
	return sources, added
}

func cloneAll(names []string) []string {
	clones := make([]string, len(names))
	for i, name := range names {
		clones[i] = strings.Clone(name)
	}
	return clones
}

// gather returns the values of the shape's columns.
func (p *plan) gather(a *record.Arena) [][]record.Value {
	columns := make([][]record.Value, len(p.sources))
	for i, source := range p.sources {
		var column record.Column = record.Constant{}
		if source >= 0 {
			column = p.Field(p.names[source])
		}
		columns[i] = column.Gather(a, p.Rows)
	}
	return columns
}
