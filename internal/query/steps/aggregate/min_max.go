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

const scaleBits, scaleMask, packLimit = 5, 1<<5 - 1, 1 << (62 - 5)

func (e *extremes) pack(digits int64, scale uint8) (_ packedDecimal, fits bool) {
	return packedDecimal(digits*int64(e.better)<<scaleBits | int64(scale+1)), uint64(digits+packLimit) < 2*packLimit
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
		for i := 0; i < len(groups); i++ {
			i += e.addDecimals(groups[i:], v.Ints[i:], v.Scales[i:])
			if i < len(groups) {
				e.offer(groups[i], v.At(i))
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

// addDecimals is the fast path. It stops at a number that does not fit, or has another scale than
// its group's best, and returns how many it has added. It calls nothing, so all stays in registers.
func (e *extremes) addDecimals(groups []uint32, digits []int64, scales []uint8) int {
	best, factor, digits, scales := e.decimals, int64(e.better)<<scaleBits, digits[:len(groups)], scales[:len(groups)]
	for i, group := range groups {
		// Taking the larger needs no branch, which the processor could not predict.
		p, known := packedDecimal(digits[i]*factor+int64(scales[i])+1), best[group]
		if known == 0 {
			known = p
		}
		if uint64(digits[i]+packLimit)/(2*packLimit)|uint64(p^known)&scaleMask != 0 {
			return i
		}
		best[group] = max(known, p)
	}
	return len(groups)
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
	if a.IsText() && b.IsText() && a.Text() != b.Text() {
		return strings.Compare(a.Text(), b.Text()) == e.better
	}
	sign := record.CompareSortValues(a, b)
	if sign == 0 {
		sign = cmp.Or(strings.Compare(a.String(), b.String()), cmp.Compare(keys.TypeOf(a), keys.TypeOf(b)))
	}
	return sign == e.better
}

func (e *extremes) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*extremes)
	if from.decimals != nil {
		e.mergeDecimals(groups, from.decimals, otherIDs)
	}
	if from.floats == nil && from.others.slots == nil {
		return
	}
	e.others.prefetch(groups)
	if from.floats != nil {
		e.floats = keys.GrowLen(e.floats, e.groups)
	}
	for i, group := range groups {
		id := int(otherIDs[i])
		if id < len(from.floats) {
			e.floats[group] = max(e.floats[group], from.floats[id])
		}
		if id < len(from.others.slots) && from.others.has(uint32(id)) {
			e.offerOther(group, from.others.Result(uint32(id)))
		}
	}
}

func (e *extremes) mergeDecimals(groups []uint32, from []packedDecimal, otherIDs []uint32) {
	e.decimals = keys.GrowLen(e.decimals, e.groups)
	best := e.decimals
	for i, group := range groups {
		switch id := otherIDs[i]; {
		case int(id) >= len(from) || from[id] == 0:
		case (from[id]^best[group])&scaleMask == 0:
			best[group] = max(best[group], from[id])
		default:
			e.offerDecimal(group, from[id])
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
