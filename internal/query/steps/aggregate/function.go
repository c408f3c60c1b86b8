// Package aggregate implements the aggregate functions: count, sum, min and the others.
// Each keeps one state per group. States can be merged, and the results do not depend on
// how the records were divided among workers.
package aggregate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A Position says where a row comes in the input of a step. The zero Position comes before
// every row of the current run.
type Position struct {
	// Round counts barriers, from 1. File is the file's position in reading order, Batch is
	// the batch's sequence number, and Row counts the rows of that batch.
	Round, File, Batch, Row uint64
}

// Compare returns -1, 0 or 1.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Round, other.Round), cmp.Compare(p.File, other.File),
		cmp.Compare(p.Batch, other.Batch), cmp.Compare(p.Row, other.Row))
}

// States holds the state of one aggregate function for each group, by group id.
type States interface {
	// Grow adds empty groups until there are at least n.
	Grow(n int)
	// Add adds values[i] to groups[i]. at is the position of the first value, and must come
	// after those of earlier calls. values is nil if the function has no argument.
	Add(groups []uint32, values []record.Value, at Position)
	// Merge adds the state of group otherIDs[i] in other to groups[i]. other must belong to
	// the same function.
	Merge(groups []uint32, other States, otherIDs []uint32)
	// Result returns a group's result, which is valid until the states change.
	Result(group uint32) record.Value
	// Append encodes a group's state for a checkpoint. Unless whole is set, it may leave out
	// what earlier calls have written.
	Append(dst []byte, group uint32, whole bool) []byte
	// Read applies what one call of Append wrote. Calls must come in the same order.
	Read(r *varint.Reader, group uint32)
	// Size returns about how many bytes the states take.
	Size() int
}

// A Function is an aggregate function.
type Function struct {
	// New returns states for no groups.
	New func() States
	// Type returns the type of the result, given that of the argument.
	Type func(argument types.Type) types.Type
	// Ordered says that the result depends on the order of the records.
	Ordered bool
	// Convert, unless nil, converts arguments to the type that Add needs. A value that cannot
	// be converted becomes Bad.
	Convert func(a *record.Arena, locale record.Locale, values []record.Value) []record.Value
}

// Functions has the functions by name. Only count can do without an argument.
var Functions = map[string]Function{
	"count":          {New: func() States { return new(counts) }, Type: countType},
	"count_distinct": {New: func() States { return new(distinctCounts) }, Type: countType},
	"sum":            {New: func() States { return new(sums) }, Type: sumType, Convert: toNumbers},
	"avg":            {New: func() States { return &sums{average: true} }, Type: meanType, Convert: toNumbers},
	"min":            {New: func() States { return &extremes{better: -1} }, Type: sameType, Convert: SortValues},
	"max":            {New: func() States { return &extremes{better: 1} }, Type: sameType, Convert: SortValues},
	"first":          {New: func() States { return &firstOrLast{better: -1} }, Type: sameType, Ordered: true},
	"last":           {New: func() States { return &firstOrLast{better: 1} }, Type: sameType, Ordered: true},
}

func countType(types.Type) types.Type  { return types.Of(types.Int64) }
func sumType(t types.Type) types.Type  { return expr.SumType(t, t) }
func meanType(types.Type) types.Type   { return types.Of(types.Double) }
func sameType(t types.Type) types.Type { return t }

// Names returns the names of the functions.
func Names() []string { return slices.Sorted(maps.Keys(Functions)) }

func toNumbers(a *record.Arena, locale record.Locale, values []record.Value) []record.Value {
	return locale.Numbers(a, values)
}

// SortValues applies record.Locale.SortValue to each value.
func SortValues(a *record.Arena, locale record.Locale, values []record.Value) []record.Value {
	converted := a.Values.Take(len(values))
	for i, value := range values {
		converted[i] = locale.SortValue(a, value)
	}
	return converted
}
