package parquet

import (
	"slices"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/query/types"
)

// A fileSchema is the schema of a file that is written. All fields are optional, except the keys
// of maps.
type fileSchema struct {
	elements []format.SchemaElement
	leaves   []*leaf
}

func newFileSchema(t Table) *fileSchema {
	s := &fileSchema{elements: []format.SchemaElement{{Name: "schema", NumChildren: thrift.New(int32(len(t.Types)))}}}
	for c, name := range t.Names {
		s.add([]string{name}, t.Types[c], format.Optional, level{})
	}
	return s
}

// add adds a field whose parent has a given level.
func (s *fileSchema) add(path []string, t types.Type, repetition format.FieldRepetitionType, at level) {
	element := format.SchemaElement{Name: path[len(path)-1], RepetitionType: thrift.New(repetition)}
	if repetition == format.Optional {
		at.definition++
	}
	below := func(names ...string) []string { return slices.Concat(path, names) }
	addRepeated := func(logical format.LogicalTypeValue, converted deprecated.ConvertedType, name string, children int32) {
		element.NumChildren, element.LogicalType.Value, element.ConvertedType = thrift.New[int32](1), logical, thrift.New(converted)
		s.elements = append(s.elements, element, format.SchemaElement{Name: name, RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New(children)})
		at = level{at.repetition + 1, at.definition + 1}
	}
	switch t.Kind {
	case types.Struct:
		element.NumChildren = thrift.New(int32(len(t.Fields)))
		s.elements = append(s.elements, element)
		for _, f := range t.Fields {
			s.add(below(f.Name), f.Type, format.Optional, at)
		}
	case types.List:
		addRepeated(new(format.ListType), deprecated.List, "list", 1)
		s.add(below("list", "element"), t.Element(), format.Optional, at)
	case types.Map:
		addRepeated(new(format.MapType), deprecated.Map, "key_value", 2)
		s.add(below("key_value", "key"), t.KeyType(), format.Required, at)
		s.add(below("key_value", "value"), t.Element(), format.Optional, at)
	default:
		describeScalar(&element, t)
		s.elements, s.leaves = append(s.elements, element), append(s.leaves, &leaf{t, element.Type.V, path, at})
	}
}

func describeScalar(element *format.SchemaElement, t types.Type) {
	stored := leafNode(t).Type()
	element.Type = thrift.New(*stored.PhysicalType())
	if annotation := stored.LogicalType(); annotation != nil {
		element.LogicalType = *annotation
	}
	if converted := stored.ConvertedType(); converted != nil {
		element.ConvertedType = thrift.New(*converted)
	}
	if stored.Kind() == pq.FixedLenByteArray {
		element.TypeLength = thrift.New(int32(stored.Length()))
	}
	if t.Kind == types.Decimal {
		element.Scale, element.Precision = thrift.New(int32(t.Scale)), thrift.New(int32(t.Precision))
	}
}

func leafNode(t types.Type) pq.Node {
	switch t.Kind {
	case types.String:
		return pq.String()
	case types.JSON:
		return pq.JSON()
	case types.Bytes:
		return pq.Leaf(pq.ByteArrayType)
	case types.Bool:
		return pq.Leaf(pq.BooleanType)
	case types.Int32:
		return pq.Int(32)
	case types.Uint64:
		return pq.Uint(64)
	case types.Float:
		return pq.Leaf(pq.FloatType)
	case types.Double:
		return pq.Leaf(pq.DoubleType)
	case types.Decimal:
		if t.Precision <= shortDecimal {
			return pq.Decimal(t.Scale, t.Precision, pq.Int32Type)
		}
		if t.Precision <= narrowDecimal {
			return pq.Decimal(t.Scale, t.Precision, pq.Int64Type)
		}
		return pq.Decimal(t.Scale, t.Precision, pq.FixedLenByteArrayType(16))
	case types.Date:
		return pq.Date()
	case types.Micros:
		return pq.TimestampAdjusted(pq.Microsecond, !t.Zoneless)
	case types.Nanos:
		return pq.TimestampAdjusted(pq.Nanosecond, !t.Zoneless)
	}
	return pq.Int(64)
}
