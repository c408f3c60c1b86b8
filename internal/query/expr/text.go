package expr

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

var textFunctions = map[string]function{
	"string": ofText(safeTraits, func(_ *scope, text string, _ []record.Value) string { return text }),
	"upper":  mapCase('a', unicode.ToUpper),
	"lower":  mapCase('A', unicode.ToLower),
	"trim": ofText(safeTraits, func(_ *scope, text string, rest []record.Value) string {
		if len(rest) == 0 {
			return strings.TrimSpace(text)
		}
		return strings.Trim(text, rest[0].Text())
	}, textParam).withOptional(1),
	"trimPrefix": ofText(safeTraits, func(_ *scope, text string, rest []record.Value) string {
		return strings.TrimPrefix(text, rest[0].Text())
	}, textParam),
	"trimSuffix": ofText(safeTraits, func(_ *scope, text string, rest []record.Value) string {
		return strings.TrimSuffix(text, rest[0].Text())
	}, textParam),
	"replace":  ofText(safeTraits, replace, textParam, textParam),
	"basename": ofText(0, func(_ *scope, text string, _ []record.Value) string { return path.Base(text) }),
	"sha256": ofText(0, func(s *scope, text string, _ []record.Value) string {
		sum := sha256.Sum256(unchecked.Bytes(text))
		return s.Keep(hex.AppendEncode(s.Buffer(), sum[:]))
	}),
	"hasPrefix": textPredicate(strings.HasPrefix),
	"hasSuffix": textPredicate(strings.HasSuffix),
	"indexOf": {params: []param{textParam, textParam}, gives: always(types.Int64), call: func(_ *scope, args []record.Value) record.Value {
		at := strings.Index(args[0].Text(), args[1].Text())
		if at > 0 {
			at = utf8.RuneCountInString(args[0].Text()[:at])
		}
		return record.NewInt(int64(at))
	}},
	"substr":        ofText(safeTraits, substring, wholeParam, wholeParam).withOptional(1),
	"extract":       extract,
	"replace_regex": replaceRegex,
	"toJSON": {params: []param{anyParam}, givesText: true, call: func(s *scope, args []record.Value) record.Value {
		return record.NewText(s.Keep(args[0].AppendJSON(s.Buffer())), 0)
	}},
	"fromJSON": {params: []param{textParam}, call: fromJSON},
}

// ofText returns a function that takes a text and further arguments, and gives a text. That has
// those traits in kept which all the arguments have.
func ofText(kept record.Traits, apply func(s *scope, text string, rest []record.Value) string, further ...param) function {
	f := function{params: append([]param{textParam}, further...), givesText: true}
	f.call = func(s *scope, args []record.Value) record.Value {
		return record.NewText(apply(s, args[0].Text(), args[1:]), 0)
	}
	f.prepare = func(f *function, arguments []node) error {
		if slices.ContainsFunc(arguments[1:], func(n node) bool { return n.constant == nil }) {
			return nil
		}
		kept := kept
		for _, argument := range arguments[1:] {
			kept &= record.TraitsOf(argument.constant.String())
		}
		f.kernel = func(s *scope, args []*record.Vector) *record.Vector {
			if !args[0].IsText() || args[0].Len == 0 {
				return nil
			}
			rest := s.Values.Take(len(args) - 1)
			for k := range rest {
				rest[k] = args[k+1].At(0)
			}
			if slices.ContainsFunc(rest, record.Value.IsNull) {
				return nil
			}
			return mapTexts(s, args[0], kept, func(text string) string { return apply(s, text, rest) })
		}
		return nil
	}
	return f
}

func (f function) withOptional(n int) function {
	f.optional = n
	return f
}

// mapCase returns upper or lower, which change the ASCII letters from first on. Unlike
// strings.Map, it leaves bytes that are not UTF-8 unchanged.
func mapCase(first byte, to func(rune) rune) function {
	f := ofText(safeTraits, func(s *scope, text string, _ []record.Value) string { return mapRunes(s, text, first, to) })
	prepare := f.prepare
	f.prepare = func(f *function, arguments []node) error {
		err := prepare(f, arguments)
		byRow := f.kernel
		f.kernel = func(s *scope, args []*record.Vector) (results *record.Vector) {
			if args[0].IsText() {
				results = flipCases(s, args[0], first)
			}
			if results == nil {
				return byRow(s, args)
			}
			return results
		}
		return err
	}
	return f
}

func mapRunes(s *scope, text string, first byte, to func(rune) rune) string {
	mapped := unchecked.Append(s.Buffer(), text)
	if flipCase(mapped, first) {
		return s.Keep(mapped)
	}
	for mapped = mapped[:0]; text != ""; {
		char, size := utf8.DecodeRuneInString(text)
		if char == utf8.RuneError {
			mapped = append(mapped, text[:size]...)
		} else {
			mapped = utf8.AppendRune(mapped, to(char))
		}
		text = text[size:]
	}
	return s.Keep(mapped)
}

func substring(_ *scope, text string, rest []record.Value) string {
	text = text[byteOffset(text, clampedInt(rest[0])):]
	if len(rest) == 2 {
		text = text[:byteOffset(text, max(clampedInt(rest[1]), 0))]
	}
	return text
}

func replace(s *scope, text string, rest []record.Value) string {
	old, replaced := rest[0].Text(), s.Buffer()
	if with := rest[1].Text(); len(old) == 1 && len(with) == 1 { // this needs no branch on the bytes
		replaced = unchecked.Append(replaced, text)
		for i, c := range replaced {
			replaced[i] = c ^ (old[0]^with[0])&-byte(record.Bit(c == old[0]))
		}
		return s.Keep(replaced)
	}
	for old != "" {
		before, after, found := strings.Cut(text, old)
		if !found {
			break
		}
		replaced, text = append(append(replaced, before...), rest[1].Text()...), after
	}
	return s.Keep(append(replaced, text...))
}

// byteOffset returns where the n-th character starts; a negative n counts from the end.
func byteOffset(text string, n int) int {
	if n < 0 {
		n = max(utf8.RuneCountInString(text)+n, 0)
	}
	if n == 0 || isShortASCII(text[:min(n, len(text))]) {
		return min(n, len(text))
	}
	for at := range text {
		n--
		if n < 0 {
			return at
		}
	}
	return len(text)
}

func fromJSON(s *scope, args []record.Value) record.Value {
	if !args[0].ValidUTF8() {
		return record.Badf("%v", record.ErrNotUTF8)
	}
	// The parser reads only objects and arrays, so wrap the text in an array.
	wrapped := append(append(append(s.Buffer(), '['), args[0].Text()...), ']')
	array, err := s.ParseJSON(unchecked.String(wrapped))
	if errors.Is(err, jsonscan.ErrTooDeep) {
		return record.Badf("%s is nested more than %d deep", args[0].Quoted(), jsonscan.DefaultMaxDepth)
	} else if err != nil || len(array.Members) != 1 {
		return record.Badf("%s is not JSON: it is malformed or cut off", args[0].Quoted())
	}
	value := append(s.Buffer(), array.Value(array.Members[0])...)
	for i, c := range value {
		if c == '\n' || c == '\r' {
			value[i] = ' ' // valid JSON has them only between tokens
		}
	}
	return s.FromJSON(s.Keep(value))
}
