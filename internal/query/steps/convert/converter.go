package convert

import (
	"fmt"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A Converter converts the values of one field to its declared type. It has buffers, so
// each worker needs its own.
type Converter struct {
	declared types.Type
	locale   record.Locale
	scalar   scalarFunc

	element, key *Converter            // of a list or a map
	members      map[string]*Converter // of a struct
	parser       jsonscan.Parser
	text         []byte
}

// NewConverter returns a converter to a type.
func NewConverter(declared types.Type, locale record.Locale) *Converter {
	c := &Converter{declared: declared, locale: locale, scalar: scalarFor(declared)}
	c.parser.MaxDepth = maxDepth
	if declared.Elem != nil {
		c.element = NewConverter(*declared.Elem, locale)
	}
	if declared.Key != nil {
		c.key = NewConverter(*declared.Key, locale)
	}
	if declared.Kind == types.Struct {
		c.members = map[string]*Converter{}
		for _, member := range declared.Fields {
			c.members[member.Name] = NewConverter(member.Type, locale)
		}
	}
	return c
}

// Type returns the declared type.
func (c *Converter) Type() types.Type { return c.declared }

// maxDepth is the most that --max-depth allows, so every value that was read can be parsed.
const maxDepth = 100_000

// Convert returns the values as the declared type. One that breaks it becomes Bad, with a
// cause that names the type. name is that of the field.
func (c *Converter) Convert(a *record.Arena, name string, values *record.Vector) *record.Vector {
	converted := c.convertPlain(a, values)
	if converted == nil {
		return values.Map(a, func(v record.Value) record.Value { return c.one(a, name, v) })
	}
	if misfits := converted.Misfits(a); len(misfits) > 0 {
		converted = converted.Clone(a)
		for _, i := range misfits {
			converted.Put(int(i), c.one(a, name, values.At(int(i))))
		}
	}
	return converted
}

// A breach is a value, or a part of one, that breaks its type.
type breach struct {
	cause    string
	path     string // from the field to the part, such as .tags[1]
	declared types.Type
}

func (c *Converter) one(a *record.Arena, name string, v record.Value) record.Value {
	converted, broken := c.convert(a, v)
	switch {
	case broken == nil:
		return converted
	case broken.path == "":
		return record.Badf("%s (declared as %.100s)", broken.cause, broken.declared)
	}
	return record.Badf("%s (%s%.200s is declared as %.100s)", broken.cause, name, broken.path, broken.declared)
}

func (c *Converter) convert(a *record.Arena, v record.Value) (record.Value, *breach) {
	switch {
	case c.declared.Nested():
		return c.nested(a, v)
	case c.declared.Kind == types.JSON && v.Kind() == record.Cell:
		v = c.parse(a, v)
	default:
		v = c.scalar(c.locale, v)
	}
	if v.Kind() == record.Bad {
		return v, &breach{cause: v.Text(), declared: c.declared}
	}
	return v, nil
}

// parse reads text as a JSON value of any kind.
func (c *Converter) parse(a *record.Arena, v record.Value) record.Value {
	if strings.TrimSpace(v.Text()) == "" {
		return record.Value{}
	}
	c.parser.Reset()
	array, err := c.parser.Parse(a.Keep(append(append(append(a.Buffer(), '['), v.Text()...), ']')))
	if err != nil || len(array.Members) != 1 || !v.ValidUTF8() {
		return record.Badf("%s is not JSON", v.Quoted())
	}
	// A value must be on one line, and in valid JSON a line break is only ever spacing.
	return a.FromJSON(lineBreaks.Replace(array.Value(array.Members[0])))
}

var lineBreaks = strings.NewReplacer("\n", " ", "\r", " ")

// nested converts an array or an object, which may also be given as text.
func (c *Converter) nested(a *record.Arena, given record.Value) (record.Value, *breach) {
	v := given
	switch {
	case v.IsText() && record.IsNullWord(v.Text()):
		v = record.Value{}
	case v.IsText():
		v = c.parse(a, v)
	case v.Kind() == record.List:
		v = record.NewJSON(a.Text(v))
	}
	if v.IsNull() {
		return v, nil
	}
	brackets, shape := "{}", "an object"
	if c.declared.Kind == types.List {
		brackets, shape = "[]", "a list"
	}
	if v.Kind() != record.JSON || v.Text()[0] != brackets[0] {
		return v, &breach{cause: given.Quoted() + " is not " + shape, declared: c.declared}
	}
	c.parser.Reset()
	node, _ := c.parser.Parse(v.Text()) // a JSON value is valid
	c.text = append(record.Recycle(c.text), brackets[0])
	for i, member := range node.Members {
		if i > 0 {
			c.text = append(c.text, ',')
		}
		if broken := c.appendMember(a, &node, i); broken != nil {
			if c.declared.Kind == types.List {
				broken.path = fmt.Sprintf("[%d]%s", i, broken.path)
			} else {
				broken.path = "." + node.Name(member) + broken.path
			}
			return v, broken
		}
	}
	return record.NewJSON(a.Keep(append(append(a.Buffer(), c.text...), brackets[1]))), nil
}

// appendMember converts one element or member. A member that a struct does not declare is
// kept as it is.
func (c *Converter) appendMember(a *record.Arena, node *jsonscan.Node, i int) *breach {
	member, inner := node.Members[i], c.element
	if c.declared.Kind != types.List {
		c.text = append(append(c.text, node.Text[member.NameStart-1:member.NameEnd+1]...), ':')
	}
	if c.key != nil {
		if _, broken := c.key.convert(a, record.NewText(node.Name(member), 0)); broken != nil {
			return broken
		}
	}
	if c.declared.Kind == types.Struct {
		inner = c.members[node.Name(member)]
	}
	if inner == nil {
		c.text = append(c.text, node.Value(member)...)
		return nil
	}
	converted, broken := inner.convert(a, a.FromJSON(node.Value(member)))
	c.text = converted.AppendJSON(c.text)
	return broken
}
