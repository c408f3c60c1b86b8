package types

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// MaxDepth is how deeply a type may nest.
const MaxDepth = 64

// scalars has the name of each type without parameters.
var scalars = []Field{
	{"int", Of(Int64)},
	{"float", Of(Double)},
	{"number", Of(Number)},
	{"bool", Of(Bool)},
	{"text", Of(String)},
	{"bytes", Of(Bytes)},
	{"date", Of(Date)},
	{"time", Of(Micros)},
	{"json", Of(JSON)},
	// The rest let the types of any Parquet file be written down.
	{"int32", Of(Int32)},
	{"uint64", Of(Uint64)},
	{"float32", Of(Float)},
	{"time_ns", Of(Nanos)},
	{"local_time", Type{Kind: Micros, Zoneless: true}},
	{"local_time_ns", Type{Kind: Nanos, Zoneless: true}},
	{"unknown", Type{}},
}

// Parse reads a type, such as int, decimal(10,2) or struct<a:int, b:list<text>>. The name
// of a member may be in double quotes.
func Parse(text string) (Type, error) {
	p := parser{rest: text}
	t, err := p.parseType(0)
	if err == nil && strings.TrimSpace(p.rest) != "" {
		return Type{}, p.expected("the end of the type")
	}
	return t, err
}

type parser struct{ rest string }

func endsWord(r rune) bool {
	return strings.ContainsRune(`<>(),:"`, r) || unicode.IsSpace(r) || !unicode.IsPrint(r)
}

func (p *parser) word() string {
	p.rest = strings.TrimSpace(p.rest)
	end := strings.IndexFunc(p.rest, endsWord)
	if end < 0 {
		end = len(p.rest)
	}
	word := p.rest[:end]
	p.rest = p.rest[end:]
	return word
}

// skip passes over a mark, and reports whether it was next.
func (p *parser) skip(mark string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), mark)
	return found
}

func (p *parser) expected(what string) error {
	if rest := strings.TrimSpace(p.rest); rest != "" {
		return fmt.Errorf("expected %s at %.20q", what, rest)
	}
	return fmt.Errorf("expected %s at the end", what)
}

func (p *parser) parseType(depth int) (Type, error) {
	if depth > MaxDepth {
		return Type{}, fmt.Errorf("the type is nested more than %d deep", MaxDepth)
	}
	word := p.word()
	switch kind := Kind(strings.ToLower(word)); kind {
	case Unknown:
		return Type{}, p.expected("a type")
	case Decimal:
		return p.parseDecimal()
	case List, Map, Struct:
		return p.parseNested(kind, depth+1)
	}
	for _, scalar := range scalars {
		if strings.EqualFold(word, scalar.Name) {
			return scalar.Type, nil
		}
	}
	return Type{}, fmt.Errorf("%.40q is not a type: use int, float, decimal(p,s), number, bool, text, bytes, date, time, json, list<T>, map<T> or struct<a:T, b:T>", word)
}

func (p *parser) parseDecimal() (Type, error) {
	after := func(mark string) int {
		if !p.skip(mark) {
			return -1
		}
		n, err := strconv.Atoi(p.word())
		if err != nil {
			return -1
		}
		return n
	}
	precision := after("(")
	scale := after(",")
	if !p.skip(")") || precision < 1 || precision > MaxPrecision || scale < 0 || scale > precision {
		return Type{}, fmt.Errorf("decimal(p,s) takes 1 to %d digits in all, and 0 to p of them after the point, as in decimal(10,2)", MaxPrecision)
	}
	return DecimalOf(precision, scale), nil
}

func (p *parser) parseNested(kind Kind, depth int) (t Type, err error) {
	if !p.skip("<") {
		return Type{}, p.expected(fmt.Sprintf(`"<" after %s`, kind))
	}
	switch kind {
	case List:
		t, err = p.parseType(depth)
		t = ListOf(t)
	case Map:
		t, err = p.parseMap(depth)
	default:
		t, err = p.parseFields(depth)
	}
	if err != nil {
		return Type{}, err
	}
	if !p.skip(">") {
		return Type{}, p.expected(`">"`)
	}
	return t, nil
}

func (p *parser) parseMap(depth int) (Type, error) {
	first, err := p.parseType(depth)
	if err != nil || !p.skip(",") {
		return MapOf(first), err
	}
	if first.Nested() || !first.Known() {
		return Type{}, errors.New("the keys of a map must have a scalar type")
	}
	elem, err := p.parseType(depth)
	return KeyedMapOf(first, elem), err
}

func (p *parser) parseFields(depth int) (Type, error) {
	t, seen := StructOf(), map[string]bool{}
	for more := !strings.HasPrefix(strings.TrimSpace(p.rest), ">"); more; more = p.skip(",") {
		name, err := p.parseName()
		if err != nil {
			return Type{}, err
		}
		if seen[name] {
			return Type{}, fmt.Errorf("the struct has two members named %q", name)
		}
		if !p.skip(":") {
			return Type{}, p.expected(fmt.Sprintf(`":" and a type after %q`, name))
		}
		member, err := p.parseType(depth)
		if err != nil {
			return Type{}, err
		}
		seen[name], t.Fields = true, append(t.Fields, Field{name, member})
	}
	return t, nil
}

func (p *parser) parseName() (string, error) {
	if name := p.word(); name != "" {
		return name, nil
	}
	quoted, err := strconv.QuotedPrefix(p.rest)
	if err != nil {
		return "", p.expected("the name of a member")
	}
	p.rest = p.rest[len(quoted):]
	return strconv.Unquote(quoted)
}
