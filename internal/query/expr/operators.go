package expr

import (
	"math"
	"strings"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

var not = function{params: []param{anyParam}, gives: always(types.Bool), call: func(s *scope, args []record.Value) record.Value {
	truth := s.Bool(args[0])
	if truth.Kind() == record.Bad {
		return truth
	}
	return record.NewBool(!truth.IsTrue())
}, kernel: func(s *scope, args []*record.Vector) *record.Vector {
	if args[0].Kind != record.Bool {
		return nil
	}
	opposites := s.NewVector(record.Bool, args[0].Len)
	for i, truth := range args[0].Bools {
		opposites.Bools[i] = !truth
	}
	return opposites
}}

var unaryOperators = map[string]function{
	"not": not, "!": not,
	"+": ofNumber(func(n record.Value) record.Value { return n }).withKernel(func(s *scope, args []*record.Vector) *record.Vector { return args[0].Clone(s.Arena) }),
	"-": ofNumber(negate).withKernel(rowKernel(false, negate)),
}

var binaryOperators = map[string]function{
	"+":  {params: []param{anyParam, anyParam}, gives: plusType, call: plus, kernel: sumKernel(1)},
	"-":  {params: []param{anyParam, anyParam}, gives: additionType, call: minus, kernel: sumKernel(-1)},
	"*":  ofNumbers(record.Multiply).giving(productType).withKernel(numbersKernel(record.MultiplyVectors)),
	"/":  ofNumbers(record.Divide).giving(always(types.Double)).withKernel(numbersKernel(record.DivideVectors)),
	"%":  ofNumbers(record.Remainder).withKernel(numbersKernel(record.RemainderVectors)),
	"**": raise, "^": raise,
	"contains": contains, "startsWith": textPredicate(strings.HasPrefix), "endsWith": textPredicate(strings.HasSuffix),
	"matches": matches,
}

func ofNumber(f func(record.Value) record.Value) function {
	return function{params: []param{numberParam}, gives: widened, call: func(_ *scope, args []record.Value) record.Value { return f(args[0]) }}
}

func ofNumbers(f func(a, b record.Value) record.Value) function {
	return function{params: []param{numberParam, numberParam}, gives: widened, call: func(_ *scope, args []record.Value) record.Value { return f(args[0], args[1]) }}
}

// textPredicate returns a function that tests two texts. It is false if either is null.
func textPredicate(holds func(text, part string) bool) function {
	return function{params: []param{textParam, textParam}, ifNull: record.NewBool(false), gives: always(types.Bool), call: func(_ *scope, args []record.Value) record.Value {
		return record.NewBool(holds(args[0].Text(), args[1].Text()))
	}, kernel: func(s *scope, args []*record.Vector) *record.Vector {
		if !args[0].IsText() || !args[1].IsText() {
			return nil
		}
		results := s.NewVector(record.Bool, args[0].Len)
		for i, text := range args[0].Texts {
			results.Bools[i] = holds(text, args[1].Texts[i])
		}
		return results
	}}
}

// contains has a fast path for a column that can search many rows at once.
var contains = func() function {
	f := textPredicate(simd.Contains)
	f.prepare = func(f *function, arguments []node) error {
		text, part, byRow := arguments[0], arguments[1].constant, f.vectorize(arguments)
		if text.column == nil || part == nil || !part.IsText() {
			return nil
		}
		f.eval = func(s *scope, rows []uint32) *record.Vector {
			if column, ok := text.column(s).(record.Searchable); ok {
				return column.Contains(s.Arena, rows, part.Text())
			}
			return byRow(s, rows)
		}
		return nil
	}
	return f
}()

func negate(n record.Value) record.Value { return record.Multiply(n, record.NewInt(-1)) }

const maxExactExponent = 64

var raise = func() function {
	f := ofNumbers(power)
	f.prepare = preparePower
	return f
}()

// power implements **. It is exact for small whole exponents.
func power(base, exponent record.Value) record.Value {
	times, whole := exponent.Int()
	if !whole || times < 0 || times > maxExactExponent {
		return record.NewFloat(math.Pow(base.Float(), exponent.Float()))
	}
	result := record.NewInt(1)
	for ; times > 0 && result.Kind() != record.Bad; times-- {
		result = record.Multiply(result, base)
	}
	return result
}

// concat is + where one side is known to be text. A null adds nothing.
var concat = function{params: []param{anyParam, anyParam}, givesText: true, call: joinTexts, kernel: concatKernel}

func joinTexts(s *scope, args []record.Value) record.Value {
	return record.NewText(s.Keep(args[1].AppendText(args[0].AppendText(s.Buffer()))), 0)
}

// plus is + where the types are known only at run time. A JSON string is concatenated,
// unless it holds a number and the other side is a number.
func plus(s *scope, args []record.Value) record.Value {
	a, b := args[0], args[1]
	if a.IsText() && b.IsText() && (a.Kind() == record.Text || b.Kind() == record.Text) {
		return joinTexts(s, args)
	}
	sum := s.arithmetic(a, b, record.Add)
	if sum.Kind() == record.Bad && (a.Kind() == record.Text && !s.isValue(a) || b.Kind() == record.Text && !s.isValue(b)) {
		return joinTexts(s, args)
	}
	return sum
}

func minus(s *scope, args []record.Value) record.Value {
	return s.arithmetic(args[0], args[1], record.Subtract)
}

func (s *scope) isValue(v record.Value) bool {
	_, isNumber := s.TryNumber(v)
	_, isTime := s.TryTime(v)
	return isNumber || isTime
}

// operand returns v as a number or, failing that, a time.
func (s *scope) operand(v record.Value) record.Value {
	if v.Kind() == record.Time {
		return s.Time(v)
	}
	if !v.IsText() {
		return s.Number(v)
	}
	if number, ok := s.TryNumber(v); ok {
		return number
	}
	if moment, ok := s.TryTime(v); ok {
		return moment
	}
	return s.Number(v)
}

// arithmetic adds or subtracts numbers, or seconds and times.
func (s *scope) arithmetic(a, b record.Value, op func(a, b record.Value) record.Value) record.Value {
	a, b = s.operand(a), s.operand(b)
	switch {
	case a.IsNumber() && b.IsNumber():
		return op(a, b)
	case a.Kind() == record.Bad || a.IsNull() && b.Kind() != record.Bad:
		return a
	case b.Kind() == record.Bad || b.IsNull():
		return b
	}
	subtracts := op(record.NewInt(0), record.NewInt(1)).Digits() < 0
	switch result := op(seconds(a), seconds(b)); {
	case a.Kind() == b.Kind() && subtracts:
		return record.WithoutZeros(result)
	case a.Kind() != b.Kind() && (b.IsNumber() || !subtracts) && result.Kind() != record.Bad:
		return record.EpochTime(result, record.NewInt(1e6))
	}
	return record.Badf("%s and %s cannot be combined so: a time takes a number of seconds", a.Quoted(), b.Quoted())
}

func seconds(v record.Value) record.Value {
	if v.Kind() == record.Time {
		return record.WithoutZeros(record.NewDecimal(v.Micros(), 6))
	}
	return v
}
