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

	// prepare, if set, is called at compile time. It may use constant arguments to set a
	// faster call, or to set eval or elements, which handle all rows at once.
	prepare  func(f *function, arguments []node) error
	eval     evalFunc
	elements func(s *scope, rows []uint32) ([]record.Value, []uint32)
}

var functions = map[string]function{}

func init() {
	for _, group := range []map[string]function{textFunctions, listFunctions, numberFunctions, timeFunctions} {
		maps.Copy(functions, group)
	}
}

func functionNames() []string { return slices.Sorted(maps.Keys(functions)) }

func (f function) param(i int) param { return f.params[min(i, len(f.params)-1)] }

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
func (f function) keepsEmptyCells() bool {
	return len(f.params) > 0 && f.params[0] == textParam && f.ifNull.IsNull()
}

// vectorize returns the function that evaluates the arguments and applies f to each row.
func (f function) vectorize(arguments []node) evalFunc {
	if f.eval != nil {
		return f.eval
	}
	keepsEmpty := f.keepsEmptyCells()
	return func(s *scope, rows []uint32) []record.Value {
		args, columns := s.Values.Take(len(arguments)), make([][]record.Value, len(arguments))
		var failed record.Value
		constantsOK := true
		for k, argument := range arguments {
			if argument.constant == nil {
				columns[k] = f.param(k).convertAll(s, argument.eval(s, rows))
				continue
			}
			args[k] = f.param(k).convert(s, *argument.constant)
			if args[k].IsNull() && f.param(k) != anyParam {
				constantsOK, failed = false, f.ifNull
			}
		}
		results := s.Values.Take(len(rows))
		for i := range results {
			result, ok := failed, constantsOK
			for k, column := range columns {
				if column == nil {
					continue
				}
				args[k] = column[i]
				if args[k].Kind() == record.Bad {
					result, ok = args[k], false
					break
				}
				if args[k].IsNull() && f.param(k) != anyParam {
					result, ok = f.ifNull, false
				}
			}
			switch {
			case !ok:
			case !keepsEmpty || !args[0].IsEmpty():
				result = f.call(s, args)
			case f.givesText:
				result = args[0] // still an empty cell, which equals both nil and ""
			default:
				result = record.Value{}
			}
			results[i] = result
		}
		return results
	}
}

func (p param) convertAll(s *scope, values []record.Value) []record.Value {
	if p == anyParam || p == textParam && !slices.ContainsFunc(values, func(v record.Value) bool { return !v.IsText() }) {
		return values
	}
	if p == numberParam {
		return s.Numbers(s.Arena, values)
	}
	converted := s.Values.Take(len(values))
	for i, value := range values {
		converted[i] = p.convert(s, value)
	}
	return converted
}

// clampedInt returns a wholeParam argument as an int, clamped so that arithmetic on it
// cannot overflow.
func clampedInt(v record.Value) int {
	const limit = 1 << 30
	return int(max(-limit, min(v.Float(), limit)))
}
