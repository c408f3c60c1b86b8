package aggregate

import (
	"math/big"

	"github.com/streamer/streamer/internal/query/record"
)

// A fraction is an exact number. Unlike a big.Rat it is never reduced, which would take most of
// the time.
type fraction struct{ numerator, denominator *big.Float }

// exact returns a zero with which sums and products are never rounded.
func exact() *big.Float { return new(big.Float).SetPrec(big.MaxPrec) }

func exactInt(n int64) *big.Float { return exact().SetInt64(n) }

func product(first, second *big.Float, more ...*big.Float) *big.Float {
	result := exact().Mul(first, second)
	for _, factor := range more {
		result.Mul(result, factor)
	}
	return result
}

func (f *fraction) add(numerator, denominator *big.Float) {
	f.numerator.Add(f.numerator.Mul(f.numerator, denominator), product(numerator, f.denominator))
	f.denominator.Mul(f.denominator, denominator)
}

// fraction returns a group's sum.
func (s *sums) fraction(group uint32) fraction {
	t, sum := &s.totals[group], fraction{exact(), exactInt(1)}
	if t.hasFloat {
		for _, part := range s.floats[group] {
			if part != 0 {
				sum.numerator.Add(sum.numerator, big.NewFloat(part))
			}
		}
	}
	if t.digits != 0 {
		sum.add(exactInt(t.digits), exactInt(record.PowerOfTen(t.scale)))
	}
	if e := s.excess[group]; t.hasExcess {
		sum.add(exact().SetInt(e.value.Num()), exact().SetInt(e.value.Denom()))
	}
	return sum
}

// nearestRatio returns the nearest float to a ÷ b.
func nearestRatio(a, b *big.Float) float64 {
	nearest, _ := new(big.Float).SetPrec(53).Quo(a, b).Float64()
	return nearest
}
