package expr

import (
	"encoding/binary"
	"unicode/utf8"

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
	return rowKernel(true, func(n record.Value) record.Value { return record.Round(n, places) })
}

// safeTraits are those that stay true of whole characters from a text, in either letter case.
const safeTraits = record.Plain | record.NoComma

// concatKernel joins two texts.
func concatKernel(s *scope, args []*record.Vector) *record.Vector {
	x, y := args[0], args[1]
	if !x.IsText() || !y.IsText() {
		return nil
	}
	results := s.NewVector(record.Text, x.Len)
	for i, text := range x.Texts {
		results.Texts[i] = s.Keep(unchecked.Append(unchecked.Append(s.Buffer(), text), y.Texts[i]))
		results.Traits[i] = x.Traits[i] & y.Traits[i] & safeTraits
	}
	return results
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

// flipCase changes the letter case of the 26 ASCII letters from first on, eight bytes at a time.
// It reports false if text has other bytes than ASCII.
func flipCase(dst []byte, text string, first byte) ([]byte, bool) {
	const ones = 0x0101010101010101
	start, all := len(dst), uint64(0)
	dst = binary.LittleEndian.AppendUint64(unchecked.Append(dst, text), 0)
	for at := start; at < start+len(text); at += 8 {
		word := binary.LittleEndian.Uint64(dst[at:])
		letters := (word + uint64(0x80-first)*ones) &^ (word + uint64(0x80-first-26)*ones) & (0x80 * ones)
		binary.LittleEndian.PutUint64(dst[at:], word^letters>>2)
		all |= word
	}
	return dst[:start+len(text)], all&(0x80*ones) == 0
}

func lenKernel(s *scope, args []*record.Vector) *record.Vector {
	if !args[0].IsText() {
		return nil
	}
	lengths := s.NewVector(record.Decimal, args[0].Len)
	clear(lengths.Scales)
	for i, text := range args[0].Texts {
		lengths.Ints[i] = int64(utf8.RuneCountInString(text))
	}
	return lengths
}
