package parquet

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// appendScalars writes the segment of a slot that is not nested.
func (a *Appender) appendScalars(s *slot, declared *types.Type, v *record.Vector, p *places) {
	if p.outer != nil && s.isTextInJSON() {
		v = v.Map(&a.arena, s.fromJSON)
	}
	converted, others := s.convert(&a.arena, v)
	if converted.len() == 0 {
		others = a.arena.Sequence(v.Len)
	} else if len(others) == 0 {
		a.appendLeaf(s.firstLeaf, converted, nil, p)
		return
	}
	values, nulls := a.to.leaves[s.firstLeaf].newScalars(&a.arena, v.Len), others[:0]
	done, kept := 0, 0
	for _, i := range others {
		kept += values.copyFrom(kept, converted, done, int(i))
		done = int(i) + 1
		if value, ok := a.encode(s, declared, v.At(int(i)), p, i); ok {
			values.set(kept, value)
			kept++
		} else {
			nulls = append(nulls, i)
		}
	}
	kept += values.copyFrom(kept, converted, done, v.Len)
	a.appendLeaf(s.firstLeaf, values.slice(0, kept), nulls, p)
}

// encode converts the i-th value of some places. It reports false if a null is stored.
func (a *Appender) encode(s *slot, declared *types.Type, v record.Value, p *places, i uint32) (storedScalar, bool) {
	if v.IsNull() || v.IsEmpty() && !isText(s.Type) {
		return storedScalar{}, false
	}
	if value, fits := s.encode(&a.arena, v); fits {
		return value, true
	}
	a.locate(p, i)
	return a.handleMisfit(s, declared, v)
}

// appendLeaf writes the segment of a leaf. Its places have those values, except at the indexes in nulls.
func (a *Appender) appendLeaf(index int, values scalars, nulls []uint32, p *places) {
	l, rows, count := a.to.leaves[index], leafRows{scalars: values}, values.len()+len(nulls)
	entries := max(count, len(p.levels))
	if l.defined.repetition > 0 {
		rows.repetitions = a.arena.Bytes.Take(entries)
		for i, at := range p.levels {
			rows.repetitions[i] = at.repetition
		}
	}
	if values.len() < entries || l.defined.repetition > 0 {
		rows.definitions = a.arena.Bytes.Take(entries)
		clear(rows.definitions)
		for i, at := range p.levels {
			rows.definitions[i] = at.definition
		}
		for i := range uint32(count) {
			rows.definitions[p.entry(i)] = l.defined.definition
		}
		for _, i := range nulls {
			rows.definitions[p.entry(i)]--
		}
	}
	a.appendSized(func(dst []byte) []byte { return a.segments.append(dst, l, &rows, codecs[a.to.table.Compression]) })
}

func (a *Appender) appendSized(appendSegment func([]byte) []byte) {
	sizeAt := len(a.chunk)
	a.chunk = appendSegment(append(a.chunk, 0, 0, 0, 0))
	binary.LittleEndian.PutUint32(a.chunk[sizeAt:], uint32(len(a.chunk)-sizeAt-4))
}

// appendCoded writes the segment of a column that has a small dictionary, without looking at each
// value. It reports false, and writes nothing, if there are nulls or values that may not fit.
func (a *Appender) appendCoded(s *slot, dictionary *record.Vector, codes []uint32) bool {
	if s.Nested() || len(codes) < fewValues || dictionary.Len > 2*len(codes) {
		return false
	}
	renumbered, used := a.arena.Rows.Take(dictionary.Len), a.arena.Rows.Take(dictionary.Len+1)
	clear(renumbered)
	own, n := a.arena.Rows.Take(len(codes)), uint32(0)
	for i, code := range codes {
		// There is no branch here, because the processor could not predict it.
		isNew := uint32(record.Bit(renumbered[code] == 0))
		used[n], n = code, n+isNew
		renumbered[code] += isNew * n
		own[i] = renumbered[code] - 1
	}
	entries, others := s.convert(&a.arena, dictionary.Pick(&a.arena, used[:n]))
	if entries.len() == 0 || len(others) > 0 {
		return false
	}
	a.appendSized(func(dst []byte) []byte {
		return appendCodedForm(appendSegmentHeader(dst, codedForm, len(codes), len(codes)), &leafRows{}, entries, own)
	})
	return true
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
