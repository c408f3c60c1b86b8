package parquet

import (
	"cmp"
	"strings"
	"time"

	pq "github.com/parquet-go/parquet-go"
	metadata "github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A Filter describes the first tests that the step after the reader applies, so that row
// groups in which no row passes need not be read. The zero Filter skips nothing.
//
// A skipped row group is emitted as one row of nulls. That row fails the tests too, but it
// lets the step fail a file that lacks a field, as it would without the skip.
type Filter struct {
	// Conditions are joined by "and", and evaluated in order.
	Conditions []format.Condition
	// Zone is that of dates and wall-clock times. Nil means UTC.
	Zone *time.Location
	// Skipped is told how many rows of a skipped row group were not emitted.
	Skipped func(rows int64)
}

// A verdict is what statistics prove about a condition on a row group.
type verdict uint8

const (
	mayReject verdict = iota // the comparison may make a bad record
	mayHold
	neverHolds
)

// excludes reports whether every row of a row group is certain to be filtered out. A row
// that an earlier condition may reject is not, whatever the later ones say.
func (r *Reader) excludes(group *rowGroupInfo) bool {
	for _, condition := range r.Conditions {
		column, found := r.schema.Index(condition.Column)
		if !found || r.fields[column] == nil || !r.fields[column].flat() {
			return false
		}
		leaf := r.fields[column]
		switch r.judge(condition, leaf, r.footer, &group.Columns[leaf.index].MetaData) {
		case mayReject:
			return false
		case neverHolds:
			return true
		}
	}
	return false
}

func (f *Filter) judge(condition format.Condition, leaf *node, file *footer, chunk *chunkInfo) verdict {
	constant := condition.Constant
	if !canCompare(leaf, constant) {
		return mayReject
	}
	if leaf.definition > 0 && chunk.Statistics.NullCount == chunk.NumValues {
		return neverHolds
	}
	least, most, known := bounds(leaf, file, &chunk.Statistics)
	if constant.Kind() == record.Time {
		// Without bounds, the column may hold infinity, which is not a time.
		if !known || least.Kind() != record.Time || most.Kind() != record.Time {
			return mayReject
		}
		least, most = f.instants(least, most)
		constant = record.Locale{Zone: f.Zone}.Time(constant)
	}
	if !known || compare(least, most) > 0 {
		return mayHold
	}
	low, high := compare(least, constant), compare(most, constant)
	var never bool
	switch condition.Operator {
	case format.Equal:
		never = low > 0 || high < 0
	case format.Less:
		never = low >= 0
	case format.LessOrEqual:
		never = low > 0
	case format.Greater:
		never = high <= 0
	case format.GreaterOrEqual:
		never = high < 0
	}
	if never {
		return neverHolds
	}
	return mayHold
}

// canCompare reports whether a column's values compare with a constant as they are, in
// the order of the column's statistics. Floats do not: statistics leave out NaN, which is
// a bad record when it is compared.
func canCompare(leaf *node, constant record.Value) bool {
	switch leaf.stored.Kind {
	case types.Int32, types.Int64, types.Uint64, types.Decimal:
		return constant.IsNumber()
	case types.Date, types.Micros, types.Nanos:
		return constant.Kind() == record.Time
	case types.String, types.Bytes:
		switch leaf.logical.(type) {
		case nil, *metadata.StringType, *metadata.EnumType:
			_, isTime := record.Locale{}.TryTime(constant)
			return constant.Kind() == record.Text && !isTime
		}
	}
	return false
}

func compare(a, b record.Value) int {
	switch {
	case a.IsNumber():
		return record.CompareNumbers(a, b)
	case a.Kind() == record.Time:
		return cmp.Compare(a.Micros(), b.Micros())
	}
	return strings.Compare(a.Text(), b.Text())
}

// instants returns bounds for the instants of the times from least to most.
func (f *Filter) instants(least, most record.Value) (_, _ record.Value) {
	locale, slack := record.Locale{Zone: f.Zone}, int64(0)
	if least.IsWallClock() && f.Zone != nil {
		slack = secondsPerDay * 1e6 // where the clocks change, a later reading can be an earlier instant
	}
	return record.NewTime(locale.Time(least).Micros() - slack), record.NewTime(locale.Time(most).Micros() + slack)
}

// bounds returns a lower and an upper bound of a column chunk's values, if its statistics
// can be trusted. The legacy min and max are never used, because old writers compared
// everything as signed. Bounds of text may be truncated, but are still bounds.
func bounds(leaf *node, file *footer, statistics *metadata.Statistics) (least, most record.Value, known bool) {
	if leaf.index >= len(file.ColumnOrders) || len(statistics.MaxValue) == 0 {
		return least, most, false
	}
	if _, ordered := file.ColumnOrders[leaf.index].Value.(*metadata.TypeDefinedOrder); !ordered {
		return least, most, false
	}
	kind, isText := leaf.physical.Kind(), leaf.stored.Kind == types.String || leaf.stored.Kind == types.Bytes
	width := map[pq.Kind]int{pq.Int32: 4, pq.Int64: 8, pq.FixedLenByteArray: leaf.physical.Length()}[kind]
	switch {
	case isText:
		return decodeText(nil, statistics.MinValue), decodeText(nil, statistics.MaxValue), true
	case len(statistics.MinValue) != width || len(statistics.MaxValue) != width:
		return least, most, false // INT96 has no order, and the bytes of a decimal may be truncated
	case kind == pq.FixedLenByteArray && strings.HasPrefix(file.CreatedBy, "parquet-cpp version"):
		return least, most, false // Arrow before 4.0 ordered these decimals wrongly
	}
	both := append(append(make([]byte, 0, 2*width), statistics.MinValue...), statistics.MaxValue...)
	values := leaf.vector(new(record.Arena), leaf.decode(leaf.physical.NewValues(both, nil)), 2, 0)
	return values.At(0), values.At(1), true
}
