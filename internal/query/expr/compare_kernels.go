package expr

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// This file has the loops that compare typed vectors. Each sets results for the rows that it
// can decide, and returns the indexes of the others, which need the rules of compare.go.

// A literalKernel compares a vector to a constant.
type literalKernel func(s *scope, v *record.Vector, results []bool) (others []uint32)

func literalKernelFor(locale record.Locale, holds outcome, literal record.Value) literalKernel {
	moment, isDate := dateLiteral(locale, literal, holds.orders())
	switch {
	case literal.IsNumber():
		return numberKernel(holds, literal)
	case isDate || literal.Kind() == record.Time:
		return timeKernel(holds, locale.Time(moment).Micros())
	case literal.IsText() && !holds.orders():
		return textKernel(literal.Text(), holds == equal)
	case literal.IsNull() && !holds.orders():
		return nullKernel(holds == equal)
	}
	return func(s *scope, v *record.Vector, _ []bool) []uint32 { return s.Sequence(v.Len) }
}

// holdsFor applies the operator without a branch, which the processor could not predict.
func holdsFor[T int64 | float64](holds outcome, a, b T) bool {
	return holds>>(uint(1+record.Bit(a > b)-record.Bit(a < b))&3)&1 != 0
}

// An interval is a comparison with a constant: it holds for the numbers from first to first+span,
// or for the others if outside is set. That takes one test and no branch.
type interval struct {
	first   int64
	span    uint64
	outside bool
}

// intervalOf returns the interval for an operator and a constant.
func intervalOf(holds outcome, constant int64) interval {
	switch holds &^ unordered {
	case equal, less | greater:
		return interval{constant, 0, holds&equal == 0}
	case greater | equal, less:
		return interval{constant, uint64(math.MaxInt64 - constant), holds&equal == 0}
	case less | equal, greater:
		return interval{math.MinInt64, uint64(constant - math.MinInt64), holds&equal == 0}
	}
	return interval{0, math.MaxUint64, holds&equal == 0}
}

func (in interval) test(numbers []int64, results []bool) {
	results = results[:len(numbers)]
	for i, number := range numbers {
		results[i] = uint64(number-in.first) <= in.span != in.outside
	}
}

// A numberLiteral is a number to compare with.
type numberLiteral struct {
	holds outcome
	value record.Value
	// byScale has the test for the digits of a decimal, for the scales at which the literal's fit.
	byScale []interval
}

func numberKernel(holds outcome, value record.Value) literalKernel {
	l := &numberLiteral{holds: holds, value: value}
	for scaled := value.Rat(); len(l.byScale) <= 18 && value.Kind() != record.Float; scaled.Mul(scaled, big.NewRat(10, 1)) {
		floor, holds := new(big.Int).Div(scaled.Num(), scaled.Denom()), holds
		if !floor.IsInt64() {
			break
		}
		if !scaled.IsInt() { // digits equal to the floor are less than the literal
			holds = holds&^equal | holds&less<<1
		}
		l.byScale = append(l.byScale, intervalOf(holds, floor.Int64()))
	}
	return l.compare
}

func (l *numberLiteral) compare(s *scope, v *record.Vector, results []bool) (others []uint32) {
	if v.IsText() {
		v = s.NumberVector(s.Arena, v)
	}
	if !v.IsNumber() {
		return s.Sequence(v.Len)
	}
	others = v.Misfits(s.Arena)
	switch {
	case v.Kind == record.Float || l.value.Kind() == record.Float:
		holds, bound := l.holds, l.value.Float()
		for i, f := range v.AsFloats(s.Arena) {
			results[i] = holdsFor(holds, f, bound)
		}
	case v.Len > 0 && int(v.Scales[0]) < len(l.byScale) && simd.AllEqual(v.Scales):
		l.byScale[v.Scales[0]].test(v.Ints, results)
	default:
		for i, scale := range v.Scales {
			if int(scale) >= len(l.byScale) {
				others = append(others, uint32(i))
				continue
			}
			in := &l.byScale[scale]
			results[i] = uint64(v.Ints[i]-in.first) <= in.span != in.outside
		}
	}
	return others
}

// nullKernel is == or != with nil.
func nullKernel(wantNull bool) literalKernel {
	return func(s *scope, v *record.Vector, results []bool) []uint32 {
		record.Fill(results, !wantNull)
		for i := 0; i < v.Len && v.Kind == record.Cell; i++ {
			results[i] = v.Texts[i] == "" == wantNull
		}
		return v.Misfits(s.Arena)
	}
}

func timeKernel(holds outcome, micros int64) literalKernel {
	return func(s *scope, v *record.Vector, results []bool) []uint32 {
		times := s.TimeVector(s.Arena, v)
		intervalOf(holds, micros).test(times.Ints, results)
		return times.Misfits(s.Arena)
	}
}

// textKernel is == or != with a text.
func textKernel(literal string, wantSame bool) literalKernel {
	return func(s *scope, v *record.Vector, results []bool) []uint32 {
		if !v.IsText() {
			return s.Sequence(v.Len)
		}
		compareTexts(v.Texts, literal, wantSame, results)
		return v.Misfits(s.Arena)
	}
}

// compareTexts compares lengths and first bytes without a branch, which the processor could not predict.
func compareTexts(texts []string, literal string, wantSame bool, results []bool) {
	var head [8]byte
	short := copy(head[:], literal) == len(literal)
	want, mask := binary.LittleEndian.Uint64(head[:]), uint64(1)<<(8*min(len(literal), 8))-1
	results = results[:len(texts)]
	for i, text := range texts {
		word, ok := unchecked.Peek8(text)
		same := (word^want)&mask|uint64(len(text)^len(literal)) == 0
		if !ok || !short && same {
			same = text == literal
		}
		results[i] = same == wantSame
	}
}

func (s *scope) compareVectors(holds outcome, a, b *record.Vector, results []bool) (others []uint32) {
	if a.Kind == record.Time || b.Kind == record.Time {
		x, y := s.TimeVector(s.Arena, a), s.TimeVector(s.Arena, b)
		for i, moment := range x.Ints {
			results[i] = holdsFor(holds, moment, y.Ints[i])
		}
		return s.misfits(a, b, x, y)
	}
	x, y := s.Operands(s.Arena, a), s.Operands(s.Arena, b)
	switch {
	case !x.IsNumber() || !y.IsNumber():
		return s.Sequence(a.Len)
	case x.Kind == record.Float || y.Kind == record.Float:
		right := y.AsFloats(s.Arena)
		for i, left := range x.AsFloats(s.Arena) {
			results[i] = holdsFor(holds, left, right[i])
		}
	default:
		differences := record.AddVectors(s.Arena, x, y, -1)
		for i, difference := range differences.Ints {
			results[i] = holdsFor(holds, difference, 0)
		}
		return s.misfits(x, y, differences)
	}
	return s.misfits(x, y)
}
