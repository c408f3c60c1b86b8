package expr

import "github.com/streamer/streamer/internal/query/record"

// Each branch of these is evaluated only on the rows that reach it, so a guard
// such as `qty != 0 and price / qty > 2` keeps the rest from failing.

// truths evaluates a node as true, false or Bad. A null is false.
func (n node) truths(s *scope, rows []uint32) []record.Value {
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
			if converted[i] = s.Bool(values[i]); converted[i].IsNull() {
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
	return e.root.truths(s, block.Rows), nil
}

// where returns the indexes of the values that are the given Bool.
func where(s *scope, values []record.Value, want bool) []uint32 {
	indexes, wanted, n := s.Rows.Take(len(values)), record.NewBool(want).Digits(), 0
	for i := range values {
		// Counted without a branch, as the outcome is often random.
		indexes[n] = uint32(i)
		n += one(values[i].Kind() == record.Bool) & one(values[i].Digits() == wanted)
	}
	return indexes[:n]
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

// overlay sets the results at some indexes to what eval gives for their rows.
func overlay(s *scope, results []record.Value, rows, indexes []uint32, eval vector) {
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

// shortCircuit is `and` if right decides where left is true, else `or`.
func shortCircuit(left, right node, undecided bool) node {
	return node{isBool: true, eval: func(s *scope, rows []uint32) []record.Value {
		results := left.truths(s, rows)
		if !left.isBool {
			results = s.clone(results) // it may be a column's own
		}
		overlay(s, results, rows, where(s, results, undecided), right.truths)
		return results
	}}
}

func choose(condition, then, otherwise node) node {
	return node{isText: then.isText && otherwise.isText, eval: func(s *scope, rows []uint32) []record.Value {
		holds := condition.truths(s, rows)
		results := s.clone(holds)
		overlay(s, results, rows, where(s, holds, true), then.eval)
		overlay(s, results, rows, where(s, holds, false), otherwise.eval)
		return results
	}}
}

func coalesce(left, fallback node) node {
	numeric := fallback.constant != nil && fallback.constant.IsNumber()
	return node{isText: fallback.isText, eval: func(s *scope, rows []uint32) []record.Value {
		results, missing := s.clone(left.eval(s, rows)), s.Rows.Take(len(rows))[:0]
		for i, value := range results {
			if value.IsEmpty() || numeric && value.IsText() && record.IsNullWord(value.Text()) {
				missing = append(missing, uint32(i))
			}
		}
		overlay(s, results, rows, missing, fallback.eval)
		return results
	}}
}
