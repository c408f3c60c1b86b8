package jsonscan

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// AppendUnescaped decodes the escapes of a valid JSON string, given without its quotes.
// The result is never longer than text.
func AppendUnescaped(dst []byte, text string) []byte {
	for {
		plain, rest, found := strings.Cut(text, `\`)
		dst = append(dst, plain...)
		if !found {
			return dst
		}
		if rest[0] != 'u' {
			dst, text = append(dst, unescaped[rest[0]]), rest[1:]
			continue
		}
		char := hexRune(rest[1:5])
		text = rest[5:]
		if utf16.IsSurrogate(char) && strings.HasPrefix(text, `\u`) {
			if pair := utf16.DecodeRune(char, hexRune(text[2:6])); pair != utf8.RuneError {
				char, text = pair, text[6:]
			}
		}
		dst = utf8.AppendRune(dst, char)
	}
}

func hexRune(digits string) rune {
	code, _ := strconv.ParseUint(digits, 16, 16) // the parser has checked them
	return rune(code)
}

// AppendQuoted writes text as a JSON string. Bytes past ASCII stay as they are.
func AppendQuoted(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	written := 0
	for i := range len(text) {
		c := text[i]
		if !stringStops.Has(c) {
			continue
		}
		dst = append(dst, text[written:i]...)
		written = i + 1
		if short := strings.IndexByte("\"\\\n\r\t", c); short >= 0 {
			dst = append(dst, '\\', `"\nrt`[short])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[written:]...), '"')
}
