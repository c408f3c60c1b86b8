package aggregate

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// sums implements sum and avg. It adds without rounding, even floats, so the order of the
// terms does not change the result.
type sums struct {
	average bool
	totals  []total
	// floats is by group id, but need only reach the last group that has a float term.
	floats []expansion
	// excess holds, by group id, the part of a sum that fits neither total.digits nor an
	// expansion.
	excess map[uint32]*excess
}

// A total is the sum of a group's decimal terms, and the count of all its terms.
type total struct {
	digits, count       int64
	scale               uint8
	hasFloat, hasExcess bool
}

// An expansion represents a number exactly as a sum of floats. Each float holds the
// rounding errors of the one before it.
type expansion [3]float64

type excess struct {
	value big.Rat
	scale int
}

func (s *sums) Grow(n int) { s.totals = keys.GrowLen(s.totals, n) }

func (s *sums) Size() int {
	const excessSize = 160
	return cap(s.totals)*unchecked.SizeOf[total]() + cap(s.floats)*unchecked.SizeOf[expansion]() + len(s.excess)*excessSize
}

func (s *sums) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	groups, v := splitMisfits(a, groups, arguments[0], s.addValue)
	if v.Kind == record.Float {
		s.addFloats(groups, v.Floats)
		return
	}
	totals, digits, scales := s.totals, v.Ints[:len(groups)], v.Scales[:len(groups)]
	for i, group := range groups {
		t := &totals[group]
		t.count++
		if !t.add(digits[i], int(scales[i])) {
			s.addDecimal(group, digits[i], int(scales[i]))
		}
	}
}

func (s *sums) addValue(group uint32, v record.Value) {
	s.totals[group].count++
	switch v.Kind() {
	case record.Decimal:
		s.addDecimal(group, v.Digits(), v.Scale())
	case record.Float:
		s.addFloat(group, v.Float())
	default:
		s.addExcess(group, v.Rat(), v.Scale())
	}
}

// addFloats is addFloat for many terms. Two floats nearly always hold the sum, so it adds to
// those without the branches that the processor could not predict.
func (s *sums) addFloats(groups []uint32, terms []float64) {
	s.floats = keys.GrowLen(s.floats, len(s.totals))
	totals, floats := s.totals, s.floats
	for i, x := range terms {
		t, e := &totals[groups[i]], &floats[groups[i]]
		t.count, t.hasFloat = t.count+1, true
		high, rest := twoSum(e[0], x)
		low, rest := twoSum(e[1], rest)
		if rest == 0 && math.Abs(high) < safeFloat {
			e[0], e[1] = high, low
		} else {
			s.addFloat(groups[i], x)
		}
	}
}

// add is the fast path. It reports false, and adds nothing, if the scale differs or the
// sum would overflow.
func (t *total) add(digits int64, scale int) bool {
	if t.digits == 0 { // as it is for a new group, so that needs no call
		t.scale = max(t.scale, uint8(scale))
	}
	sum := t.digits + digits
	if int(t.scale) != scale || (sum^t.digits)&(sum^digits) < 0 {
		return false
	}
	t.digits = sum
	return true
}

func (t *total) decimal() record.Value { return record.NewDecimal(t.digits, int(t.scale)) }

func (s *sums) addDecimal(group uint32, digits int64, scale int) {
	t := &s.totals[group]
	if sum := record.Add(t.decimal(), record.NewDecimal(digits, scale)); sum.Kind() == record.Decimal {
		digits, scale = sum.Digits(), sum.Scale()
	} else {
		s.addExcess(group, t.decimal().Rat(), int(t.scale))
	}
	t.digits, t.scale = digits, uint8(scale)
}

// safeFloat is a size of which no realistic number of terms can overflow.
const safeFloat = 1e280

// twoSum returns a + b, and its rounding error.
func twoSum(a, b float64) (sum, rest float64) {
	sum = a + b
	taken := sum - a
	return sum, (a - (sum - taken)) + (b - taken)
}

// add adds x, and returns the part of it that the expansion could not hold.
func (e *expansion) add(x float64) float64 {
	for k := 0; k < len(e) && x != 0 && math.Abs(x) < safeFloat; k++ {
		e[k], x = twoSum(e[k], x)
	}
	return x
}

func (s *sums) addFloat(group uint32, x float64) {
	if t := &s.totals[group]; !t.hasFloat {
		t.hasFloat, s.floats = true, keys.GrowLen(s.floats, int(group)+1)
	}
	if rest := s.floats[group].add(x); rest != 0 {
		s.addExcess(group, new(big.Rat).SetFloat64(rest), 0)
	}
}

func (s *sums) addExcess(group uint32, value *big.Rat, scale int) {
	if s.excess == nil {
		s.excess = map[uint32]*excess{}
	}
	if t := &s.totals[group]; !t.hasExcess {
		t.hasExcess, s.excess[group] = true, new(excess)
	}
	e := s.excess[group]
	e.value.Add(&e.value, value)
	e.scale = max(e.scale, scale)
}

func (s *sums) Merge(groups []uint32, other States, otherIDs []uint32) {
	o := other.(*sums)
	for i, group := range groups {
		t, from := &s.totals[group], o.totals[otherIDs[i]]
		t.count += from.count
		if !t.add(from.digits, int(from.scale)) {
			s.addDecimal(group, from.digits, int(from.scale))
		}
		if from.hasFloat {
			for _, part := range o.floats[otherIDs[i]] {
				s.addFloat(group, part)
			}
		}
		if from.hasExcess {
			e := o.excess[otherIDs[i]]
			s.addExcess(group, &e.value, e.scale)
		}
	}
}

func (s *sums) Result(group uint32) record.Value {
	t := &s.totals[group]
	if t.count == 0 {
		return record.Value{}
	}
	sum := s.sum(group)
	if s.average && sum.IsNumber() {
		return record.Divide(sum, record.NewInt(t.count))
	}
	return sum
}

// results returns nil unless the results are likely to be Decimals.
func (s *sums) results(a *record.Arena, groups []uint32) *record.Vector {
	if s.average || s.floats != nil {
		return nil
	}
	v := a.NewVector(record.Decimal, len(groups))
	for i, group := range groups {
		t := &s.totals[group]
		v.Ints[i], v.Scales[i] = t.digits, t.scale
		if t.count == 0 || t.hasExcess {
			v.Put(i, s.Result(group))
		}
	}
	return v
}

func (s *sums) sum(group uint32) record.Value {
	t := &s.totals[group]
	if !t.hasExcess && !t.hasFloat {
		return t.decimal()
	}
	if whole, ok := t.decimal().Int(); ok && !t.hasExcess && -1<<53 < whole && whole < 1<<53 {
		// A single floating-point addition is correctly rounded.
		if e := s.floats[group]; e.add(float64(whole)) == 0 && e[2] == 0 {
			return record.NewFloat(e[0] + e[1])
		}
	}
	if t.hasFloat {
		sum := s.fraction(group)
		return record.NewFloat(nearestRatio(sum.numerator, sum.denominator))
	}
	e, sum := s.excess[group], t.decimal().Rat()
	return record.NewExact(sum.Add(sum, &e.value), max(int(t.scale), e.scale))
}

// pair returns a group's sum as two floats that are right to 100 bits, if all of it is in its expansion.
func (s *sums) pair(group uint32) (high, low float64, ok bool) {
	if t := &s.totals[group]; !t.hasFloat || t.hasExcess || t.digits != 0 {
		return 0, 0, false
	}
	e := &s.floats[group]
	high, low = twoSum(e[0], e[1])
	return high, low + e[2], math.Abs(e[2]) <= math.Abs(high)*0x1p-50
}

// A stored total ends with a byte of these flags, followed by the parts that they name.
const (
	storedFloats = 1 << iota
	storedExcess
)

func (s *sums) Append(dst []byte, group uint32, _ bool) []byte {
	t := &s.totals[group]
	dst = append(binary.AppendVarint(binary.AppendVarint(dst, t.count), t.digits), t.scale, 0)
	flags := len(dst) - 1
	if t.hasFloat {
		dst[flags] |= storedFloats
		for _, part := range s.floats[group] {
			dst = binary.AppendUvarint(dst, math.Float64bits(part))
		}
	}
	if e := s.excess[group]; t.hasExcess {
		dst[flags] |= storedExcess
		dst = binary.AppendUvarint(varint.AppendSized(dst, e.value.String()), uint64(e.scale))
	}
	return dst
}

func (s *sums) Read(r *varint.Reader, group uint32) {
	s.totals[group] = total{count: r.Int(), digits: r.Int(), scale: uint8(r.Uint())}
	flags := r.Uint()
	if flags&storedFloats != 0 {
		s.addFloat(group, 0)
		for k := range s.floats[group] {
			s.floats[group][k] = math.Float64frombits(r.Uint())
		}
	}
	if flags&storedExcess != 0 {
		if value, ok := new(big.Rat).SetString(r.Text()); ok {
			s.addExcess(group, value, int(r.Uint()))
		} else {
			r.Fail()
		}
	}
}
