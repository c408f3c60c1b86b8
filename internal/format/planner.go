package format

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// mostColumns stops records whose names are data from making ever wider parts.
const mostColumns = 16384

// A planner chooses each block's shape. Columns only ever get more, so records
// that lack a field do not start a new part.
type planner struct {
	format string
	target flow.Target
	types  *columnTypes

	parts      *outputFormat // nil unless the target is a folder of parts
	firstLines holding       // those that wait for its format to be settled

	shapes map[string]*shape // by format
	first  *shape
	unused *shape // that of a block without rows, in case no other comes
	sample holding
	recent plan // only its names, exact, shape and sources
}

func hasColumns(format string) bool { return format != Lines && format != JSONLines }

// newDescriber returns the part of planning that can be done out of order.
func (p *planner) newDescriber() flow.Step[record.Block, plan] {
	var arena record.Arena
	drop := record.Dropper{Names: p.target.Keys}
	return func(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[plan]) error {
		if p.target.Shape == flow.Messages && (p.format == Parquet || p.format == Table) {
			return fmt.Errorf("%s takes one record a message, which %s cannot give: use --output-format jsonl", p.target.Name, p.format)
		}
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
	planned.Block, planned.format, planned.exact = block, cmp.Or(p.format, p.defaultFormat(&block)), block.Objects != nil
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

func (p *planner) plan(ctx context.Context, in *flow.Batch[plan], out *flow.Batch[plan]) error {
	if err := p.addAll(ctx, in, out); err != nil {
		return err
	}
	if in.Barrier == nil && p.sample.awaited {
		return p.release(ctx, out, false)
	}
	if in.Barrier == nil {
		return nil
	}
	if err := p.release(ctx, out, in.Barrier.Drained && p.types.stage.Pipeline().Atomic()); err != nil {
		return err
	}
	if in.Barrier.Drained && p.first == nil && p.target.Shape == flow.Single {
		if p.unused == nil && p.format == Parquet {
			p.unused = p.emptyShape(plan{format: Parquet})
		}
		if p.unused != nil {
			out.Items = append(out.Items, plan{shape: p.unused})
		}
	}
	return p.types.save()
}

func (p *planner) addAll(ctx context.Context, in *flow.Batch[plan], out *flow.Batch[plan]) error {
	if p.parts != nil {
		return p.planParts(ctx, in, out)
	}
	for _, planned := range in.Items {
		if err := p.add(ctx, planned, out); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) add(ctx context.Context, planned plan, out *flow.Batch[plan]) error {
	if len(planned.Rows) == 0 {
		if p.unused == nil && (len(planned.names) > 0 || !hasColumns(planned.format)) {
			p.unused = p.emptyShape(planned)
		}
		return nil
	}
	if len(p.sample.plans) > 0 && planned.format != p.sample.plans[0].format {
		if err := p.release(ctx, out, false); err != nil {
			return err
		}
	}
	if p.target.Shape == flow.Single && p.first != nil && planned.format != p.first.format {
		planned.format, planned.names = p.first.format, planned.Names()
	}
	if !p.wantsSample(&planned) {
		return p.emit(ctx, out, []plan{planned}, false)
	}
	if p.sample.hold(planned); p.sample.full() {
		return p.release(ctx, out, false)
	}
	return nil
}

// wantsSample reports whether a shape is still to be chosen by what the next records are like.
func (p *planner) wantsSample(planned *plan) bool {
	switch current := p.shapes[planned.format]; {
	case len(p.sample.plans) > 0:
		return true
	case planned.format != Parquet && planned.format != Table && (!planned.exact || !hasColumns(planned.format)):
		return false
	case current == nil:
		return true
	default:
		_, added := p.match(current, planned)
		return added != nil
	}
}

func (p *planner) release(ctx context.Context, out *flow.Batch[plan], complete bool) error {
	plans := p.sample.plans
	if p.sample = (holding{}); len(plans) == 0 {
		return nil
	}
	return p.emit(ctx, out, plans, complete)
}

// emit gives one shape to plans of one format. complete says that no others follow.
func (p *planner) emit(ctx context.Context, out *flow.Batch[plan], plans []plan, complete bool) error {
	format := plans[0].format
	previous := p.shapes[format]
	current, err := p.widen(previous, plans)
	if err != nil {
		return err
	}
	for i := range plans {
		if hasColumns(format) {
			plans[i].sources, _ = p.match(current, &plans[i])
		}
	}
	if format == Table {
		current = current.fitted(plans, current == previous)
	}
	if current != previous {
		if err := p.finish(ctx, current, plans, complete); err != nil {
			return err
		}
		if p.target.Shape == flow.Single && previous != nil { // a table goes on under a new heading
			plans[0].preface, current.Layout = "\n"+current.Header, previous.Layout
		}
		p.shapes[format], p.first = current, cmp.Or(p.first, current)
	}
	for _, planned := range plans {
		planned.shape = current
		out.Items = append(out.Items, planned)
	}
	return nil
}

// widen returns a shape with all the fields of plans: previous, or an unfinished one.
func (p *planner) widen(previous *shape, plans []plan) (*shape, error) {
	current, format := previous, plans[0].format
	if current == nil {
		current = newShape(format, nil)
	}
	for i := range plans {
		planned := &plans[i]
		if format == Lines && planned.Objects == nil && len(planned.Columns) != 1 {
			return nil, fmt.Errorf("%s takes lines, but the records have the fields %q: choose one with --select, or another --output-format",
				p.target.Name, planned.Schema.Names())
		}
		if !hasColumns(format) {
			continue
		}
		_, added := p.match(current, planned)
		switch names := current.columns.Names(); {
		case added == nil:
		case previous != nil && p.target.Shape == flow.Single && format != Table:
			return nil, planned.Reject(planned.firstWith(added[0]), fmt.Sprintf(
				"the field %q is not among the columns already written to %s: list the columns with --select, or write to a directory", added[0], p.target.Name))
		case len(names)+len(added) > mostColumns:
			return nil, fmt.Errorf("%s would have more than %d columns: choose some with --select, or use --output-format jsonl", p.target.Name, mostColumns)
		default:
			current = newShape(format, slices.Concat(names, cloneAll(added)))
		}
	}
	if hasColumns(format) && len(current.columns.Names()) == 0 {
		return nil, fmt.Errorf("the records have no field to write to %s: choose some with --select, or use --output-format jsonl", p.target.Name)
	}
	return current, nil
}

// match is shape.match, which it spares a run of blocks with the same fields.
func (p *planner) match(to *shape, planned *plan) (sources []int, added []string) {
	if p.recent.shape == to && p.recent.exact == planned.exact && slices.Equal(p.recent.names, planned.names) {
		return p.recent.sources, nil
	}
	if sources, added = to.match(planned.names, planned.exact); added == nil {
		p.recent = plan{names: cloneAll(planned.names), exact: planned.exact, shape: to, sources: sources}
	}
	return sources, added
}
