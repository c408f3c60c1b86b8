package expr

import (
	"maps"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
)

// A param is the type to which an argument is converted.
type param string

const (
	anyParam    param = "value" // not converted, and passed even if null
	textParam   param = "text"
	numberParam param = "number"
	wholeParam  param = "whole number"
	timeParam   param = "time"
	listParam   param = "list"
)

func (p param) convert(s *scope, v record.Value) record.Value {
	switch {
	case v.IsNull() || v.Kind() == record.Bad:
		return v
	case p == textParam && !v.IsText():
		return record.NewText(s.Text(v), 0)
	case p == numberParam:
		return s.Number(v)
	case p == wholeParam:
		return Whole(s.Locale, v)
	case p == timeParam:
		return s.Time(v)
	case p == listParam && v.IsEmpty():
		return record.Value{}
	case p == listParam:
		return s.list(v)
	}
	return v
}

// Whole converts v to a whole number. It returns null for a null, and Bad for any other
// value.
func Whole(locale record.Locale, v record.Value) record.Value {
	number := locale.Number(v)
	if !number.IsNumber() || number.Kind() != record.Float && number.Scale() == 0 {
		return number
	}
	if whole := record.Round(number, 0); whole.Kind() == record.Bad || record.CompareNumbers(whole, number) == 0 {
		return whole
	}
	return record.Badf("%s is not a whole number", v.Quoted())
}

func (s *scope) list(v record.Value) record.Value {
	if elements, ok := s.Elements(v); ok {
		return record.NewList(elements)
	}
	if v.Kind() == record.Bad {
		return v
	}
	return record.Badf("%s is not a list", v.Quoted())
}

// A function describes a built-in function or operator.
type function struct {
	params    []param
	optional  int  // how many of the last params may be left out
	variadic  bool // the last param may repeat
	givesText bool
	// gives, unless nil, returns the type of a result that is not text.
	gives typeRule
	// ifNull is the result when an argument that is not an anyParam is null.
	ifNull record.Value
	// call computes the result for one row. Its arguments are converted, and none is Bad.
	call func(s *scope, args []record.Value) record.Value

	// kernel, if set, is a faster call for all rows at once. It returns nil if it has no loop for
	// the kinds of the arguments. call then does the rows that are misfits in those or in the result.
	kernel kernel

	// prepare, if set, is called at compile time. It may use constant arguments to set a
	// faster call, or to set eval or elements, which handle all rows at once.
	prepare  func(f *function, arguments []node) error
	eval     evalFunc
	elements func(s *scope, rows []uint32) (*record.Vector, []uint32)
}

var functions = map[string]function{}

func init() {
	for _, group := range []map[string]function{textFunctions, listFunctions, numberFunctions, timeFunctions} {
		maps.Copy(functions, group)
	}
}

// otherSpellings has the equivalents of functions that are familiar from SQL and Spark.
var otherSpellings = map[string]string{
	"coalesce": "a ?? b", "ifnull": "a ?? b", "nvl": "a ?? b", "if": "condition ? a : b", "concat": "a + b", "length": "len(x)",
	"median": "percentile(x, 0.5) in --agg", "mean": "avg(x) in --agg", "collect_list": "collect(x) in --agg",
}

func functionNames() []string { return slices.Sorted(maps.Keys(functions)) }

func (f *function) param(i int) param { return f.params[min(i, len(f.params)-1)] }

func (f function) signature() string {
	names := make([]string, len(f.params))
	for i, p := range f.params {
		names[i] = string(p)
		if i >= len(f.params)-f.optional {
			names[i] = "optional " + names[i]
		}
	}
	if f.variadic {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

// keepsEmptyCells reports whether an empty cell as the first argument gives a null.
// That holds for the functions of a text, except for tests such as hasPrefix.
func (f *function) keepsEmptyCells() bool {
	return len(f.params) > 0 && f.params[0] == textParam && f.ifNull.IsNull()
}

// vectorize returns the function that evaluates the arguments and applies f to each row.
func (f function) vectorize(arguments []node) evalFunc {
	if f.eval != nil {
		return f.eval
	}
	return func(s *scope, rows []uint32) *record.Vector {
		vectors, args := make([]*record.Vector, len(arguments)), s.Values.Take(len(arguments))
		for k, argument := range arguments {
			if argument.constant == nil {
				vectors[k] = f.param(k).convertAll(s, argument.eval(s, rows))
			} else {
				vectors[k] = s.Repeat(f.param(k).convert(s, *argument.constant), len(rows))
			}
		}
		if f.kernel != nil {
			if results := f.kernel(s, vectors); results != nil {
				for _, i := range s.misfits(append(vectors, results)...) {
					results.Put(int(i), f.callRow(s, vectors, int(i), args))
				}
				return results
			}
		}
		results := s.Values.Take(len(rows))
		for i := range results {
			results[i] = f.callRow(s, vectors, i, args)
		}
		return s.Unbox(results)
	}
}

// callRow applies f to one row. args is room for its arguments.
func (f *function) callRow(s *scope, vectors []*record.Vector, i int, args []record.Value) record.Value {
	hasNull := false
	for k, vector := range vectors {
		args[k] = vector.At(i)
		if args[k].Kind() == record.Bad {
			return args[k]
		}
		hasNull = hasNull || args[k].IsNull() && f.param(k) != anyParam
	}
	switch {
	case hasNull:
		return f.ifNull
	case len(args) == 0 || !args[0].IsEmpty() || !f.keepsEmptyCells():
		return f.call(s, args)
	case f.givesText:
		return args[0] // still an empty cell, which equals both nil and ""
	}
	return record.Value{}
}

// misfits returns the rows that are misfits in any of the vectors.
func (s *scope) misfits(vectors ...*record.Vector) (indexes []uint32) {
	for _, vector := range vectors {
		indexes = append(indexes, vector.Misfits(s.Arena)...)
	}
	return indexes
}

func (p param) convertAll(s *scope, v *record.Vector) *record.Vector {
	convert := func(value record.Value) record.Value { return p.convert(s, value) }
	switch {
	case p == anyParam:
		return v
	case p == textParam && v.IsText():
		return v.MapMisfits(s.Arena, convert)
	case p == numberParam:
		return s.NumberVector(s.Arena, v)
	case p == timeParam:
		return s.TimeVector(s.Arena, v)
	}
	return v.Map(s.Arena, convert)
}

// clampedInt returns a wholeParam argument as an int, clamped so that arithmetic on it
// cannot overflow.
func clampedInt(v record.Value) int {
	const limit = 1 << 30
	if v.Kind() == record.Decimal && v.Scale() == 0 {
		return int(max(-limit, min(v.Digits(), limit)))
	}
	return int(max(-limit, min(v.Float(), limit)))
}
