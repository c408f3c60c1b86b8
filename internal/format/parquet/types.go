// Package parquet reads and writes Parquet. It takes the metadata and the rarer encodings from
// parquet-go, and goes between pages and vectors itself.
//
// A Reader splits each row group into sections of a few thousand rows, which workers
// decode in parallel as blocks of records.
//
// A Parquet file cannot be appended to, so writing has two phases. A Spooler encodes rows
// into a spool, a simple format that can be appended to and checkpointed. Seal then
// joins its pieces into a file.
package parquet

import (
	"math"
	"math/big"
	"strconv"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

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
