package expr

import (
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

var listFunctions = map[string]function{
	"split": {params: []param{textParam, textParam, wholeParam}, optional: 1, gives: listOfTexts, call: split, prepare: prepareSplit},
	"words": {params: []param{textParam}, gives: listOfTexts, call: func(s *scope, args []record.Value) record.Value {
		words := s.Values.Take(len(args[0].Text())/2 + 1)[:0]
		for word := range strings.FieldsSeq(args[0].Text()) {
			words = append(words, record.NewText(word, 0))
		}
		s.Values.Return(cap(words) - len(words))
		return record.NewList(words)
	}},
	"join": {params: []param{listParam, textParam}, optional: 1, givesText: true, call: func(s *scope, args []record.Value) record.Value {
		text := s.Buffer()
		for i, element := range args[0].List() {
			if i > 0 && len(args) == 2 {
				text = append(text, args[1].Text()...)
			}
			text = element.AppendText(text)
		}
		return record.NewText(s.Keep(text), 0)
	}},
	"first": {params: []param{listParam}, gives: elementType, call: func(_ *scope, args []record.Value) record.Value { return element(args[0].List(), 0) }},
	"last":  {params: []param{listParam}, gives: elementType, call: func(_ *scope, args []record.Value) record.Value { return element(args[0].List(), -1) }},
	"len": {params: []param{anyParam}, kernel: lenKernel, gives: always(types.Int64), call: func(s *scope, args []record.Value) record.Value {
		switch value := args[0]; value.Kind() {
		case record.List:
			return record.NewInt(int64(len(value.List())))
		case record.JSON:
			return record.NewInt(int64(len(s.Node(value).Members)))
		default:
			return record.NewInt(int64(utf8.RuneCountInString(s.Text(value))))
		}
	}},
}

var makeList = function{params: []param{anyParam}, variadic: true, gives: listType, call: func(s *scope, args []record.Value) record.Value {
	return record.NewList(append(s.Values.Take(len(args))[:0], args...))
}}

// index is value[key]: an element, counted from the end if negative, or a member.
var index = function{params: []param{anyParam, anyParam}, gives: elementType, prepare: prepareIndex, call: func(s *scope, args []record.Value) record.Value {
	if args[0].IsEmpty() || args[0].Kind() == record.JSON && args[0].Text()[0] == '{' {
		return s.Member(args[0], s.Text(args[1]))
	}
	list, position := s.list(args[0]), Whole(s.Locale, args[1])
	if list.Kind() == record.Bad {
		return list
	}
	if !position.IsNumber() {
		return position
	}
	return element(list.List(), clampedInt(position))
}}

// prepareIndex spares making the lists, if their elements are to be had and the index is constant.
func prepareIndex(f *function, arguments []node) error {
	elements, position := arguments[0].elements, arguments[1].constant
	if elements == nil || position == nil || position.Kind() != record.Decimal || position.Scale() != 0 {
		return nil
	}
	at := clampedInt(*position)
	f.eval = func(s *scope, rows []uint32) *record.Vector {
		flat, lengths := elements(s, rows)
		if picked := pickElements(s, flat, lengths, at); picked != nil {
			return picked
		}
		results, start := s.NewVectorLike(flat, len(rows)), 0
		for row, length := range lengths {
			switch i := at + record.Bit(at < 0)*int(length); {
			case length == 0:
				results.Put(row, record.NewAbsent())
			case flat.IsMisfit(start) && flat.At(start).Kind() == record.Bad:
				results.Put(row, flat.At(start))
			case i < 0 || i >= int(length):
				results.Put(row, record.Value{})
			default:
				results.Put(row, flat.At(start+i))
			}
			start += int(length)
		}
		return results
	}
	return nil
}

// pickElements returns the element at an index of each list, or nil unless each has one and all are unboxed.
func pickElements(s *scope, flat *record.Vector, lengths []uint32, at int) *record.Vector {
	if flat.Kind == record.Mixed || flat.Misfit != nil {
		return nil
	}
	indexes, start := s.Rows.Take(len(lengths)), uint32(0)
	for row, length := range lengths {
		i := uint32(at + record.Bit(at < 0)*int(length))
		if i >= length {
			return nil
		}
		indexes[row], start = start+i, start+length
	}
	return flat.Pick(s.Arena, indexes)
}

func element(list []record.Value, i int) record.Value {
	if i < 0 {
		i += len(list)
	}
	if i < 0 || i >= len(list) {
		return record.Value{}
	}
	return list[i]
}

// slice is value[from:to], of a list or of the characters of a text.
var slice = function{params: []param{anyParam, anyParam, anyParam}, gives: sliceType, call: func(s *scope, args []record.Value) record.Value {
	bounds := [2]int{0, 1 << 30}
	for i, argument := range args[1:] {
		if bound := Whole(s.Locale, argument); bound.IsNumber() {
			bounds[i] = clampedInt(bound)
		} else if bound.Kind() == record.Bad {
			return bound
		}
	}
	if list, ok := s.Elements(args[0]); ok {
		for i, bound := range bounds {
			bounds[i] = min(max(bound+record.Bit(bound < 0)*len(list), 0), len(list))
		}
		return record.NewList(list[min(bounds[0], bounds[1]):bounds[1]])
	}
	if args[0].IsEmpty() {
		return args[0]
	}
	text := s.Text(args[0])
	from, to := byteOffset(text, bounds[0]), byteOffset(text, bounds[1])
	return record.NewText(text[min(from, to):to], 0)
}}

func split(s *scope, args []record.Value) record.Value {
	text, separator := args[0].Text(), args[1].Text()
	if separator == "" {
		return record.Badf("split needs a separator")
	}
	n := strings.Count(text, separator) + 1
	if len(args) == 3 && clampedInt(args[2]) > 0 {
		n = min(n, clampedInt(args[2]))
	}
	parts := s.Values.Take(n)
	for i := range n - 1 {
		var part string
		part, text, _ = strings.Cut(text, separator)
		parts[i] = record.NewText(part, 0)
	}
	parts[n-1] = record.NewText(text, 0)
	return record.NewList(parts)
}

// prepareSplit sets a fast path that uses SIMD, if the separator is a constant of one
// byte.
func prepareSplit(f *function, arguments []node) error {
	separator := arguments[1].constant
	if len(arguments) == 3 || separator == nil || !separator.IsText() || len(separator.Text()) != 1 || !separator.ValidUTF8() {
		return nil
	}
	set := simd.NewSet(separator.Text())
	f.elements = func(s *scope, rows []uint32) (*record.Vector, []uint32) {
		texts, lengths := textParam.convertAll(s, arguments[0].eval(s, rows)).Values(s.Arena), s.Rows.Take(len(rows))
		ends := s.Scratch[:0]
		for i, text := range texts {
			before := len(ends)
			if text.IsText() {
				ends, _ = set.Positions(ends, text.Text())
			}
			if !text.IsEmpty() {
				ends = append(ends, uint32(len(text.Text())))
			}
			lengths[i] = uint32(len(ends) - before)
		}
		s.Scratch = ends
		flat, done := s.NewVector(record.Text, len(ends)), 0
		clear(flat.Traits)
		for i, value := range texts {
			text, start, parts := value.Text(), uint32(0), flat.Texts[done:done+int(lengths[i])]
			for k, end := range ends[done : done+len(parts)] {
				parts[k], start = text[start:end], end+1
			}
			if value.Kind() == record.Bad {
				flat.Put(done, value)
			}
			done += len(parts)
		}
		return flat, lengths
	}
	return nil
}
