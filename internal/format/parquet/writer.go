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
	"github.com/streamer/streamer/internal/query/types"
)

func leafNode(t types.Type) pq.Node {
	switch t.Kind {
	case types.String:
		return withShortBounds(pq.String())
	case types.JSON:
		return withShortBounds(pq.JSON())
	case types.Bytes:
		return withShortBounds(pq.Leaf(pq.ByteArrayType))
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

// ordered is a pq.Group that keeps its fields in order. pq.Group itself sorts them by
// name.
type ordered struct {
	pq.Group
	fields []pq.Field
}

func (o ordered) Fields() []pq.Field { return o.fields }

// groupOf returns a group of optional fields, in the given order.
func groupOf(names []string, nodes []pq.Node) pq.Node {
	group := ordered{Group: pq.Group{}}
	for i, name := range names {
		group.Group[name] = pq.Optional(nodes[i])
		group.fields = append(group.fields, pq.Group{name: group.Group[name]}.Fields()...)
	}
	return group
}

// newWriter returns a writer that uses only the page version and encodings that every
// reader supports. The first values of the columns decide which get a dictionary.
func (t Table) newWriter(file io.Writer, columns []*shredder) *pq.GenericWriter[any] {
	nodes, leaves := make([]pq.Node, len(columns)), 0
	for c, column := range columns {
		nodes[c], leaves = column.node(), leaves+len(column.leaves)
	}
	root := groupOf(t.Names, nodes)
	codec := map[string]compress.Codec{"": quickSnappy{&pq.Snappy}, "gzip": &pq.Gzip, "zstd": &pq.Zstd}[t.Compression]
	pageSize := min(max(4<<20/(leaves+1), 8<<10), 256<<10)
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
func suitsDictionary(t types.Type, spooled []byte) bool {
	const sample = 2048
	const hugeValue = 64 << 10 // with a dictionary, the statistics would hold it whole
	if !slices.Contains([]types.Kind{types.String, types.JSON, types.Bytes, types.Int32, types.Int64, types.Date, types.Micros, types.Nanos}, t.Kind) {
		return false
	}
	distinct, count := map[string]bool{}, 0
	for len(spooled) > 0 && count < sample {
		var value []byte
		value, spooled = cutValue(spooled, spooledWidth(t))
		if len(value) > hugeValue {
			return false
		}
		if value != nil {
			distinct[unchecked.String(value)] = true
			count++
		}
	}
	return len(distinct) <= count*19/20
}

const valuesAtOnce = 1024

var valueBuffers = sync.Pool{New: func() any { return new(make([]pq.Value, valuesAtOnce)) }}

// write passes a leaf's values to parquet-go, in whole rows, since a page may end after each call.
func (l *leaf) write(to *pq.ColumnWriter) error {
	buffer := valueBuffers.Get().(*[]pq.Value)
	defer valueBuffers.Put(buffer)
	spooled, levels := l.spooled, l.levels
	for len(spooled) > 0 {
		n := valuesAtOnce
		for n < len(levels) && levels[n].repetition > 0 {
			n++
		}
		values := slices.Grow((*buffer)[:0], n)[:n]
		values, spooled = l.convert(values, spooled)
		if levels != nil {
			for i := range values {
				values[i] = values[i].Level(int(levels[i].repetition), int(levels[i].definition), 0)
			}
			levels = levels[len(values):]
		}
		_, err := to.WriteRowValues(values)
		if err != nil {
			return err
		}
	}
	return nil
}

// convert fills values from spooled, with the levels of a top-level column, until either ends.
func (l *leaf) convert(values []pq.Value, spooled []byte) (filled []pq.Value, rest []byte) {
	width, kind, n := l.width, l.kind, 0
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
	return values[:n], spooled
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
