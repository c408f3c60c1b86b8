package expr

import (
	"encoding/binary"
	"math/big"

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

func numberKernel(holds outcome, literal record.Value) literalKernel {
	// For each scale, bounds has the literal's digits rounded down, and the operator that gives
	// the same result with those.
	var bounds [32]struct {
		digits int64
		holds  outcome
	}
	scaled, fits := literal.Rat(), 0
	for ; fits <= 18 && literal.Kind() != record.Float; fits++ {
		floor := new(big.Int).Div(scaled.Num(), scaled.Denom())
		if !floor.IsInt64() {
			break
		}
		bounds[fits].digits, bounds[fits].holds = floor.Int64(), holds
		if !scaled.IsInt() { // digits equal to the floor are less than the literal
			bounds[fits].holds = holds&^equal | holds&less<<1
		}
		scaled.Mul(scaled, big.NewRat(10, 1))
	}
	return func(s *scope, v *record.Vector, results []bool) (others []uint32) {
		if v.IsText() {
			v = s.NumberVector(s.Arena, v)
		}
		switch {
		case !v.IsNumber():
			return s.Sequence(v.Len)
		case v.Kind == record.Float || literal.Kind() == record.Float:
			bound := literal.Float()
			for i, f := range v.AsFloats(s.Arena) {
				results[i] = holdsFor(holds, f, bound)
			}
			return v.Misfits(s.Arena)
		}
		others = v.Misfits(s.Arena)
		scales, results := v.Scales[:len(v.Ints)], results[:len(v.Ints)]
		for i, digits := range v.Ints {
			bound := &bounds[scales[i]&31]
			results[i] = holdsFor(bound.holds, digits, bound.digits)
			if int(scales[i]) >= fits {
				others = append(others, uint32(i))
			}
		}
		return others
	}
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
		for i, moment := range times.Ints {
			results[i] = holdsFor(holds, moment, micros)
		}
		return times.Misfits(s.Arena)
	}
}

// textKernel is == or != with a text. It compares lengths and first bytes without a branch,
// which the processor could not predict.
func textKernel(literal string, wantSame bool) literalKernel {
	var head [8]byte
	short := copy(head[:], literal) == len(literal)
	want, mask := binary.LittleEndian.Uint64(head[:]), uint64(1)<<(8*min(len(literal), 8))-1
	return func(s *scope, v *record.Vector, results []bool) []uint32 {
		if !v.IsText() {
			return s.Sequence(v.Len)
		}
		results = results[:len(v.Texts)]
		for i, text := range v.Texts {
			word, ok := unchecked.Peek8(text)
			same := (word^want)&mask|uint64(len(text)^len(literal)) == 0
			if !ok || !short && same {
				same = text == literal
			}
			results[i] = same == wantSame
		}
		return v.Misfits(s.Arena)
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
