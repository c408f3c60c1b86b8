package record

import (
	"encoding/binary"
	"slices"
	"time"
)

// This file turns whole vectors into text, for the writers of text formats.

// Render returns the texts that a function makes of a column's values. If the column has a small
// dictionary, the function gets only that.
func (a *Arena) Render(column Column, rows []uint32, render func(*Vector) []string) []string {
	if codes, dictionary := a.Codes(column, rows); dictionary != nil && 2*dictionary.Len <= len(rows) {
		return Pick(&a.Texts, render(dictionary), codes)
	}
	return render(a.Vector(column, rows))
}

// AsTexts returns each row as Value.AppendText writes it, except that misfits are written by a
// given function. The caller must not change the result.
func (v *Vector) AsTexts(a *Arena, appendMisfit func(dst []byte, v Value) []byte) []string {
	if v.Misfit == nil && (v.IsText() || v.Texts != nil && !slices.Contains(v.Texts, "")) {
		return v.Texts
	}
	texts := a.Texts.Take(v.Len)
	if v.Texts == nil {
		clear(texts)
	}
	copy(texts, v.Texts)
	switch v.Kind {
	case Bool:
		for i, truth := range v.Bools {
			texts[i] = [...]string{"false", "true"}[Bit(truth)]
		}
	case Decimal:
		a.fillTexts(texts, func(dst []byte, i int) []byte { return AppendDecimal(dst, v.Ints[i], int(v.Scales[i])) })
	case Float:
		a.fillTexts(texts, func(dst []byte, i int) []byte { return appendFloat(dst, v.Floats[i]) })
	case Time:
		var writer dayWriter
		a.fillTexts(texts, func(dst []byte, i int) []byte { return writer.append(dst, v.Ints[i], v.Traits[i]) })
	}
	for _, i := range v.Misfits(a) {
		texts[i] = a.Keep(appendMisfit(a.Buffer(), v.boxed[i]))
	}
	return texts
}

// fillTexts sets each text that is empty to what a function appends for its index.
func (a *Arena) fillTexts(texts []string, appendText func(dst []byte, i int) []byte) {
	ends, buffer := a.Rows.Take(len(texts)), a.Buffer()
	for i, text := range texts {
		if text == "" {
			buffer = appendText(buffer, i)
		}
		ends[i] = uint32(len(buffer))
	}
	joined, start := a.Keep(buffer), uint32(0)
	for i, end := range ends {
		if end > start {
			texts[i], start = joined[start:end], end
		}
	}
	a.Rows.Return(len(ends))
}

// A dayWriter quickly writes times that have the same day as an earlier one, which most in a
// block do. It leaves the calendar to package time.
type dayWriter struct {
	day      []byte // nil until one is known
	midnight int64
}

func (w *dayWriter) append(dst []byte, micros int64, traits Traits) []byte {
	if w.day == nil || uint64(micros-w.midnight) >= microsPerDay {
		moment := time.UnixMicro(micros).UTC()
		w.day, w.midnight = moment.AppendFormat(w.day[:0], time.DateOnly), moment.Truncate(24*time.Hour).UnixMicro()
	}
	dst = append(dst, w.day...)
	if traits&zoneless == dateTrait {
		return dst
	}
	seconds, fraction := uint64(micros-w.midnight)/1e6, (micros-w.midnight)%1e6
	pairs := seconds/3600 | seconds/60%60<<24 | seconds%60<<48
	tens := pairs * 103 >> 10 & 0x000f00000f00000f
	dst = binary.LittleEndian.AppendUint64(append(dst, 'T'), tens|(pairs-10*tens)<<8|zeroClock)
	if fraction != 0 {
		short := WithoutZeros(NewDecimal(fraction, 6))
		last, unit := dst[len(dst)-1], len(dst)-1
		dst = AppendDecimal(dst[:unit], short.bits, int(short.attr))
		dst[unit] = last // in place of the zero before the point
	}
	if traits&zoneless == wallClockTrait {
		return dst
	}
	return append(dst, 'Z')
}
