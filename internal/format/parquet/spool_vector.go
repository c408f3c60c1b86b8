package parquet

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// appendColumn adds some rows of a top-level column to its leaves.
func (a *Appender) appendColumn(s *slot, declared *types.Type, v *record.Vector, rows []uint32) {
	if s.Nested() {
		a.appendNested(s, declared, v, rows)
		return
	}
	var converted scalars
	var others []uint32
	if len(rows) >= fewValues {
		picked := v
		if len(rows) < v.Len {
			picked = v.Pick(&a.arena, rows)
		}
		converted, others = s.convert(&a.arena, picked)
	}
	if converted.len() == 0 {
		for _, a.row = range rows {
			a.appendValue(s, declared, v.At(int(a.row)), level{})
		}
		return
	}
	to := &a.leaves[s.firstLeaf]
	if len(others) == 0 {
		to.borrowed = converted
		return
	}
	done := 0
	for _, i := range others {
		to.addAll(converted.slice(done, int(i)))
		a.row, done = rows[i], int(i)+1
		a.appendValue(s, declared, v.At(int(a.row)), level{})
	}
	to.addAll(converted.slice(done, len(rows)))
}

// convert is the slot's encoder for a whole vector. It returns the indexes of the rows that it
// leaves to that, and no scalars if it leaves all.
func (s *slot) convert(a *record.Arena, v *record.Vector) (converted scalars, others []uint32) {
	others = a.Rows.Take(v.Len)[:0]
	check := func(i int, fits bool) {
		if !fits || v.Misfit != nil && v.Misfit[i] {
			others = append(others, uint32(i))
		}
	}
	switch {
	case v.IsText() && (s.Kind == types.String || s.Kind == types.Bytes):
		for i, traits := range v.Traits {
			check(i, traits&record.Plain != 0 || s.Kind == types.Bytes || utf8.ValidString(v.Texts[i]))
		}
		return scalars{texts: v.Texts}, others
	case v.Kind == record.Time && s.Kind == types.Micros:
		for i := range v.Ints {
			check(i, v.Texts == nil || len(v.Texts[i]) <= len("2006-01-02T15:04:05.000000") || v.At(i).SpareNanos() == 0)
		}
		return scalars{words: v.Ints}, others
	case v.Kind == record.Decimal && s.Kind == types.Int64:
		for i, scale := range v.Scales {
			check(i, scale == 0)
		}
		return scalars{words: v.Ints}, others
	}
	words := a.Ints.Take(v.Len)
	switch {
	case v.Kind == record.Decimal && (s.Kind == types.Int32 || s.Kind == types.Decimal && s.Scale <= narrowDecimal):
		most := int64(math.MaxInt32)
		if s.Kind == types.Decimal {
			most = record.PowerOfTen(uint8(min(s.Precision, narrowDecimal))) - 1
		}
		for i, digits := range v.Ints {
			unit := record.PowerOfTen(uint8(max(s.Scale-int(v.Scales[i]), 0)))
			words[i] = digits * unit
			// As floats, the product cannot overflow.
			check(i, int(v.Scales[i]) <= s.Scale && math.Abs(float64(digits))*float64(unit) < 2e18 && words[i] <= most && words[i] >= -most)
		}
		if s.Precision > narrowDecimal {
			return scalars{texts: wideDecimals(a, words)}, others
		}
	case v.IsNumber() && s.Kind == types.Double:
		for i, f := range v.AsFloats(a) {
			words[i] = int64(math.Float64bits(f))
			check(i, v.Kind == record.Float || hasFewDigits(v.Ints[i]))
		}
	case v.Kind == record.Bool && s.Kind == types.Bool:
		for i, truth := range v.Bools {
			words[i] = int64(record.Bit(truth))
			check(i, true)
		}
	case v.Kind == record.Time && s.Kind == types.Date && v.Texts == nil:
		for i, micros := range v.Ints {
			words[i] = micros / microsPerDay
			check(i, micros%microsPerDay == 0)
		}
	default:
		return scalars{}, nil
	}
	return scalars{words: words}, others
}

func wideDecimals(a *record.Arena, digits []int64) []string {
	texts, buffer := a.Texts.Take(len(digits)), a.Buffer()
	for _, word := range digits {
		buffer = binary.BigEndian.AppendUint64(buffer, uint64(word))
	}
	joined := a.Keep(buffer)
	for i := range texts {
		texts[i] = joined[8*i:][:8]
	}
	return texts
}

// A leafBuffer collects the rows of a leaf for one chunk.
type leafBuffer struct {
	*leaf
	leafRows
	borrowed scalars // if not empty, these are all the rows
}

func (b *leafBuffer) reset(l *leaf) {
	b.leaf, b.borrowed, b.words, b.texts = l, scalars{}, record.Recycle(b.words), record.Recycle(b.texts)
	b.definitions, b.repetitions = record.Recycle(b.definitions), record.Recycle(b.repetitions)
}

func (b *leafBuffer) rows() leafRows {
	switch {
	case b.borrowed.len() > 0:
		return leafRows{scalars: b.borrowed}
	case b.hasTexts():
		return leafRows{scalars{texts: b.texts}, b.definitions, b.repetitions}
	}
	return leafRows{scalars{words: b.words}, b.definitions, b.repetitions}
}

func (b *leafBuffer) addLevel(at level) {
	b.definitions = append(b.definitions, at.definition)
	if b.defined.repetition > 0 {
		b.repetitions = append(b.repetitions, at.repetition)
	}
}

func (b *leafBuffer) add(value storedScalar, repetition uint8) {
	b.addLevel(level{repetition, b.defined.definition})
	if b.hasTexts() {
		b.texts = append(b.texts, value.text)
	} else {
		b.words = append(b.words, value.word)
	}
}

// addAll adds values to a top-level column.
func (b *leafBuffer) addAll(values scalars) {
	b.words, b.texts = append(b.words, values.words...), append(b.texts, values.texts...)
	for range values.len() {
		b.definitions = append(b.definitions, 1)
	}
}
