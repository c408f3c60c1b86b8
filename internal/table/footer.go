package table

import (
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

const (
	// maxStats is how many columns of a file have statistics, besides its keys.
	maxStats = 64
	// maxBoundLength is the size at which the bounds of text are cut.
	maxBoundLength = 64
)

// A footerEditor fits the footer of a Parquet file to a table, and takes its statistics.
type footerEditor struct {
	footer *format.FileMetaData
	isKey  func(column string) bool

	element, leaf int // the next of the footer's schema, and of its stored columns
	stats         []Stats
}

// edit walks a file's fields. columns are those of the table.
func (e *footerEditor) edit(fields []types.Field, columns []Column) {
	e.element = 1
	for _, field := range fields {
		e.walk(field.Type, find(columns, field.Name), []string{field.Name})
	}
}

// walk handles one field of the file. path is nil inside a list or map.
func (e *footerEditor) walk(t types.Type, c Column, path []string) {
	element := &e.footer.Schema[e.element]
	element.FieldID = int32(c.ID)
	e.element++
	switch t.Kind {
	case types.Struct:
		for _, member := range t.Fields {
			var inside []string
			if path != nil {
				inside = append(slices.Clip(path), member.Name)
			}
			e.walk(member.Type, find(c.Parts, member.Name), inside)
		}
	case types.List, types.Map:
		e.element++ // the repeated group
		parts := NewColumn("", t).Parts
		if c.Type.Kind != t.Kind {
			c.Parts = parts
		}
		for i, part := range parts {
			e.walk(part.Type, c.Parts[i], nil)
		}
	default:
		if _, isJSON := element.LogicalType.Value.(*format.JsonType); isJSON {
			element.LogicalType.Value, element.ConvertedType.V = new(format.StringType), deprecated.UTF8
		}
		if path != nil && (len(e.stats) < maxStats || e.isKey(path[0])) {
			e.stats = append(e.stats, e.statsOfLeaf(t, path))
		}
		e.leaf++
	}
}

func (e *footerEditor) statsOfLeaf(t types.Type, path []string) Stats {
	stats, bounded := Stats{Path: path}, true
	var least, most record.Value
	for i := range e.footer.RowGroups {
		chunk := &e.footer.RowGroups[i].Columns[e.leaf].MetaData
		stats.Nulls += chunk.Statistics.NullCount
		if chunk.Statistics.NullCount == chunk.NumValues {
			continue
		}
		low, high := boundOf(t, chunk.Statistics.MinValue), boundOf(t, chunk.Statistics.MaxValue)
		// An empty upper bound may as well be a missing one.
		bounded = bounded && !low.IsNull() && !high.IsNull() && len(chunk.Statistics.MaxValue) > 0
		if least.IsNull() || record.CompareSortValues(low, least) < 0 {
			least = low
		}
		if most.IsNull() || record.CompareSortValues(high, most) > 0 {
			most = high
		}
	}
	if t.Kind == types.String && !most.IsNull() {
		least, most = record.NewText(prefixOf(least.Text()), 0), textAbove(most.Text())
	}
	if bounded && !most.IsNull() {
		stats.Min, stats.Max = Value{least}, Value{most}
	}
	return stats
}

// boundOf decodes a bound of a column chunk. It is null for bytes, and for a float that is not finite.
func boundOf(t types.Type, stored []byte) record.Value {
	var n int64
	switch {
	case t.Kind == types.String:
		return record.NewText(string(stored), 0)
	case t.Kind == types.Bytes:
		return record.Value{}
	case t.Kind == types.Bool && len(stored) == 1:
		return record.NewBool(stored[0] != 0)
	case t.Kind == types.Decimal && len(stored) == 16:
		return DecodeDecimal(stored, t.Scale)
	case len(stored) == 4:
		n = int64(int32(binary.LittleEndian.Uint32(stored)))
	case len(stored) == 8:
		n = int64(binary.LittleEndian.Uint64(stored))
	default:
		return record.Value{}
	}
	switch t.Kind {
	case types.Float:
		return finite(float64(math.Float32frombits(uint32(n))))
	case types.Double:
		return finite(math.Float64frombits(uint64(n)))
	case types.Date:
		return record.NewDate(n)
	case types.Micros:
		if t.Zoneless {
			return record.NewWallClock(n)
		}
		return record.NewTime(n)
	}
	return record.NewDecimal(n, t.Scale)
}

func finite(f float64) record.Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return record.Value{}
	}
	return record.NewFloat(f)
}

// prefixOf returns a short start of text, in whole characters.
func prefixOf(text string) string {
	end := min(len(text), maxBoundLength)
	for end < len(text) && end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// textAbove returns a short text that is not less than text, or null if there is none.
func textAbove(text string) record.Value {
	if len(text) <= maxBoundLength {
		return record.NewText(text, 0)
	}
	for prefix := []rune(prefixOf(text)); len(prefix) > 0; prefix = prefix[:len(prefix)-1] {
		if last := &prefix[len(prefix)-1]; utf8.ValidRune(*last + 1) {
			*last++
			return record.NewText(string(prefix), 0)
		}
	}
	return record.Value{}
}
