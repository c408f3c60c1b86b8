package iceberg

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
)

type schema struct {
	Type          string  `json:"type"`
	ID            int     `json:"schema-id"`
	IdentifierIDs []int   `json:"identifier-field-ids,omitempty"`
	Fields        []field `json:"fields"`
}

type field struct {
	ID             int             `json:"id"`
	Name           string          `json:"name"`
	Required       bool            `json:"required"`
	Type           fieldType       `json:"type"`
	Doc            string          `json:"doc,omitempty"`
	InitialDefault json.RawMessage `json:"initial-default,omitempty"`
}

// A fieldType is a primitive, or a struct, list or map of parts.
type fieldType struct {
	name  string
	parts []field
}

// nestedType is the JSON form of a struct, list or map.
type nestedType struct {
	Type            string     `json:"type"`
	Fields          []field    `json:"fields,omitzero"`
	ElementID       int        `json:"element-id,omitempty"`
	Element         *fieldType `json:"element,omitempty"`
	ElementRequired *bool      `json:"element-required,omitempty"`
	KeyID           int        `json:"key-id,omitempty"`
	Key             *fieldType `json:"key,omitempty"`
	ValueID         int        `json:"value-id,omitempty"`
	Value           *fieldType `json:"value,omitempty"`
	ValueRequired   *bool      `json:"value-required,omitempty"`
}

func (t fieldType) MarshalJSON() ([]byte, error) {
	n := nestedType{Type: t.name}
	switch p := t.parts; t.name {
	case "struct":
		n.Fields = append([]field{}, p...)
	case "list":
		n.ElementID, n.Element, n.ElementRequired = p[0].ID, &p[0].Type, &p[0].Required
	case "map":
		n.KeyID, n.Key, n.ValueID, n.Value, n.ValueRequired = p[0].ID, &p[0].Type, p[1].ID, &p[1].Type, &p[1].Required
	default:
		return json.Marshal(t.name)
	}
	return json.Marshal(n)
}

func (t *fieldType) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &t.name)
	}
	n := nestedType{Element: new(fieldType), Key: new(fieldType), Value: new(fieldType), ElementRequired: new(bool), ValueRequired: new(bool)}
	if err := json.Unmarshal(data, &n); err != nil {
		return err
	}
	t.name, t.parts = n.Type, n.Fields
	switch {
	case n.Type == "list" && n.Element != nil && n.ElementRequired != nil:
		t.parts = []field{{ID: n.ElementID, Name: "element", Required: *n.ElementRequired, Type: *n.Element}}
	case n.Type == "map" && n.Key != nil && n.Value != nil && n.ValueRequired != nil:
		t.parts = []field{{ID: n.KeyID, Name: "key", Required: true, Type: *n.Key}, {ID: n.ValueID, Name: "value", Required: *n.ValueRequired, Type: *n.Value}}
	case n.Type != "struct":
		return fmt.Errorf("a schema has the unknown type %q", n.Type)
	}
	return nil
}

// primitives are the types that streamer can write, apart from decimals.
var primitives = []struct {
	name string
	types.Type
}{
	{"boolean", types.Type{Kind: types.Bool}}, {"int", types.Type{Kind: types.Int32}}, {"long", types.Type{Kind: types.Int64}},
	{"float", types.Type{Kind: types.Float}}, {"double", types.Type{Kind: types.Double}}, {"date", types.Type{Kind: types.Date}},
	{"timestamptz", types.Type{Kind: types.Micros}}, {"timestamp", types.Type{Kind: types.Micros, Zoneless: true}},
	{"string", types.Type{Kind: types.String}}, {"binary", types.Type{Kind: types.Bytes}},
}

// primitive returns the type as which a primitive is read, which is unknown if it cannot be.
func primitive(name string) (t types.Type, writable bool) {
	for _, p := range primitives {
		if p.name == name {
			return p.Type, true
		}
	}
	var precision, scale int
	if _, err := fmt.Sscanf(strings.ReplaceAll(name, " ", ""), "decimal(%d,%d)", &precision, &scale); err == nil {
		return types.DecimalOf(precision, scale), true
	}
	switch {
	case name == "uuid" || name == "time":
		t = types.Of(types.String)
	case strings.HasPrefix(name, "fixed["):
		t = types.Of(types.Bytes)
	}
	return t, false
}

func typeName(t types.Type) string {
	for _, p := range primitives {
		if p.Equal(t) {
			return p.name
		}
	}
	if t.Kind == types.Decimal {
		return fmt.Sprintf("decimal(%d, %d)", t.Precision, t.Scale)
	}
	return string(t.Kind) // struct, list or map
}

// A schemaReader turns fields into columns, and notes what streamer cannot do with them.
type schemaReader struct {
	// aliases are the names of fields in files that lack ids.
	aliases                map[int][]string
	unreadable, unwritable error
}

// A nameMapping is an entry of the property schema.name-mapping.default.
type nameMapping struct {
	ID     int `json:"field-id"`
	Names  []string
	Fields []nameMapping
}

func (r *schemaReader) addAliases(mappings []nameMapping) {
	for _, m := range mappings {
		r.aliases[m.ID] = m.Names
		r.addAliases(m.Fields)
	}
}

func (r *schemaReader) columns(fields []field) (columns []table.Column) {
	for _, f := range fields {
		c := table.Column{Name: f.Name, ID: f.ID, Required: f.Required, Parts: r.columns(f.Type.parts), Aliases: r.aliases[f.ID]}
		switch f.Type.name {
		case "struct", "list", "map":
			c.Type = table.Nest("", types.Kind(f.Type.name), c.Parts).Type
		default:
			var writable bool
			c.Type, writable = primitive(f.Type.name)
			if !c.Type.Known() {
				r.unreadable = fmt.Errorf("its column %q has the type %q, which streamer does not implement", f.Name, f.Type.name)
			} else if !writable {
				r.unwritable = fmt.Errorf("its column %q has the type %s, which streamer can only read", f.Name, f.Type.name)
			}
		}
		if f.ID == 0 { // in a Parquet footer it would pass for a field without an id
			r.unreadable = fmt.Errorf("its column %q has the field id 0, which streamer does not implement", f.Name)
		}
		if f.InitialDefault != nil && string(f.InitialDefault) != "null" {
			r.unreadable = fmt.Errorf("its column %q has a default value, which streamer does not implement", f.Name)
		}
		columns = append(columns, c)
	}
	return columns
}

// extend returns fields with what columns add to them. New ones get the ids after lastID, which grows.
func extend(fields []field, columns []table.Column, lastID *int) []field {
	fields = slices.Clone(fields)
	for _, c := range columns[min(len(fields), len(columns)):] {
		*lastID++
		fields = append(fields, field{ID: *lastID, Name: c.Name, Required: c.Required, Type: fieldType{name: typeName(c.Type)}})
	}
	for i, c := range columns {
		fields[i].Type.parts = extend(fields[i].Type.parts, c.Parts, lastID)
	}
	return fields
}

// findField returns the field with an id, at any depth, or nil.
func findField(fields []field, id int) *field {
	for i := range fields {
		if fields[i].ID == id {
			return &fields[i]
		}
		if part := findField(fields[i].Type.parts, id); part != nil {
			return part
		}
	}
	return nil
}

// fieldAt returns the field at a path of names, or nil.
func fieldAt(fields []field, path []string) *field {
	i := slices.IndexFunc(fields, func(f field) bool { return f.Name == path[0] })
	switch {
	case i < 0:
		return nil
	case len(path) > 1:
		return fieldAt(fields[i].Type.parts, path[1:])
	}
	return &fields[i]
}
