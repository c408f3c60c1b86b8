package delta

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
)

// A dataType is a type as a table's schema spells it. A scalar has only its name.
type dataType struct {
	Name              string    `json:"type"`
	Fields            []field   `json:"fields,omitzero"`
	ElementType       *dataType `json:"elementType,omitempty"`
	ContainsNull      *bool     `json:"containsNull,omitempty"`
	KeyType           *dataType `json:"keyType,omitempty"`
	ValueType         *dataType `json:"valueType,omitempty"`
	ValueContainsNull *bool     `json:"valueContainsNull,omitempty"`
}

type field struct {
	Name     string                     `json:"name"`
	Type     dataType                   `json:"type"`
	Nullable bool                       `json:"nullable"`
	Metadata map[string]json.RawMessage `json:"metadata"`
}

// nestedType is dataType without its methods.
type nestedType dataType

func (t dataType) MarshalJSON() ([]byte, error) {
	if t.Name != "struct" && t.Name != "array" && t.Name != "map" {
		return json.Marshal(t.Name)
	}
	return json.Marshal(nestedType(t))
}

func (t *dataType) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &t.Name)
	}
	return json.Unmarshal(text, (*nestedType)(t))
}

// scalars are the types without parameters. Of two names for one type, the first is written.
var scalars = []struct {
	name string
	types.Type
	bits int
}{
	{name: "string", Type: types.Type{Kind: types.String}},
	{name: "binary", Type: types.Type{Kind: types.Bytes}},
	{name: "boolean", Type: types.Type{Kind: types.Bool}},
	{name: "long", Type: types.Type{Kind: types.Int64}},
	{name: "integer", Type: types.Type{Kind: types.Int32}},
	{name: "short", Type: types.Type{Kind: types.Int32}, bits: 16},
	{name: "byte", Type: types.Type{Kind: types.Int32}, bits: 8},
	{name: "float", Type: types.Type{Kind: types.Float}},
	{name: "double", Type: types.Type{Kind: types.Double}},
	{name: "date", Type: types.Type{Kind: types.Date}},
	{name: "timestamp", Type: types.Type{Kind: types.Micros}},
	{name: "timestamp_ntz", Type: types.Type{Kind: types.Micros, Zoneless: true}},
}

const decimalFormat = "decimal(%d,%d)"

// A schema is what a table's metadata says of its columns.
type schema struct {
	root       dataType
	columns    []table.Column
	partitions []table.PartitionField
	// mapped says that files and the log know the columns by other names.
	mapped bool
	// annotations has the keys in the metadata of all fields.
	annotations map[string]bool
}

func parseSchema(m *metadata) (*schema, error) {
	mode := m.Configuration["delta.columnMapping.mode"]
	s := &schema{annotations: map[string]bool{}, mapped: mode != "" && mode != "none"}
	if err := json.Unmarshal([]byte(m.SchemaString), &s.root); err != nil {
		return nil, fmt.Errorf("the table's schema is damaged: %w", err)
	}
	root, err := s.column("", s.root)
	if err != nil {
		return nil, err
	}
	s.columns = root.Parts
	for _, name := range m.PartitionColumns {
		c, ok := s.find(name)
		if !ok {
			return nil, fmt.Errorf("the table's schema lacks its partition column %q", name)
		}
		s.partitions = append(s.partitions, table.PartitionField{Name: c.Name, Source: c.Name, Type: c.Type})
	}
	return s, nil
}

func (s *schema) find(name string) (table.Column, bool) {
	i := slices.IndexFunc(s.columns, func(c table.Column) bool { return strings.EqualFold(c.Name, name) })
	if i < 0 {
		return table.Column{}, false
	}
	return s.columns[i], true
}

// logName returns the name that a column has in partition values and statistics.
func (s *schema) logName(name string) string {
	if c, _ := s.find(name); len(c.Aliases) > 0 {
		return c.Aliases[0]
	}
	return name
}

func (s *schema) column(name string, t dataType) (c table.Column, err error) {
	switch {
	case t.Name == "struct":
		return s.nest(name, types.Struct, t.Fields...)
	case t.Name == "array" && t.ElementType != nil:
		return s.nest(name, types.List, field{Name: "element", Type: *t.ElementType, Nullable: orTrue(t.ContainsNull)})
	case t.Name == "map" && t.KeyType != nil && t.ValueType != nil:
		return s.nest(name, types.Map, field{Name: "key", Type: *t.KeyType}, field{Name: "value", Type: *t.ValueType, Nullable: orTrue(t.ValueContainsNull)})
	}
	for _, scalar := range scalars {
		if scalar.name == t.Name {
			return table.Column{Name: name, Type: scalar.Type, Bits: scalar.bits}, nil
		}
	}
	var precision, scale int
	if _, err := fmt.Sscanf(t.Name, decimalFormat, &precision, &scale); err != nil || scale < 0 || scale > precision || precision > types.MaxPrecision {
		return c, fmt.Errorf("the column %q has the type %s, which streamer does not implement", name, t.Name)
	}
	return table.Column{Name: name, Type: types.DecimalOf(precision, scale)}, nil
}

func orTrue(b *bool) bool { return b == nil || *b }

func (s *schema) nest(name string, kind types.Kind, fields ...field) (table.Column, error) {
	parts := make([]table.Column, len(fields))
	for i, f := range fields {
		part, err := s.column(f.Name, f.Type)
		if err != nil {
			return part, err
		}
		part.Required = !f.Nullable
		for key := range f.Metadata {
			s.annotations[key] = true
		}
		var physical string
		if s.mapped && json.Unmarshal(f.Metadata["delta.columnMapping.physicalName"], &physical) == nil {
			part.Aliases = []string{physical}
			_ = json.Unmarshal(f.Metadata["delta.columnMapping.id"], &part.ID) // without it, the name serves
		}
		parts[i] = part
	}
	return table.Nest(name, kind, parts), nil
}

// grow returns the type of a column that had the type old, which is zero for a new one.
// All that old says is kept.
func grow(old dataType, c table.Column) dataType {
	t := old
	part := func(old *dataType, c table.Column) *dataType {
		if old == nil {
			old = new(dataType)
		}
		return new(grow(*old, c))
	}
	switch c.Type.Kind {
	case types.Struct:
		t.Name, t.Fields = "struct", slices.Clone(old.Fields)
		for i, member := range c.Parts {
			if i == len(t.Fields) {
				t.Fields = append(t.Fields, field{Name: member.Name, Nullable: true, Metadata: map[string]json.RawMessage{}})
			}
			t.Fields[i].Type = grow(t.Fields[i].Type, member)
		}
	case types.List:
		t.Name, t.ElementType, t.ContainsNull = "array", part(old.ElementType, c.Parts[0]), new(orTrue(old.ContainsNull))
	case types.Map:
		t.Name, t.KeyType = "map", part(old.KeyType, c.Parts[0])
		t.ValueType, t.ValueContainsNull = part(old.ValueType, c.Parts[1]), new(orTrue(old.ValueContainsNull))
	case types.Decimal:
		t.Name = fmt.Sprintf(decimalFormat, c.Type.Precision, c.Type.Scale)
	default:
		for _, scalar := range scalars {
			if t.Name == "" && scalar.Equal(c.Type) {
				t.Name = scalar.name
			}
		}
	}
	return t
}
