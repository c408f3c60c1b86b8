package plan

import (
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
)

// A Plan is the steps of a pipeline, in order.
type Plan []Step

// Columns returns a test that is true of the input columns that a step reads. It returns
// nil, for all columns, unless a step drops those that it does not name, because an output
// reads every field that reaches it.
func (p Plan) Columns() func(column string) bool {
	var fields []string
	for _, s := range p {
		fields = append(fields, s.Reads.Fields...)
		switch s.Reads.Others {
		case DropsOthers:
			return record.ReferredBy(fields...)
		case ReadsOthers:
			return nil
		}
	}
	return nil
}

// Folders returns a test that is false for a Hive-style folder whose name=value fields fail
// one of the leading filters. It is nil if there are no such filters.
func (p Plan) Folders() func([]flow.Field) bool {
	var converted []string
	var conditions []*expr.Expr
	// A converted field may compare otherwise than its folder's text.
	isConverted := func(field string) bool {
		return slices.ContainsFunc(converted, func(name string) bool { return record.Refers(field, name) || record.Refers(name, field) })
	}
	for _, s := range p {
		if s.Converts && s.Reads.Others == PassesOthers {
			converted = append(converted, s.Reads.Fields...)
			continue
		}
		if s.Filter == nil {
			break
		}
		if !slices.ContainsFunc(s.Filter.Fields(), isConverted) {
			conditions = append(conditions, s.Filter)
		}
	}
	if conditions == nil {
		return nil
	}
	return func(fields []flow.Field) bool {
		block := record.Block{Rows: []uint32{0}}
		var names []string
		for _, field := range fields {
			names = append(names, field.Name)
			block.Columns = append(block.Columns, record.Constant{Value: record.NewCell(field.Value, 0)})
		}
		block.Schema = record.NewSchema(names...)
		return len(fields) == 0 || !slices.ContainsFunc(conditions, func(condition *expr.Expr) bool { return excludes(condition, &block) })
	}
}

// excludes reports whether a condition is false for a folder, whatever its files hold.
func excludes(condition *expr.Expr, folder *record.Block) bool {
	for _, field := range condition.Fields() {
		if _, ok := folder.Index(field); !ok {
			return false
		}
	}
	holds, err := condition.Holds(new(record.Arena), folder)
	return err == nil && !holds.IsMisfit(0) && !holds.Bools[0]
}

// Comparisons returns the tests that each input record meets first, in order. A reader may
// skip records that fail one, if none before it could reject them.
func (p Plan) Comparisons() (all []expr.Comparison) {
	for _, s := range p {
		if s.Filter == nil {
			break
		}
		comparisons, whole := s.Filter.Comparisons()
		all = append(all, comparisons...)
		if !whole {
			break
		}
	}
	return all
}

// Order returns how the results depend on the order in which files are read. Without state,
// the records come out in that order.
func (p Plan) Order() Order {
	if first := slices.IndexFunc(p, func(s Step) bool { return s.State.Saved() }); first >= 0 {
		return p[first].Order
	}
	return NeedsOrder
}

// Inflates reports whether step i repeats records that then reach an output whole.
func (p Plan) Inflates(i int) bool { return p[i].Repeats && p[i+1:].Columns() == nil }

// Limits reports whether a step passes on only so many records.
func (p Plan) Limits() bool { return slices.ContainsFunc(p, func(s Step) bool { return s.Limits }) }

// Updates reports whether, with state, results are given again when they change.
func (p Plan) Updates() bool { return slices.ContainsFunc(p, func(s Step) bool { return s.Updates }) }
