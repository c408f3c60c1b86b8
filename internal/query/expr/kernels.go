package expr

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// A kernel applies a function to all rows of typed vectors: see function.kernel.
type kernel func(s *scope, args []*record.Vector) *record.Vector

func (f function) withKernel(k kernel) function {
	f.kernel = k
	return f
}

// sumKernel is + or -, on numbers and cells that are plain numbers.
func sumKernel(sign int64) kernel {
	return func(s *scope, args []*record.Vector) *record.Vector {
		x, y := s.Operands(s.Arena, args[0]), s.Operands(s.Arena, args[1])
		if !x.IsNumber() || !y.IsNumber() {
			return nil
		}
		return leaveMisfits(s, record.AddVectors(s.Arena, x, y, sign), x, y)
	}
}

// leaveMisfits leaves the rows that are misfits in converted arguments to function.call.
func leaveMisfits(s *scope, results *record.Vector, converted ...*record.Vector) *record.Vector {
	for _, i := range s.misfits(converted...) {
		results.Put(int(i), record.Value{})
	}
	return results
}

// numbersKernel applies a function of two vectors of numbers.
func numbersKernel(f func(a *record.Arena, x, y *record.Vector) *record.Vector) kernel {
	return func(s *scope, args []*record.Vector) *record.Vector {
		if !args[0].IsNumber() || !args[1].IsNumber() {
			return nil
		}
		return f(s.Arena, args[0], args[1])
	}
}

// rowKernel applies a function to the first argument, a number. Most results are Decimals if
// exact is set, and otherwise of the argument's kind.
func rowKernel(exact bool, f func(record.Value) record.Value) kernel {
	return func(s *scope, args []*record.Vector) *record.Vector {
		if !args[0].IsNumber() {
			return nil
		}
		kind := args[0].Kind
		if exact {
			kind = record.Decimal
		}
		return record.CombineNumbers(s.Arena, args[0], args[0], kind, func(n, _ record.Value) record.Value { return f(n) })
	}
}

// roundKernel is round with a constant number of places.
func roundKernel(places int) kernel {
	return func(s *scope, args []*record.Vector) *record.Vector {
		if !args[0].IsNumber() {
			return nil
		}
		return record.RoundVector(s.Arena, args[0], places)
	}
}

// safeTraits are those that stay true of whole characters from a text, in either letter case.
const safeTraits = record.Plain | record.NoComma

// concatKernel joins two texts.
func concatKernel(s *scope, args []*record.Vector) *record.Vector {
	x, y := args[0], args[1]
	if !x.IsText() || !y.IsText() {
		return nil
	}
	results, _ := joinRows(s, x.Texts, y.Texts)
	for i := range results.Traits {
		results.Traits[i] = x.Traits[i] & y.Traits[i] & safeTraits
	}
	return results
}

// joinRows returns a Text vector of copies of the texts of some columns, joined row by row, whose
// traits are not set. It also returns all their bytes, which the caller may change.
func joinRows(s *scope, columns ...[]string) (_ *record.Vector, all []byte) {
	var joiner simd.Joiner
	results, sizes := s.NewVector(record.Text, len(columns[0])), s.Ints.Take(len(columns[0]))
	clear(sizes)
	for _, texts := range columns {
		joiner.Add("", texts)
		for i, text := range texts[:len(sizes)] {
			sizes[i] += int64(len(text))
		}
	}
	joiner.Add("", nil)
	all = joiner.Append(s.Buffer(), s.Sequence(len(sizes)))
	rest, texts := s.Keep(all), results.Texts[:len(sizes)]
	for i, size := range sizes {
		texts[i], rest = rest[:size], rest[size:]
	}
	return results, all
}

// mapTexts returns a Text vector of f of each text. The results keep the given traits.
func mapTexts(s *scope, v *record.Vector, kept record.Traits, f func(string) string) *record.Vector {
	results := s.NewVector(record.Text, v.Len)
	for i, text := range v.Texts {
		if text == "" && v.Kind == record.Cell {
			results.Put(i, v.At(i)) // see function.keepsEmptyCells
		} else {
			results.Texts[i], results.Traits[i] = f(text), v.Traits[i]&kept
		}
	}
	return results
}

// flipCase changes the letter case of the 26 letters from first on, eight bytes at a time. It
// reports false, and leaves the bytes spoiled, if they are not all ASCII.
func flipCase(text []byte, first byte) bool {
	const ones = 0x0101010101010101
	from, past, all := uint64(0x80-first)*ones, uint64(0x80-first-26)*ones, uint64(0)
	for ; len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64(text)
		binary.LittleEndian.PutUint64(text, word^(word+from)&^(word+past)&(0x80*ones)>>2)
		all |= word
	}
	for i, c := range text {
		text[i], all = c^byte(record.Bit(c-first < 26))<<5, all|uint64(c)
	}
	return all&(0x80*ones) == 0
}

// flipCases is flipCase for all rows at once. It returns nil if any is not ASCII.
func flipCases(s *scope, v *record.Vector, first byte) *record.Vector {
	results, all := joinRows(s, v.Texts)
	if !flipCase(all, first) {
		return nil
	}
	for i, traits := range v.Traits {
		results.Traits[i] = traits & safeTraits
		if v.Kind == record.Cell && len(v.Texts[i]) == 0 {
			results.Put(i, v.At(i)) // see function.keepsEmptyCells
		}
	}
	return results
}

func lenKernel(s *scope, args []*record.Vector) *record.Vector {
	if !args[0].IsText() {
		return nil
	}
	lengths := s.NewVector(record.Decimal, args[0].Len)
	clear(lengths.Scales)
	for i, text := range args[0].Texts {
		lengths.Ints[i] = int64(len(text))
		if !isShortASCII(text) {
			lengths.Ints[i] = int64(utf8.RuneCountInString(text))
		}
	}
	return lengths
}

// isShortASCII is a quick test that is true of most ASCII texts of up to 16 bytes. It may look at
// the bytes that follow too.
func isShortASCII(text string) bool {
	if uint(len(text)-1) >= 16 || !unchecked.CanPeek16(text) {
		return false
	}
	head := unchecked.Peek16(text)
	return (binary.LittleEndian.Uint64(head[:])|binary.LittleEndian.Uint64(head[8:]))&0x8080808080808080 == 0
}
