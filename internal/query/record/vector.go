package record

import (
	"slices"
	"strings"
)

// Mixed is the Kind of a Vector whose values are all boxed.
const Mixed = Bad + 1

// A Vector is the values of one field in some rows, in slices of their own type. A loop over
// those is several times faster than one over Values.
//
// The rows that do not have the vector's kind are misfits: nulls, Bad values, huge numbers,
// JSON members of another type. They are boxed, and their places in the typed slices are zero.
// So an operation is one loop over all rows, and then its general rule for each misfit.
//
// Only the code that made a vector may change it.
type Vector struct {
	// Kind is Cell, Text, Decimal, Float, Bool, Time or Mixed.
	Kind Kind
	Len  int

	// Texts are those of a Cell or Text. A Decimal or Time may have them too, as in
	// Value.WithText.
	Texts  []string
	Traits []Traits // of a Cell, Text or Time
	Ints   []int64  // the digits of a Decimal, or the microseconds of a Time
	Scales []uint8  // of a Decimal
	Floats []float64
	Bools  []bool

	// Misfit marks the misfits. It is nil if there have been none, and in a Mixed vector.
	Misfit []bool
	boxed  []Value // by row

	arena   *Arena
	derived *derivations // nil unless it is a shared dictionary
}

// NewVector returns a vector whose n rows the caller must set. A kind that has no typed
// slices gives a Mixed one.
func (a *Arena) NewVector(kind Kind, n int) *Vector {
	v := a.emptyVector(kind, n)
	switch kind {
	case Cell, Text:
		v.Texts, v.Traits = a.Texts.Take(n), a.Traits.Take(n)
	case Decimal:
		v.Ints, v.Scales = a.Ints.Take(n), a.Bytes.Take(n)
	case Time:
		v.Ints, v.Traits = a.Ints.Take(n), a.Traits.Take(n)
	case Float:
		v.Floats = a.floats.Take(n)
	case Bool:
		v.Bools = a.bools.Take(n)
	default:
		v.Kind, v.boxed = Mixed, a.Values.Take(n)
	}
	return v
}

func (a *Arena) emptyVector(kind Kind, n int) *Vector {
	v := &a.vectors.Take(1)[0]
	*v = Vector{Kind: kind, Len: n, arena: a}
	return v
}

// Boxed returns values as a Mixed vector. It does not copy them.
func (a *Arena) Boxed(values []Value) *Vector {
	v := a.emptyVector(Mixed, len(values))
	v.boxed = values
	return v
}

// TextVector returns texts as a Text vector. It does not copy them.
func (a *Arena) TextVector(texts []string) *Vector {
	v := a.emptyVector(Text, len(texts))
	v.Texts, v.Traits = texts, a.Traits.Take(len(texts))
	clear(v.Traits)
	return v
}

// Unbox returns values as a vector of the kind of the first that is not null.
func (a *Arena) Unbox(values []Value) *Vector {
	first := slices.IndexFunc(values, func(v Value) bool { return !v.IsNull() })
	if first < 0 || values[first].kind == Big || values[first].kind > Time {
		return a.Boxed(values)
	}
	v := a.vectorFor(values[first], len(values))
	if v.IsText() {
		texts, traits := v.Texts[:len(values)], v.Traits[:len(values)]
		for i := range values {
			texts[i], traits[i] = values[i].text, Traits(values[i].attr)
			if values[i].kind != v.Kind {
				v.Put(i, values[i])
			}
		}
		return v
	}
	for i := range values {
		v.Put(i, values[i])
	}
	return v
}

// vectorFor returns a NewVector for values that are like a given one.
func (a *Arena) vectorFor(value Value, n int) *Vector {
	v := a.NewVector(value.kind, n)
	if value.text != "" && (v.Kind == Decimal || v.Kind == Time) {
		v.Texts = a.Texts.Take(n)
	}
	return v
}

// NewVectorLike returns a NewVector that can hold the rows of another unboxed.
func (a *Arena) NewVectorLike(other *Vector, n int) *Vector {
	v := a.NewVector(other.Kind, n)
	if other.Texts != nil && v.Texts == nil {
		v.Texts = a.Texts.Take(n)
	}
	return v
}

// Repeat returns a vector that has one value n times.
func (a *Arena) Repeat(value Value, n int) *Vector {
	v := a.vectorFor(value, n)
	if n > 0 {
		v.Put(0, value)
		fillAll(v.Texts)
		fillAll(v.Traits)
		fillAll(v.Ints)
		fillAll(v.Scales)
		fillAll(v.Floats)
		fillAll(v.Bools)
		fillAll(v.Misfit)
		fillAll(v.boxed)
	}
	return v
}

// fillAll copies the first element, if there is one, to all others.
func fillAll[T any](s []T) {
	for done := 1; done < len(s); done *= 2 {
		copy(s[done:], s[:done])
	}
}

// Fill sets all elements to one value.
func Fill[T any](s []T, value T) {
	if len(s) > 0 {
		s[0] = value
		fillAll(s)
	}
}

// IsText reports whether the kind is Cell or Text.
func (v *Vector) IsText() bool { return v.Kind == Cell || v.Kind == Text }

// IsNumber reports whether the kind is Decimal or Float.
func (v *Vector) IsNumber() bool { return v.Kind == Decimal || v.Kind == Float }

// IsMisfit reports whether a row is boxed.
func (v *Vector) IsMisfit(i int) bool { return v.Kind == Mixed || v.Misfit != nil && v.Misfit[i] }

// At returns the value of one row.
func (v *Vector) At(i int) Value {
	if v.IsMisfit(i) {
		return v.boxed[i]
	}
	value := Value{kind: v.Kind}
	if v.Texts != nil {
		value.text = v.Texts[i]
	}
	switch v.Kind {
	case Decimal:
		value.bits, value.attr = v.Ints[i], v.Scales[i]
	case Time:
		value.bits, value.attr = v.Ints[i], uint8(v.Traits[i])
	case Float:
		return finiteFloat(v.Floats[i])
	case Bool:
		return NewBool(v.Bools[i])
	default:
		value.attr = uint8(v.Traits[i])
	}
	return value
}

// Put sets the value of one row.
func (v *Vector) Put(i int, value Value) {
	if v.Kind == Mixed {
		v.boxed[i] = value
		return
	}
	if value.kind != v.Kind || value.text != "" && (v.Texts == nil || value.kind == Decimal && value.IsOddlySpelled()) {
		if v.Misfit == nil {
			v.Misfit, v.boxed = v.arena.bools.Take(v.Len), v.arena.Values.Take(v.Len)
			clear(v.Misfit)
		}
		v.Misfit[i], v.boxed[i], value = true, value, Value{}
	} else if v.Misfit != nil {
		v.Misfit[i] = false
	}
	if v.Texts != nil {
		v.Texts[i] = value.text
	}
	switch v.Kind {
	case Decimal:
		v.Ints[i], v.Scales[i] = value.bits, value.attr
	case Time:
		v.Ints[i], v.Traits[i] = value.bits, Traits(value.attr)
	case Float:
		v.Floats[i] = value.floatBits()
	case Bool:
		v.Bools[i] = value.bits != 0
	default:
		v.Traits[i] = Traits(value.attr)
	}
}

// IsOddlySpelled reports whether a Decimal has a text, such as 1e3 or -0, that its digits would
// not give. Those are misfits, so that the Texts of Decimals are only a cache.
func (v Value) IsOddlySpelled() bool {
	for i := range len(v.text) {
		if v.text[i] > '9' {
			return true
		}
	}
	return v.bits == 0 && strings.HasPrefix(v.text, "-")
}

// Misfits returns the indexes of the boxed rows.
func (v *Vector) Misfits(a *Arena) []uint32 {
	if v.Kind == Mixed {
		return a.Sequence(v.Len)
	}
	return a.Where(v.Misfit, true)
}

// Filled returns the indexes of the rows that are not null or empty cells.
func (v *Vector) Filled(a *Arena) []uint32 {
	empty := a.bools.Take(v.Len)
	clear(empty)
	for i := 0; i < v.Len && v.Kind == Cell; i++ {
		empty[i] = v.Texts[i] == ""
	}
	for _, i := range v.Misfits(a) {
		empty[i] = v.boxed[i].IsEmpty()
	}
	return a.Where(empty, false)
}

// Where returns the indexes of the marks that are equal to want.
func (a *Arena) Where(marks []bool, want bool) []uint32 {
	indexes, n := a.Rows.Take(len(marks)), 0
	for i, mark := range marks {
		// There is no branch here, because the processor could not predict it.
		indexes[n] = uint32(i)
		n += Bit(mark == want)
	}
	a.Rows.Return(len(marks) - n)
	return indexes[:n:n]
}

// Bit returns 1 for true and 0 for false. It compiles to no branch.
func Bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// AnyMisfit reports whether a test holds for a boxed row.
func (v *Vector) AnyMisfit(test func(Value) bool) bool {
	if v.Kind == Mixed {
		return slices.ContainsFunc(v.boxed, test)
	}
	for i, misfit := range v.Misfit {
		if misfit && test(v.boxed[i]) {
			return true
		}
	}
	return false
}

// Values returns all rows boxed. The caller must not change the result.
func (v *Vector) Values(a *Arena) []Value {
	if v.Kind == Mixed {
		return v.boxed
	}
	values := a.Values.Take(v.Len)
	if !v.IsText() {
		for i := range values {
			values[i] = v.At(i)
		}
		return values
	}
	traits := v.Traits[:len(values)]
	for i, text := range v.Texts[:len(values)] {
		values[i] = Value{text: text, kind: v.Kind, attr: uint8(traits[i])}
	}
	for i, misfit := range v.Misfit {
		if misfit {
			values[i] = v.boxed[i]
		}
	}
	return values
}

// Head returns a vector that shares the first n rows.
func (v *Vector) Head(n int) *Vector {
	h := *v
	h.derived = nil
	h.Len, h.Texts, h.Traits, h.Ints, h.Scales = n, head(v.Texts, n), head(v.Traits, n), head(v.Ints, n), head(v.Scales, n)
	h.Floats, h.Bools, h.Misfit, h.boxed = head(v.Floats, n), head(v.Bools, n), head(v.Misfit, n), head(v.boxed, n)
	if v.Kind != Mixed && !slices.Contains(h.Misfit, true) {
		h.Misfit, h.boxed = nil, nil
	}
	return &h
}

func head[T any](s []T, n int) []T { return s[:min(n, len(s))] }

// Pick returns a new vector of the rows at some indexes.
func (v *Vector) Pick(a *Arena, indexes []uint32) *Vector {
	p := a.emptyVector(v.Kind, len(indexes))
	p.Texts, p.Traits = Pick(&a.Texts, v.Texts, indexes), Pick(&a.Traits, v.Traits, indexes)
	p.Ints, p.Scales = Pick(&a.Ints, v.Ints, indexes), Pick(&a.Bytes, v.Scales, indexes)
	p.Floats, p.Bools = Pick(&a.floats, v.Floats, indexes), Pick(&a.bools, v.Bools, indexes)
	if v.Kind == Mixed {
		p.boxed = Pick(&a.Values, v.boxed, indexes)
	} else if misfit := Pick(&a.bools, v.Misfit, indexes); slices.Contains(misfit, true) {
		p.Misfit, p.boxed = misfit, a.Values.Take(len(indexes))
		for _, i := range a.Where(misfit, true) {
			p.boxed[i] = v.boxed[indexes[i]]
		}
	}
	return p
}

// Pick returns the elements of a slice at some indexes, or nil if the slice is nil.
func Pick[T any](slab *Slab[T], from []T, indexes []uint32) []T {
	if from == nil {
		return nil
	}
	picked := slab.Take(len(indexes))
	for i, index := range indexes {
		picked[i] = from[index]
	}
	return picked
}

// Clone returns a copy that the caller may change. It shares the bytes of its texts.
func (v *Vector) Clone(a *Arena) *Vector {
	c := a.emptyVector(v.Kind, v.Len)
	c.Texts, c.Traits = a.Texts.clone(v.Texts), a.Traits.clone(v.Traits)
	c.Ints, c.Scales = a.Ints.clone(v.Ints), a.Bytes.clone(v.Scales)
	c.Floats, c.Bools = a.floats.clone(v.Floats), a.bools.clone(v.Bools)
	c.Misfit, c.boxed = a.bools.clone(v.Misfit), a.Values.clone(v.boxed)
	return c
}

// Scatter puts row k of another vector at indexes[k].
func (v *Vector) Scatter(indexes []uint32, from *Vector) {
	if v.Kind != from.Kind || v.Kind == Mixed || v.Texts == nil && from.Texts != nil {
		for k, i := range indexes {
			v.Put(int(i), from.At(k))
		}
		return
	}
	if from.Texts == nil {
		scatterZeros(v.Texts, indexes)
	}
	scatterZeros(v.Misfit, indexes)
	scatter(v.Texts, indexes, from.Texts)
	scatter(v.Traits, indexes, from.Traits)
	scatter(v.Ints, indexes, from.Ints)
	scatter(v.Scales, indexes, from.Scales)
	scatter(v.Floats, indexes, from.Floats)
	scatter(v.Bools, indexes, from.Bools)
	for k, misfit := range from.Misfit {
		if misfit {
			v.Put(int(indexes[k]), from.boxed[k])
		}
	}
}

func scatter[T any](to []T, indexes []uint32, from []T) {
	for k, element := range from {
		to[indexes[k]] = element
	}
}

// scatterZeros does nothing if to is nil.
func scatterZeros[T any](to []T, indexes []uint32) {
	for k := 0; k < len(indexes) && to != nil; k++ {
		to[indexes[k]] = *new(T)
	}
}

// Map returns f of each row.
func (v *Vector) Map(a *Arena, f func(Value) Value) *Vector {
	values := a.Values.Take(v.Len)
	for i := range values {
		values[i] = f(v.At(i))
	}
	return a.Unbox(values)
}

// MapMisfits is Map for an f that leaves nulls, and values of the vector's kind, as they are.
func (v *Vector) MapMisfits(a *Arena, f func(Value) Value) *Vector {
	if !v.AnyMisfit(func(value Value) bool { return !value.IsNull() }) {
		return v
	}
	if v.Kind == Mixed {
		return v.Map(a, f)
	}
	mapped := v.Clone(a)
	for _, i := range v.Misfits(a) {
		mapped.Put(int(i), f(v.boxed[i]))
	}
	return mapped
}
