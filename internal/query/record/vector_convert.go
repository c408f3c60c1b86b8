package record

import (
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// This file has the conversions of Locale for whole vectors.

// NumberVector is Number for each row.
func (l Locale) NumberVector(a *Arena, v *Vector) *Vector {
	if v.IsText() {
		v = l.decimals(a, v)
	}
	if !v.IsNumber() {
		return v.Map(a, l.Number)
	}
	return v.MapMisfits(a, l.Number)
}

// SortVector is SortValue for each row.
func (l Locale) SortVector(a *Arena, v *Vector) *Vector {
	convert := func(value Value) Value { return l.SortValue(a, value) }
	switch v = l.Operands(a, v); {
	case v.IsNumber():
		return v.MapMisfits(a, convert)
	case v.IsText() && v.Len > 0 && convert(v.At(0)).kind == Time:
		times := l.TimeVector(a, v)
		for i, text := range v.Texts {
			times.Texts[i], times.Traits[i] = text, v.Traits[i] // for Original
			if times.IsMisfit(i) || !startsLikeISO(text) || v.Traits[i]&Binary != 0 {
				times.Put(i, convert(v.At(i)))
			}
		}
		return times
	case v.IsText():
		sorted := v
		for i, text := range v.Texts {
			if startsWithWord(text) || isWords(text) {
				continue
			}
			if sorted == v {
				sorted = v.Clone(a)
			}
			sorted.Put(i, convert(v.At(i)))
		}
		return sorted
	}
	return v.Map(a, convert)
}

// startsWithWord is a quick test for text that is no number, time or null. It must start with four
// letters, which are too many for a currency, and not as "null" or the name of a month or day does.
func startsWithWord(text string) bool {
	if len(text) < 4 {
		return false
	}
	word := binary.LittleEndian.Uint32(unchecked.Bytes(text)) | 0x20202020
	letters := (word+(0x80-'a')*0x01010101)&^(word+(0x80-'z'-1)*0x01010101)&^word&0x80808080 == 0x80808080
	return letters && !isMonthOrDay(word) && word != 'n'|'u'<<8|'l'<<16|'l'<<24
}

// isWords is a slower test for the same. The text must end with a letter, and have no digit.
func isWords(text string) bool {
	for _, c := range []byte(text) {
		if c-'0' <= 9 {
			return false
		}
	}
	return text != "" && text[len(text)-1]|0x20-'a' < 26 && (len(text) > len("null") && text[0] > ' ' && text[0] < utf8.RuneSelf || !IsNullWord(text))
}

// startsWithNumber reports whether the first text that is not empty is a plain number.
func startsWithNumber(texts []string) bool {
	for _, text := range texts {
		if text != "" {
			_, ok := plainDecimal(text)
			return ok
		}
	}
	return true
}

// Operands returns a vector in which the cells that are plain numbers are Decimals, if the
// first is one. All other values stay as they are.
func (l Locale) Operands(a *Arena, v *Vector) *Vector {
	if v.Kind == Cell && startsWithNumber(v.Texts) {
		return l.decimals(a, v)
	}
	return v
}

// decimals reads those texts that are plain numbers. The others become misfits, unchanged.
func (l Locale) decimals(a *Arena, v *Vector) *Vector {
	numbers, others := a.ParseDecimals(v.Texts)
	if l.Spelling&DecimalPoint == 0 && (l.Spelling&DecimalComma != 0 || hasTrait(v.Traits, DecimalComma)) {
		for i, scale := range numbers.Scales {
			if scale > 0 && l.choose(v.At(i), DecimalMarks)&DecimalComma != 0 { // the point may separate thousands
				others = append(others, uint32(i))
			}
		}
	}
	shared := true
	for _, i := range others {
		value := v.At(int(i))
		if number, ok := plainDecimal(value.text); ok && value.kind == v.Kind && (number.attr == 0 || l.choose(value, DecimalMarks)&DecimalComma == 0) {
			value = number
		}
		if value.kind == Decimal && value.text == v.Texts[i] && !value.IsOddlySpelled() {
			numbers.Ints[i], numbers.Scales[i] = value.bits, value.attr
			continue
		}
		if shared {
			numbers.Texts, shared = a.Texts.clone(v.Texts), false
		}
		numbers.Put(int(i), value)
	}
	return numbers
}

// ParseDecimals returns the Decimals for the texts that are short JSON numbers, with those
// texts as its Texts. The caller must set the rows at the indexes in others.
func (a *Arena) ParseDecimals(texts []string) (numbers *Vector, others []uint32) {
	numbers, others = a.NewVector(Decimal, len(texts)), a.Rows.Take(len(texts))
	numbers.Texts = texts
	n := simd.ParseDecimals(texts, numbers.Ints, numbers.Scales, others)
	a.Rows.Return(len(texts) - n)
	return numbers, others[:n:n]
}

func hasTrait(traits []Traits, trait Traits) bool {
	if simd.AllEqual(traits) {
		traits = traits[:min(len(traits), 1)]
	}
	return slices.ContainsFunc(traits, func(t Traits) bool { return t&trait != 0 })
}

// HasDates reports whether a Time vector has a date among its unboxed rows.
func (v *Vector) HasDates() bool { return hasTrait(v.Traits, dateTrait) }

// TimeVector is Time for each row.
func (l Locale) TimeVector(a *Arena, v *Vector) *Vector {
	if v.Kind == Time && !hasTrait(v.Traits, zoneless) {
		return v.MapMisfits(a, l.Time)
	}
	if v.Kind == Time && l.Zone == nil && v.Texts == nil { // its clocks are those of UTC
		instants := v.Clone(a)
		clear(instants.Traits)
		return instants.MapMisfits(a, l.Time)
	}
	times := a.NewVector(Time, v.Len)
	times.Texts = a.Texts.Take(v.Len)
	if !v.IsText() {
		for i := range v.Len {
			times.Put(i, l.Time(v.At(i)))
		}
		return times
	}
	copy(times.Texts, v.Texts)
	clear(times.Traits)
	var reader dayReader
	for i, text := range v.Texts {
		var ok bool
		times.Ints[i], ok = reader.read(text)
		if ok {
			if !reader.keepsText {
				times.Texts[i] = ""
			}
			continue
		}
		moment := l.Time(v.At(i))
		times.Put(i, moment)
		reader.learn(l, text, moment)
	}
	return times
}

// BoolVector is Bool for each row.
func (l Locale) BoolVector(a *Arena, v *Vector) *Vector {
	if v.Kind == Bool {
		return v.MapMisfits(a, l.Bool)
	}
	bools := a.NewVector(Bool, v.Len)
	for i := range v.Len {
		if v.IsText() {
			// One branch, which is predictable, tests for both words.
			word, ok := unchecked.Peek8(v.Texts[i])
			word = (word | 0x2020202020) & (1<<(8*min(len(v.Texts[i]), 7)) - 1)
			bools.Bools[i] = word == 't'|'r'<<8|'u'<<16|'e'<<24
			if Bit(ok)&(Bit(bools.Bools[i])|Bit(word == 'f'|'a'<<8|'l'<<16|'s'<<24|'e'<<32))&Bit(len(v.Texts[i]) <= 5) != 0 {
				continue
			}
		}
		bools.Put(i, l.Bool(v.At(i)))
	}
	return bools
}
