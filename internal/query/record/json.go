package record

import (
	"math"
	"slices"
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

// FlattenJSON returns the elements of JSON arrays in one vector, and how many each has. A null has
// none. It returns nil if there is any other value.
func (a *Arena) FlattenJSON(arrays []Value) (elements *Vector, lengths []uint32) {
	if slices.ContainsFunc(arrays, func(v Value) bool { return !v.IsNull() && (v.kind != JSON || v.text[0] != '[') }) {
		return nil, nil
	}
	texts := a.Texts.Take(4 * len(arrays))[:0]
	lengths = a.Rows.Take(len(arrays))
	for i, array := range arrays {
		var node jsonscan.Node
		if !array.IsNull() {
			node = a.Node(array)
		}
		texts, lengths[i] = slices.Grow(texts, len(node.Members)), uint32(len(node.Members))
		for _, member := range node.Members {
			texts = append(texts, node.Value(member))
		}
	}
	return a.VectorFromJSON(texts), lengths
}

// memberColumn is one member of each row's object.
type memberColumn struct {
	objects []jsonscan.Node
	name    string
}

func (c memberColumn) Gather(a *Arena, rows []uint32) []Value {
	values := a.Values.Take(len(rows))
	for i, row := range rows {
		values[i] = a.FromJSON(c.objects[row].Find(c.name))
	}
	return values
}

func (c memberColumn) Vector(a *Arena, rows []uint32) *Vector {
	texts := a.Texts.Take(len(rows))
	for i, row := range rows {
		texts[i] = c.objects[row].Find(c.name)
	}
	return a.VectorFromJSON(texts)
}

// VectorFromJSON is FromJSON for each of texts. It takes the slice over.
func (a *Arena) VectorFromJSON(texts []string) *Vector {
	var first byte
	if i := slices.IndexFunc(texts, func(text string) bool { return text != "" && text[0] != 'n' }); i >= 0 {
		first = texts[i][0]
	}
	switch {
	case first == '"':
		return a.textsFromJSON(texts)
	case first == '-' || first-'0' <= 9:
		numbers, others := a.ParseDecimals(texts)
		for _, i := range others {
			numbers.Put(int(i), a.FromJSON(texts[i]))
		}
		return numbers
	}
	values := a.Values.Take(len(texts))
	for i, text := range texts {
		values[i] = a.FromJSON(text)
	}
	return a.Unbox(values)
}

func (a *Arena) textsFromJSON(texts []string) *Vector {
	v := a.TextVector(texts)
	Fill(v.Traits, Plain)
	for i, text := range texts {
		if len(text) < 2 || text[0] != '"' || strings.IndexByte(text, '\\') >= 0 {
			v.Put(i, a.FromJSON(text))
		} else {
			texts[i] = text[1 : len(text)-1]
		}
	}
	return v
}
