package expr

import (
	"slices"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// This file implements and, or, ?: and ??. Each branch is evaluated only on the rows
// that reach it, so `qty != 0 and price / qty > 2` never divides by zero.

// evalBool evaluates a node to a Bool vector whose misfits are Bad. A null is false. The
// caller may change the result.
func (n node) evalBool(s *scope, rows []uint32) *record.Vector {
	if n.isBool {
		return n.eval(s, rows)
	}
	bools := s.BoolVector(s.Arena, n.eval(s, rows)).Clone(s.Arena)
	for _, i := range bools.Misfits(s.Arena) {
		if bools.At(int(i)).IsNull() {
			bools.Put(int(i), record.NewBool(false))
		}
	}
	return bools
}

// Holds evaluates a condition to a Bool vector, whose misfits are Bad.
func (e *Expr) Holds(a *record.Arena, block *record.Block) (*record.Vector, error) {
	s, err := e.bind(a, block)
	if err != nil {
		return nil, err
	}
	return e.root.evalBool(s, block.Rows), nil
}

// indexesOf returns the indexes of the rows of a Bool vector that are want.
func indexesOf(s *scope, bools *record.Vector, want bool) []uint32 {
	indexes := s.Where(bools.Bools, want)
	if bools.Misfit == nil {
		return indexes
	}
	return slices.DeleteFunc(indexes, func(i uint32) bool { return bools.Misfit[i] })
}

// evalAt evaluates only the rows at the given indexes.
func evalAt(s *scope, rows, indexes []uint32, eval evalFunc) *record.Vector {
	if len(indexes) == 0 {
		return s.Boxed(nil)
	}
	return eval(s, record.Pick(&s.Rows, rows, indexes))
}

// shortCircuit compiles `and` or `or`. right is evaluated for the rows in which left
// equals undecided, which is true for `and` and false for `or`.
func shortCircuit(left, right node, undecided bool) node {
	var terms leadingTerms
	if undecided {
		terms = left.terms.and(right.terms)
	}
	return node{isBool: true, typeOf: always(types.Bool), terms: terms, eval: func(s *scope, rows []uint32) *record.Vector {
		results := left.evalBool(s, rows)
		mark, hadMisfits := s.Mark(), results.Misfit != nil
		indexes := indexesOf(s, results, undecided)
		results.Scatter(indexes, evalAt(s, rows, indexes, right.evalBool))
		// Nothing points into what the right side took, unless the results took room for their
		// first misfit. So a long chain reuses that memory.
		if hadMisfits || results.Misfit == nil {
			s.Release(mark)
		}
		return results
	}}
}

// conditional compiles the operator ?:.
func conditional(condition, then, otherwise node) node {
	return node{isText: then.isText && otherwise.isText, typeOf: typeOfEither(then, otherwise), eval: func(s *scope, rows []uint32) *record.Vector {
		holds := condition.evalBool(s, rows)
		if then.constant != nil && otherwise.constant != nil && holds.Misfit == nil {
			branches := s.Rows.Take(len(rows))
			for i, truth := range holds.Bools {
				branches[i] = uint32(record.Bit(truth))
			}
			return s.Unbox([]record.Value{*otherwise.constant, *then.constant}).Pick(s.Arena, branches)
		}
		yes, no, bad := indexesOf(s, holds, true), indexesOf(s, holds, false), holds.Misfits(s.Arena)
		chosen, others := evalAt(s, rows, yes, then.eval), evalAt(s, rows, no, otherwise.eval)
		commoner := chosen
		if others.Kind != record.Mixed && (len(no) > len(yes) || chosen.Kind == record.Mixed) {
			commoner = others
		}
		results := s.NewVectorLike(commoner, len(rows))
		results.Scatter(yes, chosen)
		results.Scatter(no, others)
		results.Scatter(bad, holds.Pick(s.Arena, bad))
		return results
	}}
}

// coalesce compiles the operator ??.
func coalesce(left, fallback node) node {
	numeric := fallback.constant != nil && fallback.constant.IsNumber()
	return node{isText: fallback.isText, typeOf: typeOfEither(left, fallback), eval: func(s *scope, rows []uint32) *record.Vector {
		results, missing := left.eval(s, rows), s.Rows.Take(len(rows))[:0]
		for i := range rows {
			if !results.IsMisfit(i) && (!results.IsText() || results.Texts[i] != "" && (!numeric || results.Texts[i][0]-'0' <= 9)) {
				continue
			}
			if value := results.At(i); value.IsEmpty() || numeric && value.IsText() && record.IsNullWord(value.Text()) {
				missing = append(missing, uint32(i))
			}
		}
		if len(missing) > 0 {
			results = results.Clone(s.Arena)
			results.Scatter(missing, evalAt(s, rows, missing, fallback.eval))
		}
		return results
	}}
}
