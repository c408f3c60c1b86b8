package expr

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

var textFunctions = map[string]function{
	"string": ofTexts(1, 0, func(_ *scope, args []record.Value) string { return args[0].Text() }),
	"upper":  mapCase(unicode.ToUpper),
	"lower":  mapCase(unicode.ToLower),
	"trim": ofTexts(2, 1, func(_ *scope, args []record.Value) string {
		if len(args) == 1 {
			return strings.TrimSpace(args[0].Text())
		}
		return strings.Trim(args[0].Text(), args[1].Text())
	}),
	"trimPrefix": ofTexts(2, 0, func(_ *scope, args []record.Value) string { return strings.TrimPrefix(args[0].Text(), args[1].Text()) }),
	"trimSuffix": ofTexts(2, 0, func(_ *scope, args []record.Value) string { return strings.TrimSuffix(args[0].Text(), args[1].Text()) }),
	"replace":    ofTexts(3, 0, replace),
	"basename":   ofTexts(1, 0, func(_ *scope, args []record.Value) string { return path.Base(args[0].Text()) }),
	"sha256": ofTexts(1, 0, func(s *scope, args []record.Value) string {
		sum := sha256.Sum256(append(s.Buffer(), args[0].Text()...))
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
	"substr": {params: []param{textParam, wholeParam, wholeParam}, optional: 1, givesText: true, call: func(_ *scope, args []record.Value) record.Value {
		text := args[0].Text()
		text = text[byteOffset(text, clampedInt(args[1])):]
		if len(args) == 3 {
			text = text[:byteOffset(text, max(clampedInt(args[2]), 0))]
		}
		return record.NewText(text, 0)
	}},
	"extract":       extract,
	"replace_regex": replaceRegex,
	"toJSON": {params: []param{anyParam}, givesText: true, call: func(s *scope, args []record.Value) record.Value {
		return record.NewText(s.Keep(args[0].AppendJSON(s.Buffer())), 0)
	}},
	"fromJSON": {params: []param{textParam}, call: fromJSON},
}

// ofTexts returns a function that takes texts and gives a text.
func ofTexts(params, optional int, f func(s *scope, args []record.Value) string) function {
	texts := [...]param{textParam, textParam, textParam}
	return function{params: texts[:params], optional: optional, givesText: true, call: func(s *scope, args []record.Value) record.Value {
		return record.NewText(f(s, args), 0)
	}}
}

// mapCase returns upper or lower. Unlike strings.Map, it leaves bytes that are not UTF-8
// unchanged.
func mapCase(to func(rune) rune) function {
	var ascii [utf8.RuneSelf]byte
	for c := range ascii {
		ascii[c] = byte(to(rune(c)))
	}
	return ofTexts(1, 0, func(s *scope, args []record.Value) string {
		text, mapped := args[0].Text(), s.Buffer()
		for i := 0; i < len(text); i++ {
			if c := text[i]; c < utf8.RuneSelf {
				mapped = append(mapped, ascii[c])
			} else if char, size := utf8.DecodeRuneInString(text[i:]); size == 1 {
				mapped = append(mapped, c)
			} else {
				mapped, i = utf8.AppendRune(mapped, to(char)), i+size-1
			}
		}
		return s.Keep(mapped)
	})
}

func replace(s *scope, args []record.Value) string {
	text, old, replaced := args[0].Text(), args[1].Text(), s.Buffer()
	for old != "" {
		before, after, found := strings.Cut(text, old)
		if !found {
			break
		}
		replaced, text = append(append(replaced, before...), args[2].Text()...), after
	}
	return s.Keep(append(replaced, text...))
}

// byteOffset returns where the n-th character starts; a negative n counts from the end.
func byteOffset(text string, n int) int {
	if n < 0 {
		n = max(utf8.RuneCountInString(text)+n, 0)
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
	if err != nil || len(array.Members) != 1 {
		return record.Badf("%s is not JSON nested at most %d deep", args[0].Quoted(), jsonscan.DefaultMaxDepth)
	}
	for i, c := range wrapped {
		if c == '\n' || c == '\r' {
			wrapped[i] = ' ' // valid JSON has them only between tokens
		}
	}
	array.Text = s.Keep(wrapped)
	return s.FromJSON(array.Value(array.Members[0]))
}
