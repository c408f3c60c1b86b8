// Package parquet reads and writes Parquet, on top of parquet-go.
//
// A Reader splits each row group into sections of a few thousand rows, which workers
// decode in parallel as blocks of records.
//
// A Parquet file cannot be appended to, so writing has two phases. A Spooler encodes rows
// into a spool, a simple format that can be appended to and checkpointed. Seal then
// converts the finished spool to Parquet.
package parquet

import (
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// A Kind is a type of column that can be written. Spools and checkpoints store these
// names, so they must not change.
type Kind string

// The kinds.
const (
	String  Kind = "string"
	JSON    Kind = "json"
	Bytes   Kind = "binary"
	Bool    Kind = "boolean"
	Int32   Kind = "int32"
	Int64   Kind = "int64"
	Uint64  Kind = "uint64"
	Float   Kind = "float"
	Double  Kind = "double"
	Decimal Kind = "decimal"
	Date    Kind = "date"
	Micros  Kind = "timestamp"
	Nanos   Kind = "timestamp_ns"
)

// A Type is the type of a column. The zero Type means that it is not known yet.
type Type struct {
	Kind             Kind
	Precision, Scale int  `json:",omitempty"` // of a Decimal
	Zoneless         bool `json:",omitempty"` // a timestamp that is not adjusted to UTC
}

func (t Type) String() string {
	if t.Kind == Decimal {
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	return string(t.Kind)
}

// Typed is a column with a declared type, which therefore need not be inferred from its
// values.
type Typed struct {
	record.Column
	Type Type
}

// Unsigned returns n as a value, also if it is too large for an int64.
func Unsigned(n uint64) record.Value {
	if n <= math.MaxInt64 {
		return record.NewInt(int64(n))
	}
	return record.NewExact(new(big.Rat).SetUint64(n), 0)
}

// FloatValue returns a float of 32 or 64 bits as a value. Values hold only finite numbers,
// so NaN and the infinities become text, which NotFinite converts back.
func FloatValue(f float64, bits int) record.Value {
	switch {
	case math.IsNaN(f):
		return record.NewText("NaN", record.Plain)
	case math.IsInf(f, 1):
		return record.NewText("Infinity", record.Plain)
	case math.IsInf(f, -1):
		return record.NewText("-Infinity", record.Plain)
	case bits == 32: // so that 0.1 does not become 0.10000000149011612
		var room [32]byte
		f, _ = strconv.ParseFloat(unchecked.String(strconv.AppendFloat(room[:0], f, 'e', -1, 32)), 64)
	}
	return record.NewFloat(f)
}

// NotFinite returns the float for text such as NaN or -Infinity.
func NotFinite(v record.Value) (float64, bool) {
	if !v.IsText() {
		return 0, false
	}
	f, err := strconv.ParseFloat(v.Text(), 64)
	return f, err == nil && (math.IsNaN(f) || math.IsInf(f, 0))
}
