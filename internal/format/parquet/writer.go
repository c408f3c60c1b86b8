package parquet

import (
	"encoding/binary"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/streamer/streamer/internal/base/unchecked"
)

func leafNode(t Type) pq.Node {
	switch t.Kind {
	case String:
		return pq.String()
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

// ordered is a pq.Group that keeps its fields in order. pq.Group itself sorts them by
// name.
type ordered struct {
	pq.Group
	fields []pq.Field
}

func (o ordered) Fields() []pq.Field { return o.fields }

// newWriter returns a writer that uses only the page version and encodings that every
// reader supports. first has each column's first spooled values, which decide whether it
// gets a dictionary.
func (t Table) newWriter(file io.Writer, first [][]byte) *pq.GenericWriter[any] {
	root := ordered{Group: pq.Group{}}
	for c, name := range t.Names {
		node := leafNode(t.Types[c])
		if suitsDictionary(t.Types[c], first[c]) {
			node = pq.Encoded(node, &pq.RLEDictionary)
		}
		root.Group[name] = pq.Optional(node)
		root.fields = append(root.fields, pq.Group{name: root.Group[name]}.Fields()...)
	}
	codec := map[string]compress.Codec{"": quickSnappy{&pq.Snappy}, "gzip": &pq.Gzip, "zstd": &pq.Zstd}[t.Compression]
	pageSize := min(max(4<<20/(len(t.Names)+1), 8<<10), 256<<10)
	return pq.NewGenericWriter[any](file, pq.NewSchema("schema", root), pq.Compression(codec), pq.DataPageVersion(1),
		pq.DefaultEncodingFor(pq.ByteArray, &pq.Plain), pq.PageBufferSize(pageSize), pq.DictionaryMaxBytes(int64(pageSize)))
}

// quickSnappy compresses at snappy's usual level. The codec of parquet-go takes twice as
// long.
type quickSnappy struct{ compress.Codec }

func (quickSnappy) Encode(dst, src []byte) ([]byte, error) {
	return s2.EncodeSnappy(dst[:cap(dst)], src), nil
}

// suitsDictionary reports whether a column's first spooled values repeat.
func suitsDictionary(t Type, spooled []byte) bool {
	const sample = 2048
	if !slices.Contains([]Kind{String, JSON, Bytes, Int32, Int64, Date, Micros, Nanos}, t.Kind) {
		return false
	}
	distinct, count := map[string]bool{}, 0
	for len(spooled) > 0 && count < sample {
		var value []byte
		value, spooled = cutValue(spooled, spooledWidth(t))
		if value != nil {
			distinct[unchecked.String(value)] = true
			count++
		}
	}
	return len(distinct) <= count*19/20
}

var valueBuffers = sync.Pool{New: func() any { return new([1024]pq.Value) }}

// writeValues passes a column's spooled values to parquet-go.
func writeValues(t Type, to *pq.ColumnWriter, spooled []byte) error {
	values := valueBuffers.Get().(*[1024]pq.Value)
	defer valueBuffers.Put(values)
	width, kind := spooledWidth(t), leafNode(t).Type().Kind()
	for len(spooled) > 0 {
		n := 0
		for ; len(spooled) > 0 && n < len(values); n++ {
			var value []byte
			value, spooled = cutValue(spooled, width)
			// A pq.Value is slow to copy, so the common kinds are built in place, not in a helper.
			switch {
			case value == nil:
				values[n] = pq.Value{}
			case kind == pq.ByteArray:
				values[n] = pq.ByteArrayValue(value).Level(0, 1, 0)
			case kind == pq.FixedLenByteArray:
				values[n] = pq.FixedLenByteArrayValue(value).Level(0, 1, 0)
			case kind == pq.Int64:
				values[n] = pq.Int64Value(int64(binary.LittleEndian.Uint64(value))).Level(0, 1, 0)
			default:
				values[n] = narrowValue(kind, binary.LittleEndian.Uint64(value)).Level(0, 1, 0)
			}
		}
		if _, err := to.WriteRowValues(values[:n]); err != nil {
			return err
		}
	}
	return nil
}

func narrowValue(kind pq.Kind, word uint64) pq.Value {
	switch kind {
	case pq.Boolean:
		return pq.BooleanValue(word != 0)
	case pq.Int32:
		return pq.Int32Value(int32(word))
	case pq.Float:
		return pq.FloatValue(float32(math.Float64frombits(word)))
	}
	return pq.DoubleValue(math.Float64frombits(word))
}
