package aggregate

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// percentiles implements percentile. It keeps every number.
type percentiles struct {
	fraction float64
	groups   []sample
	numbers  int // in all groups
}

type sample struct {
	numbers []float64
	saved   int
}

func (p *percentiles) Grow(n int) { p.groups = keys.GrowLen(p.groups, n) }

// Size allows for the unused capacity of the samples.
func (p *percentiles) Size() int { return cap(p.groups)*unchecked.SizeOf[sample]() + p.numbers*12 }

func (p *percentiles) add(group uint32, numbers ...float64) {
	p.groups[group].numbers, p.numbers = append(p.groups[group].numbers, numbers...), p.numbers+len(numbers)
}

// eachFloat calls a function with each number of a vector, as a float.
func eachFloat(a *record.Arena, groups []uint32, v *record.Vector, add func(group uint32, number float64)) {
	groups, v = splitMisfits(a, groups, v, func(group uint32, value record.Value) { add(group, value.Float()) })
	for i, number := range v.AsFloats(a) {
		add(groups[i], number)
	}
}

func (p *percentiles) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	eachFloat(a, groups, arguments[0], func(group uint32, number float64) {
		s := &p.groups[group]
		s.numbers = append(s.numbers, number)
		p.numbers++
	})
}

func (p *percentiles) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*percentiles)
	for i, group := range groups {
		p.add(group, from.groups[otherIDs[i]].numbers...)
	}
}

func (p *percentiles) Result(group uint32) record.Value {
	numbers := slices.Clone(p.groups[group].numbers) // Append relies on their order
	return interpolate(p.fraction, len(numbers), func(rank int) float64 { return nth(numbers, rank) })
}

// interpolate returns a percentile of some numbers. ranked returns one by its rank from 0.
func interpolate(fraction float64, count int, ranked func(rank int) float64) record.Value {
	if count == 0 {
		return record.Value{}
	}
	rank, part := math.Modf(fraction * float64(count-1))
	lower := ranked(int(rank))
	if part == 0 {
		return record.NewFloat(lower)
	}
	return record.NewFloat(lower + float64((ranked(int(rank)+1)-lower)*part))
}

// nth returns the number that sorting would put at an index. It reorders numbers.
func nth(numbers []float64, n int) float64 {
	// Sorting bounds the time if the pivots are bad, as they are among equal numbers.
	for tries := 64; len(numbers) > 16 && tries > 0; tries-- {
		a, b, c := numbers[0], numbers[len(numbers)/2], numbers[len(numbers)-1]
		pivot, less := max(min(a, b), min(max(a, b), c)), 0
		for i, number := range numbers {
			// Swapping unconditionally avoids a branch that the processor could not predict.
			numbers[i], numbers[less] = numbers[less], number
			less += record.Bit(number < pivot)
		}
		switch {
		case less == 0:
			tries = 0
		case n < less:
			numbers = numbers[:less]
		default:
			numbers, n = numbers[less:], n-less
		}
	}
	slices.Sort(numbers)
	return numbers[n]
}

func (p *percentiles) Append(dst []byte, group uint32, whole bool) []byte {
	s := &p.groups[group]
	if whole {
		s.saved = 0
	}
	dst = binary.AppendUvarint(dst, uint64(len(s.numbers)-s.saved))
	for _, number := range s.numbers[s.saved:] {
		dst = binary.AppendUvarint(dst, math.Float64bits(number))
	}
	s.saved = len(s.numbers)
	return dst
}

func (p *percentiles) Read(r *varint.Reader, group uint32) {
	for range r.Count() {
		p.add(group, math.Float64frombits(r.Uint()))
	}
	p.groups[group].saved = len(p.groups[group].numbers)
}
