package expr

import (
	"slices"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// isIn returns the operator `in`.
func isIn(locale record.Locale) function {
	return function{params: []param{anyParam, anyParam}, gives: always(types.Bool), call: hasElement, prepare: func(f *function, arguments []node) error {
		if list := arguments[1].constant; list != nil && list.Kind() == record.List {
			f.call = amongLiterals(locale, list.List())
			f.eval = amongFew(locale, list.List(), *f, arguments)
		}
		return nil
	}}
}

// hasElement looks for a value in a list, or for a name in an object.
func hasElement(s *scope, args []record.Value) record.Value {
	if collection := args[1]; collection.IsEmpty() || collection.Kind() == record.JSON && collection.Text()[0] == '{' {
		return record.NewBool(s.Member(collection, s.Text(args[0])).Kind() != record.Absent)
	}
	list := s.list(args[1])
	if list.Kind() == record.Bad {
		return list
	}
	for _, element := range list.List() {
		if got, _ := s.compare(args[0], element); got == equal {
			return record.NewBool(true)
		}
	}
	return record.NewBool(false)
}

// amongLiterals evaluates x in [a, b] as x == a or x == b. It looks texts up in a set.
func amongLiterals(locale record.Locale, literals []record.Value) func(*scope, []record.Value) record.Value {
	texts := map[string]bool{}
	var all, notText []literalComparer
	for _, literal := range literals {
		against, onlyText := compareToLiteral(locale, literal, false)
		all = append(all, against)
		if onlyText {
			texts[literal.Text()] = true
		} else {
			notText = append(notText, against)
		}
	}
	return func(s *scope, args []record.Value) record.Value {
		value, tests := args[0], all
		if value.IsText() {
			tests = notText
			if texts[value.Text()] {
				return record.NewBool(true)
			}
		}
		for _, against := range tests {
			if got, bad := against(s, value); got == 0 || got == equal {
				return comparisonResult(equal, got, bad)
			}
		}
		return record.NewBool(false)
	}
}

// amongFew returns an eval for a short list of only numbers or only texts, which makes one pass for
// each. It returns nil for other lists.
func amongFew(locale record.Locale, literals []record.Value, f function, arguments []node) evalFunc {
	const few = 12
	isText := func(v record.Value) bool { _, only := compareToLiteral(locale, v, false); return only }
	all := func(test func(record.Value) bool) bool {
		return !slices.ContainsFunc(literals, func(v record.Value) bool { return !test(v) })
	}
	numbers := all(record.Value.IsNumber)
	if len(literals) == 0 || len(literals) > few || !numbers && !all(isText) {
		return nil
	}
	var kernels []literalKernel
	for _, literal := range literals {
		kernels = append(kernels, literalKernelFor(locale, equal, literal))
	}
	return func(s *scope, rows []uint32) *record.Vector {
		values := arguments[0].eval(s, rows)
		converted, results, equals := values, s.Repeat(record.NewBool(false), len(rows)), s.NewVector(record.Bool, len(rows)).Bools
		if numbers && values.IsText() {
			converted = s.NumberVector(s.Arena, values)
		}
		var others []uint32
		for _, kernel := range kernels {
			if left := kernel(s, converted, equals); len(left) > len(others) { // the longest has all the others
				others = left
			}
			for i, same := range equals {
				results.Bools[i] = record.Bit(results.Bools[i])|record.Bit(same) != 0
			}
		}
		args := s.Values.Take(1)
		for _, i := range others {
			results.Put(int(i), f.callRow(s, []*record.Vector{values}, int(i), args))
		}
		return results
	}
}
