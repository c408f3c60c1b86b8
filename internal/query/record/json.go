package record

import (
	"math"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
)

// FromJSON decodes one valid JSON value. Empty text is Absent.
func (a *Arena) FromJSON(text string) Value {
	if text == "" {
		return NewAbsent()
	}
	switch text[0] {
	case '"':
		inside := text[1 : len(text)-1]
		if strings.IndexByte(inside, '\\') < 0 {
			return NewText(inside, Plain)
		}
		return NewText(a.Keep(jsonscan.AppendUnescaped(a.Buffer(), inside)), 0)
	case '{', '[':
		return NewJSON(text)
	case 't', 'f':
		return NewBool(text[0] == 't')
	case 'n':
		return Value{}
	}
	if number, ok := plainDecimal(text); ok {
		return number
	}
	number := spelledNumber(text, DecimalPoint)
	if number.kind == Big && number.text != text {
		number = NewFloat(number.Float()) // a Big has no room for another spelling
	}
	if number.kind == Bad {
		return NewJSON(text) // too large to compute with, but not to pass on
	}
	return number.WithText(text)
}

// ParseJSON parses an object or array. Its Members are valid until the arena parses
// another.
func (a *Arena) ParseJSON(text string) (jsonscan.Node, error) {
	return a.parse(text, jsonscan.DefaultMaxDepth)
}

// Node parses a value of kind JSON. That cannot fail, because the text was validated when
// it was read.
func (a *Arena) Node(v Value) jsonscan.Node {
	node, _ := a.parse(v.text, math.MaxInt)
	return node
}

func (a *Arena) parse(text string, maxDepth int) (jsonscan.Node, error) {
	a.nested.Reset()
	a.nested.MaxDepth = maxDepth
	return a.nested.Parse(text)
}

// Member returns a member of a JSON object, or Absent.
func (a *Arena) Member(object Value, name string) Value {
	if object.kind == Bad {
		return object
	}
	if object.kind != JSON || object.text[0] != '{' {
		return NewAbsent()
	}
	node := a.Node(object)
	return a.FromJSON(node.Find(name))
}

// IsList reports whether a value is a List or a JSON array.
func (v Value) IsList() bool { return v.kind == List || v.kind == JSON && v.text[0] == '[' }

// Elements returns the elements of a List or a JSON array. It reports false for other
// values.
func (a *Arena) Elements(v Value) ([]Value, bool) {
	if v.kind == List {
		return v.List(), true
	}
	if v.kind != JSON || v.text[0] != '[' {
		return nil, false
	}
	node := a.Node(v)
	elements := a.Values.Take(len(node.Members))
	for i, member := range node.Members {
		elements[i] = a.FromJSON(node.Value(member))
	}
	return elements, true
}
