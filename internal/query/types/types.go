// Package types describes the types of fields: those that a user declares, those that
// steps compute, and those that a Parquet file stores.
package types

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Kind is a type without its parameters. Spools and checkpoints store these names, so
// they must not change.
type Kind string

// The kinds.
const (
	Unknown Kind = ""
	String  Kind = "string"
	JSON    Kind = "json"
	Bytes   Kind = "binary"
	Bool    Kind = "boolean"
	Int32   Kind = "int32"
	Int64   Kind = "int64"
	Uint64  Kind = "uint64"
	Float   Kind = "float" // 32 bits
	Double  Kind = "double"
	Decimal Kind = "decimal"
	Number  Kind = "number" // an exact number of any scale
	Date    Kind = "date"
	Micros  Kind = "timestamp"
	Nanos   Kind = "timestamp_ns"
	List    Kind = "list"
	Map     Kind = "map"
	Struct  Kind = "struct"
)

// MaxPrecision is the most digits that a Decimal can have.
const MaxPrecision = 38

// A Type is the type of a field. The zero Type means that it is not known. Types share
// their parts, so none may be changed in place.
type Type struct {
	Kind             Kind
	Precision, Scale int     `json:",omitempty"` // of a Decimal
	Zoneless         bool    `json:",omitempty"` // a timestamp that is not adjusted to UTC
	Key              *Type   `json:",omitempty"` // of a Map whose keys are not text
	Elem             *Type   `json:",omitempty"` // the elements of a List, or the values of a Map
	Fields           []Field `json:",omitempty"` // of a Struct, whose values may have other members too
}

// A Field is a member of a struct.
type Field struct {
	Name string
	Type Type
}

// Of returns the type of a kind that has no parameters.
func Of(kind Kind) Type { return Type{Kind: kind} }

// DecimalOf returns decimal(precision,scale).
func DecimalOf(precision, scale int) Type {
	return Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// ListOf returns list<elem>.
func ListOf(elem Type) Type { return Type{Kind: List, Elem: &elem} }

// MapOf returns map<elem>, whose keys are text.
func MapOf(elem Type) Type { return Type{Kind: Map, Elem: &elem} }

// KeyedMapOf returns a map whose keys have any scalar type.
func KeyedMapOf(key, elem Type) Type {
	if key.Kind == String {
		return MapOf(elem)
	}
	return Type{Kind: Map, Key: &key, Elem: &elem}
}

// StructOf returns a struct of the given fields.
func StructOf(fields ...Field) Type { return Type{Kind: Struct, Fields: fields} }

// Known reports whether t has a kind. Its parts may still be unknown.
func (t Type) Known() bool { return t.Kind != Unknown }

// Nested reports whether t is a list, map or struct.
func (t Type) Nested() bool { return t.Kind == List || t.Kind == Map || t.Kind == Struct }

// Element returns the type of a list's elements or a map's values. For other types it is
// unknown.
func (t Type) Element() Type {
	if t.Elem == nil {
		return Type{}
	}
	return *t.Elem
}

// KeyType returns the type of a map's keys.
func (t Type) KeyType() Type {
	if t.Key == nil {
		return Of(String)
	}
	return *t.Key
}

// Member returns the type of the named member of a struct or map. It is unknown if t has
// no such member.
func (t Type) Member(name string) Type {
	if t.Kind == Map {
		return t.Element()
	}
	if i := t.index(name); i >= 0 {
		return t.Fields[i].Type
	}
	return Type{}
}

// WithMember returns a struct with the fields of t, in which name has the given type.
func (t Type) WithMember(name string, member Type) Type {
	fields := slices.Clone(t.Fields)
	if i := t.index(name); i >= 0 {
		fields[i].Type = member
		return StructOf(fields...)
	}
	return StructOf(append(fields, Field{name, member})...)
}

// WithoutMember returns t without the named field.
func (t Type) WithoutMember(name string) Type {
	if i := t.index(name); i >= 0 {
		t.Fields = slices.Concat(t.Fields[:i], t.Fields[i+1:])
	}
	return t
}

func (t Type) index(name string) int {
	return slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == name })
}

// Equal reports whether t and u are the same type.
func (t Type) Equal(u Type) bool {
	if t.Kind != u.Kind || t.Precision != u.Precision || t.Scale != u.Scale || t.Zoneless != u.Zoneless {
		return false
	}
	return !t.Nested() || t.KeyType().Equal(u.KeyType()) && t.Element().Equal(u.Element()) &&
		slices.EqualFunc(t.Fields, u.Fields, func(a, b Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) })
}

// String returns t in the syntax of Parse.
func (t Type) String() string {
	switch t.Kind {
	case Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case List:
		return fmt.Sprintf("list<%s>", t.Element())
	case Map:
		if t.Key != nil {
			return fmt.Sprintf("map<%s, %s>", t.Key, t.Element())
		}
		return fmt.Sprintf("map<%s>", t.Element())
	case Struct:
		fields := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = quoteName(f.Name) + ":" + f.Type.String()
		}
		return "struct<" + strings.Join(fields, ", ") + ">"
	}
	for _, scalar := range scalars {
		if scalar.Type.Equal(t) {
			return scalar.Name
		}
	}
	return string(t.Kind)
}

func quoteName(name string) string {
	if name == "" || strings.ContainsFunc(name, endsWord) {
		return strconv.Quote(name)
	}
	return name
}
