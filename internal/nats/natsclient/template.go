package natsclient

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Template is an output's subject, whose {field} tokens are filled from each record.
type Template struct {
	// Fields are the names between braces, in order.
	Fields []string

	tokens []string // with * in place of each field
}

// ParseTemplate parses a subject such as orders.{status}.
func ParseTemplate(subject string) (t Template, err error) {
	if subject == "" {
		return t, errors.New("name a subject, as in nats://HOST:PORT/orders.{status}")
	}
	for rest, more := subject, true; more; {
		var token string
		if field, after, ok := cutField(rest); ok {
			token, t.Fields = "*", append(t.Fields, field)
			rest, more = strings.CutPrefix(after, ".")
		} else {
			token, rest, more = strings.Cut(rest, ".")
			if !isLiteral(token) || strings.ContainsAny(token, "{}") {
				return t, fmt.Errorf("%q is no subject token: between the dots goes a {field}, or a word without spaces and wildcards", token)
			}
		}
		t.tokens = append(t.tokens, token)
	}
	if first := t.tokens[0]; first == "*" || first == "_INBOX" || first[0] == '$' {
		return t, errors.New("a subject must start with a word of your own, as in orders.{status}")
	}
	return t, nil
}

// cutField takes a whole {field} token off the front of a subject. The name may hold dots.
func cutField(subject string) (field, rest string, ok bool) {
	field, rest, ok = strings.Cut(subject, "}")
	field, opened := strings.CutPrefix(field, "{")
	return field, rest, ok && opened && field != "" && (rest == "" || rest[0] == '.')
}

// Filter returns the filter that matches every subject that t can make.
func (t Template) Filter() string { return strings.Join(t.tokens, ".") }

// AppendSubject appends the subject of a record that has these values for Fields.
func (t Template) AppendSubject(subject []byte, values []string) []byte {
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

// appendToken encodes any text as exactly one token, from which it can be decoded again.
func appendToken(subject []byte, value string) []byte {
	switch value {
	case "":
		return append(subject, '_')
	case "_":
		return append(subject, "%5F"...)
	}
	return AppendEscaped(subject, value, " .*>")
}

// AppendEscaped appends text, and percent-encodes the characters in special, the
// percent sign and everything that is not printable.
func AppendEscaped(to []byte, text, special string) []byte {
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
