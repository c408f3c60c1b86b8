package expr

import (
	"math"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

var numberFunctions = map[string]function{
	"number": unaryOperators["+"],
	"float":  ofFloat(func(x float64) float64 { return x }),
	"int":    toWhole(func(n record.Value) record.Value { return roundToward(n, -sign(n)) }),
	"floor":  toWhole(func(n record.Value) record.Value { return roundToward(n, -1) }),
	"ceil":   toWhole(func(n record.Value) record.Value { return roundToward(n, 1) }),
	"abs":    ofNumber(abs).withKernel(rowKernel(false, abs)),
	"round": {params: []param{numberParam, wholeParam}, optional: 1, prepare: prepareRound, call: func(_ *scope, args []record.Value) record.Value {
		if len(args) == 1 {
			return record.Round(args[0], 0)
		}
		if clampedInt(args[1]) < 0 {
			return record.Badf("round takes 0 or more decimal places")
		}
		return record.Round(args[0], clampedInt(args[1]))
	}},
	"sqrt": ofFloat(math.Sqrt), "log": ofFloat(math.Log), "log10": ofFloat(math.Log10), "exp": ofFloat(math.Exp),
	"min": extreme(less), "max": extreme(greater),
	"bool": {params: []param{anyParam}, gives: always(types.Bool), call: func(s *scope, args []record.Value) record.Value { return s.Bool(args[0]) }},
	"is_number": {params: []param{anyParam}, gives: always(types.Bool), call: func(s *scope, args []record.Value) record.Value {
		if args[0].IsText() {
			_, ok := s.TryNumber(args[0])
			return record.NewBool(ok)
		}
		return record.NewBool(args[0].IsNumber())
	}},
}

func ofFloat(f func(float64) float64) function {
	return ofNumber(func(n record.Value) record.Value { return record.NewFloat(f(n.Float())) }).giving(always(types.Double)).
		withKernel(func(s *scope, args []*record.Vector) *record.Vector {
			if !args[0].IsNumber() {
				return nil
			}
			return record.MapFloats(s.Arena, args[0], f)
		})
}

func toWhole(f func(record.Value) record.Value) function {
	return ofNumber(f).giving(always(types.Int64)).withKernel(rowKernel(true, f))
}

func abs(n record.Value) record.Value { return record.Multiply(n, record.NewInt(int64(sign(n)))) }

func sign(n record.Value) int {
	if n.Kind() == record.Decimal {
		return record.Bit(n.Digits() > 0) - record.Bit(n.Digits() < 0)
	}
	return record.CompareNumbers(n, record.NewInt(0))
}

// roundToward returns the nearest whole number at or above n if direction is 1, or at or below if -1.
func roundToward(n record.Value, direction int) record.Value {
	if n.Kind() == record.Float && math.Abs(n.Float()) < 1e15 {
		return record.NewInt(int64(direction) * int64(math.Ceil(float64(direction)*n.Float())))
	}
	nearest := record.Round(n, 0)
	if nearest.Kind() != record.Bad && direction != 0 && record.CompareNumbers(nearest, n) == -direction {
		return record.Add(nearest, record.NewInt(int64(direction)))
	}
	return nearest
}

// extreme returns the function min or max. It skips nulls, as the aggregates of the same
// names do.
func extreme(better outcome) function {
	return function{params: []param{anyParam, anyParam}, variadic: true, gives: extremeType, call: func(s *scope, args []record.Value) (best record.Value) {
		for _, value := range args {
			value = s.operand(value)
			if value.IsNull() {
				continue
			}
			got, bad := s.compare(value, best)
			if got == 0 {
				return bad
			}
			if got == better || got == unordered {
				best = value
			}
		}
		return best
	}}
}
