package expr

import (
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// This file implements and, or, ?: and ??. Each branch is evaluated only on the rows
// that reach it, so `qty != 0 and price / qty > 2` never divides by zero.

// evalBool evaluates a node and converts each result to true, false or Bad. A null is
// false.
func (n node) evalBool(s *scope, rows []uint32) []record.Value {
	values := n.eval(s, rows)
	if n.isBool {
		return values
	}
	for first, value := range values {
		if value.Kind() == record.Bool {
			continue
		}
		converted := s.Values.Take(len(values))
		copy(converted, values[:first])
		for i := first; i < len(values); i++ {
			converted[i] = s.Bool(values[i])
			if converted[i].IsNull() {
				converted[i] = record.NewBool(false)
			}
		}
		return converted
	}
	return values
}

// Holds evaluates a condition: each result is true, false or Bad.
func (e *Expr) Holds(a *record.Arena, block *record.Block) ([]record.Value, error) {
	s, err := e.bind(a, block)
	if err != nil {
		return nil, err
	}
	return e.root.evalBool(s, block.Rows), nil
}

// indexesOf returns the indexes of the values that are the given Bool.
func indexesOf(s *scope, values []record.Value, want bool) []uint32 {
	indexes, wanted, n := s.Rows.Take(len(values)), record.NewBool(want).Digits(), 0
	for i := range values {
		// There is no branch here, because the processor could not predict it.
		indexes[n] = uint32(i)
		n += toInt(values[i].Kind() == record.Bool) & toInt(values[i].Digits() == wanted)
	}
	return indexes[:n]
}

func toInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

// evalAt evaluates only the rows at the given indexes, and stores the values at those
// indexes of results.
func evalAt(s *scope, results []record.Value, rows, indexes []uint32, eval evalFunc) {
	if len(indexes) == 0 {
		return
	}
	chosen := s.Rows.Take(len(indexes))
	for k, i := range indexes {
		chosen[k] = rows[i]
	}
	for k, value := range eval(s, chosen) {
		results[indexes[k]] = value
	}
}

func (s *scope) clone(values []record.Value) []record.Value {
	return append(s.Values.Take(len(values))[:0], values...)
}

// shortCircuit compiles `and` or `or`. right is evaluated for the rows in which left
// equals undecided, which is true for `and` and false for `or`.
func shortCircuit(left, right node, undecided bool) node {
	var terms leadingTerms
	if undecided {
		terms = left.terms.and(right.terms)
	}
	return node{isBool: true, typeOf: always(types.Bool), terms: terms, eval: func(s *scope, rows []uint32) []record.Value {
		results := left.evalBool(s, rows)
		if !left.isBool {
			results = s.clone(results) // the slice may belong to a column
		}
		// Nothing points into what the right side takes, so a long chain reuses that memory.
		values, indexes := s.Values.Mark(), s.Rows.Mark()
		evalAt(s, results, rows, indexesOf(s, results, undecided), right.evalBool)
		s.Values.Release(values)
		s.Rows.Release(indexes)
		return results
	}}
}

// conditional compiles the operator ?:.
func conditional(condition, then, otherwise node) node {
	return node{isText: then.isText && otherwise.isText, typeOf: typeOfEither(then, otherwise), eval: func(s *scope, rows []uint32) []record.Value {
		holds := condition.evalBool(s, rows)
		results := s.clone(holds)
		evalAt(s, results, rows, indexesOf(s, holds, true), then.eval)
		evalAt(s, results, rows, indexesOf(s, holds, false), otherwise.eval)
		return results
	}}
}

// coalesce compiles the operator ??.
func coalesce(left, fallback node) node {
	numeric := fallback.constant != nil && fallback.constant.IsNumber()
	return node{isText: fallback.isText, typeOf: typeOfEither(left, fallback), eval: func(s *scope, rows []uint32) []record.Value {
		results, missing := s.clone(left.eval(s, rows)), s.Rows.Take(len(rows))[:0]
		for i, value := range results {
			if value.IsEmpty() || numeric && value.IsText() && record.IsNullWord(value.Text()) {
				missing = append(missing, uint32(i))
			}
		}
		evalAt(s, results, rows, missing, fallback.eval)
		return results
	}}
}
