package nats

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxSubject leaves room in the 4096 bytes that a server allows a command.
const maxSubject = 3072

// A template is an output's subject, whose {field} tokens are filled per record.
type template struct {
	tokens []string // with * for each field
	fields []string
}

func parseTemplate(subject string) (t template, err error) {
	if subject == "" {
		return t, errors.New("name a subject, as in nats://HOST:PORT/orders.{status}")
	}
	for rest, more := subject, true; more; {
		var token string
		if field, after, ok := cutField(rest); ok {
			token, t.fields = "*", append(t.fields, field)
			rest, more = strings.CutPrefix(after, ".")
		} else if token, rest, more = strings.Cut(rest, "."); !isLiteral(token) || strings.ContainsAny(token, "{}") {
			return t, fmt.Errorf("%q is no subject token: between the dots goes a {field}, or a word without spaces and wildcards", token)
		}
		t.tokens = append(t.tokens, token)
	}
	if first := t.tokens[0]; first == "*" || first == "_INBOX" || first[0] == '$' {
		return t, errors.New("a subject must start with a word of your own, as in orders.{status}")
	}
	return t, nil
}

// cutField takes a whole {field} token off the front. Its name may hold dots.
func cutField(subject string) (field, rest string, ok bool) {
	field, rest, ok = strings.Cut(subject, "}")
	field, opened := strings.CutPrefix(field, "{")
	return field, rest, ok && opened && field != "" && (rest == "" || rest[0] == '.')
}

func isLiteral(token string) bool {
	return token != "" && !strings.ContainsFunc(token, func(r rune) bool { return r == '*' || r == '>' || r <= ' ' })
}

// checkFilter validates a subject that may have wildcards.
func checkFilter(filter string) error {
	tokens := strings.Split(filter, ".")
	for i, token := range tokens {
		if token != "*" && (token != ">" || i < len(tokens)-1) && (!isLiteral(token) || token[0] == '{') {
			return errors.New("name a subject to read, as in nats://HOST:PORT/orders.new, orders.* or orders.>")
		}
	}
	return nil
}

// filter returns the subject, with wildcards, that matches all that t can make.
func (t template) filter() string { return strings.Join(t.tokens, ".") }

func (t template) appendSubject(subject []byte, values []string) []byte {
	for _, token := range t.tokens {
		if token == "*" {
			subject, values = appendToken(subject, values[0]), values[1:]
		} else {
			subject = append(subject, token...)
		}
		subject = append(subject, '.')
	}
	return subject[:len(subject)-1]
}

// appendToken makes exactly one token of any text, reversibly.
func appendToken(subject []byte, value string) []byte {
	switch value {
	case "":
		return append(subject, '_')
	case "_":
		return append(subject, "%5F"...)
	}
	return appendEscaped(subject, value, " .*>")
}

// appendEscaped percent-encodes special, the percent sign and all that is not printable.
func appendEscaped(to []byte, text, special string) []byte {
	const hex = "0123456789ABCDEF"
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == '%' || r == utf8.RuneError || !unicode.IsPrint(r) || strings.ContainsRune(special, r) {
			for _, b := range []byte(text[:size]) {
				to = append(to, '%', hex[b>>4], hex[b&15])
			}
		} else {
			to = append(to, text[:size]...)
		}
		text = text[size:]
	}
	return to
}

// covers reports whether wide matches every subject that narrow does.
func covers(wide, narrow string) bool {
	wides, narrows := strings.Split(wide, "."), strings.Split(narrow, ".")
	if last := len(wides) - 1; wides[last] == ">" && len(narrows) > last {
		wides, narrows = wides[:last], narrows[:last]
	}
	return slices.EqualFunc(wides, narrows, func(w, n string) bool { return w == n || w == "*" && n != ">" })
}
