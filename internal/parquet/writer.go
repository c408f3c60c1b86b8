package parquet

import (
	"io"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

func (t Type) node() pq.Node {
	switch t.Kind {
	case String:
		return pq.Encoded(pq.String(), &pq.RLEDictionary)
	case JSON:
		return pq.JSON()
	case Bytes:
		return pq.Leaf(pq.ByteArrayType)
	case Bool:
		return pq.Leaf(pq.BooleanType)
	case Int32:
		return pq.Int(32)
	case Uint64:
		return pq.Uint(64)
	case Float:
		return pq.Leaf(pq.FloatType)
	case Double:
		return pq.Leaf(pq.DoubleType)
	case Decimal:
		if t.Precision <= shortDecimal {
			return pq.Decimal(t.Scale, t.Precision, pq.Int32Type)
		}
		if t.Precision <= narrowDecimal {
			return pq.Decimal(t.Scale, t.Precision, pq.Int64Type)
		}
		return pq.Decimal(t.Scale, t.Precision, pq.FixedLenByteArrayType(16))
	case Date:
		return pq.Date()
	case Micros:
		return pq.TimestampAdjusted(pq.Microsecond, !t.Zoneless)
	case Nanos:
		return pq.TimestampAdjusted(pq.Nanosecond, !t.Zoneless)
	}
	return pq.Int(64)
}

// ordered is a group whose fields are not sorted by name.
type ordered struct {
	pq.Group
	fields []pq.Field
}

func (o ordered) Fields() []pq.Field { return o.fields }

// newWriter keeps to the page version and encodings that every reader knows.
func (t Table) newWriter(file io.Writer) *pq.GenericWriter[any] {
	root := ordered{Group: pq.Group{}}
	for c, name := range t.Names {
		root.Group[name] = pq.Optional(t.Types[c].node())
		root.fields = append(root.fields, pq.Group{name: root.Group[name]}.Fields()...)
	}
	codec := map[string]compress.Codec{"": &pq.Snappy, "gzip": &pq.Gzip, "zstd": &pq.Zstd}[t.Compression]
	pageSize := min(max(4<<20/(len(t.Names)+1), 8<<10), 256<<10)
	return pq.NewGenericWriter[any](file, pq.NewSchema("schema", root), pq.Compression(codec), pq.DataPageVersion(1),
		pq.DefaultEncodingFor(pq.ByteArray, &pq.Plain), pq.PageBufferSize(pageSize), pq.DictionaryMaxBytes(int64(pageSize)))
}
