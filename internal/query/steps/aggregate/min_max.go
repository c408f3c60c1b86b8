package aggregate

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// extremes implements min and max. It keeps a group's best decimal, float and other value
// apart, each in the form that compares fastest. Each of the three is empty until it is needed,
// and then has all groups.
type extremes struct {
	better   int // -1 for min, 1 for max
	groups   int
	decimals []packedDecimal
	floats   []uint64 // see floatRank; 0 for none
	others   valueStore
	// times and texts have the ranks of the best that Add has seen. They only save looking at others.
	times, texts []uint64
}

// A packedDecimal has digits in its high bits, which are negated for min, and the scale plus 1
// in its low ones. So of two with one scale, the larger is better. It is 0 for none.
type packedDecimal int64

const scaleBits, scaleMask = 5, 1<<5 - 1

func (e *extremes) pack(digits int64, scale uint8) (_ packedDecimal, fits bool) {
	const limit = 1 << (62 - scaleBits)
	return packedDecimal(digits*int64(e.better)<<scaleBits | int64(scale+1)), uint64(digits+limit) < 2*limit
}

func (e *extremes) unpack(p packedDecimal) record.Value {
	return record.NewDecimal(int64(p>>scaleBits)*int64(e.better), int(p&scaleMask-1))
}

// floatRank returns a number that is larger for a better float.
func (e *extremes) floatRank(f float64) uint64 {
	bits := math.Float64bits(f * float64(e.better))
	return bits ^ (uint64(int64(bits)>>63) | 1<<63)
}

func (e *extremes) floatOf(rank uint64) record.Value {
	return record.NewFloat(math.Float64frombits(rank^(uint64(int64(^rank)>>63)|1<<63)) * float64(e.better))
}

func (e *extremes) Grow(n int) { e.groups = max(e.groups, n) }
func (e *extremes) Size() int {
	return 8*(cap(e.decimals)+cap(e.floats)+cap(e.times)+cap(e.texts)) + e.others.Size()
}

func (e *extremes) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	groups, v := splitMisfits(a, groups, arguments[0], e.offer)
	switch v.Kind {
	case record.Decimal:
		e.decimals = keys.GrowLen(e.decimals, e.groups)
		best, digits, scales := e.decimals, v.Ints[:len(groups)], v.Scales[:len(groups)]
		for i, group := range groups {
			// Taking the larger needs no branch, which the processor could not predict.
			p, fits := e.pack(digits[i], scales[i])
			known := best[group]
			if known == 0 {
				known = p
			}
			if fits && (p^known)&scaleMask == 0 {
				best[group] = max(known, p)
			} else {
				e.offer(group, v.At(i))
			}
		}
	case record.Float:
		e.floats = keys.GrowLen(e.floats, e.groups)
		for i, f := range v.Floats {
			e.floats[groups[i]] = max(e.floats[groups[i]], e.floatRank(f))
		}
	case record.Time:
		e.times = keys.GrowLen(e.times, e.groups)
		ranks := a.Ints.Take(v.Len)
		for i, micros := range v.Ints {
			ranks[i] = micros*int64(e.better) ^ math.MinInt64
		}
		e.offerBest(a, groups, v, ranks, e.times)
	case record.Cell, record.Text:
		e.texts = keys.GrowLen(e.texts, e.groups)
		ranks := a.Ints.Take(v.Len)
		for i, text := range v.Texts {
			ranks[i] = int64(record.HeadOf(text)) ^ int64(e.better>>1)
		}
		e.offerBest(a, groups, v, ranks, e.texts)
	default:
		for i, group := range groups {
			e.offerOther(group, v.At(i))
		}
	}
}

// offerBest offers the rows whose unsigned rank is the highest that their group has had.
func (e *extremes) offerBest(a *record.Arena, groups []uint32, v *record.Vector, ranks []int64, best []uint64) {
	for i, group := range groups {
		best[group] = max(best[group], uint64(ranks[i]))
	}
	rows, n := a.Rows.Take(len(groups)), 0
	for i, group := range groups {
		rows[n] = uint32(i)
		n += record.Bit(uint64(ranks[i]) == best[group])
	}
	for some := range slices.Chunk(rows[:n], 256) {
		e.others.prefetch(record.Pick(&a.Rows, groups, some))
		for _, i := range some {
			e.offerOther(groups[i], v.At(int(i)))
		}
	}
}

// offer keeps v, which is not null, if it is better than the group's current value.
func (e *extremes) offer(group uint32, v record.Value) {
	if v.Kind() == record.Decimal && !v.IsOddlySpelled() {
		if p, fits := e.pack(v.Digits(), uint8(v.Scale())); fits {
			e.offerDecimal(group, p)
			return
		}
	}
	e.offerOther(group, v)
}

func (e *extremes) offerDecimal(group uint32, p packedDecimal) {
	e.decimals = keys.GrowLen(e.decimals, e.groups)
	switch known := &e.decimals[group]; {
	case (p^*known)&scaleMask == 0:
		*known = max(*known, p)
	case *known == 0 || e.beats(e.unpack(p), e.unpack(*known)):
		*known = p
	}
}

func (e *extremes) offerOther(group uint32, v record.Value) {
	e.others.Grow(e.groups)
	if known := e.others.Result(group); v != known && e.beats(v, known) {
		e.others.set(group, v)
	}
}

// beats reports whether a is better than b, which may be null. Between equal values, such as 1.0
// and 1.00, their forms decide, so that the result does not depend on which came first.
func (e *extremes) beats(a, b record.Value) bool {
	if b.IsNull() {
		return true
	}
	sign := record.CompareSortValues(a, b)
	if sign == 0 {
		sign = cmp.Or(strings.Compare(a.String(), b.String()), cmp.Compare(keys.TypeOf(a), keys.TypeOf(b)))
	}
	return sign == e.better
}

func (e *extremes) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*extremes)
	e.others.prefetch(groups)
	if from.floats != nil {
		e.floats = keys.GrowLen(e.floats, e.groups)
	}
	for i, group := range groups {
		id := int(otherIDs[i])
		if id < len(from.decimals) && from.decimals[id] != 0 {
			e.offerDecimal(group, from.decimals[id])
		}
		if id < len(from.floats) {
			e.floats[group] = max(e.floats[group], from.floats[id])
		}
		if id < len(from.others.slots) && from.others.has(uint32(id)) {
			e.offerOther(group, from.others.Result(uint32(id)))
		}
	}
}

func (e *extremes) best(group uint32) (best record.Value) {
	id := int(group)
	if id < len(e.decimals) && e.decimals[id] != 0 {
		best = e.unpack(e.decimals[id])
	}
	if id < len(e.floats) && e.floats[id] != 0 && e.beats(e.floatOf(e.floats[id]), best) {
		best = e.floatOf(e.floats[id])
	}
	if id < len(e.others.slots) && e.others.has(group) && e.beats(e.others.Result(group), best) {
		best = e.others.Result(group)
	}
	return best
}

func (e *extremes) Result(group uint32) record.Value { return e.best(group).Original() }

// results returns nil unless the groups have had only decimals.
func (e *extremes) results(a *record.Arena, groups []uint32) *record.Vector {
	if e.floats != nil || e.others.slots != nil || len(e.decimals) < e.groups {
		return nil
	}
	v := a.NewVector(record.Decimal, len(groups))
	for i, group := range groups {
		if best := e.decimals[group]; best == 0 {
			v.Put(i, record.Value{})
		} else {
			number := e.unpack(best)
			v.Ints[i], v.Scales[i] = number.Digits(), uint8(number.Scale())
		}
	}
	return v
}

func (e *extremes) Append(dst []byte, group uint32, _ bool) []byte {
	return e.best(group).AppendStored(dst)
}

func (e *extremes) Read(r *varint.Reader, group uint32) {
	if v := record.ReadValue(r); !v.IsNull() {
		e.offer(group, v)
	}
}
