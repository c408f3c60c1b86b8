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
	// Add adds row i of the arguments to groups[i]. at is the position of the first row, and
	// must come after those of earlier calls.
	Add(a *record.Arena, groups []uint32, arguments []*record.Vector, at Position)
	// Merge adds the state of group otherIDs[i] in other to groups[i]. other must belong to
	// the same function. Where positions are equal, as those from a checkpoint are, the rows
	// of other count as later.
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

// Results is States.Result for some groups.
func Results(a *record.Arena, states States, groups []uint32) *record.Vector {
	if typed, ok := states.(interface {
		results(*record.Arena, []uint32) *record.Vector
	}); ok {
		if results := typed.results(a, groups); results != nil {
			return results
		}
	}
	values := a.Values.Take(len(groups))
	for i, group := range groups {
		values[i] = states.Result(group)
	}
	return a.Unbox(values)
}

// A Function is an aggregate function.
type Function struct {
	// New returns states for no groups.
	New func(fraction float64) States
	// Params are its arguments. If TakesFraction is set, a constant from 0 to 1 follows them.
	Params        []*Param
	TakesFraction bool
	// Usage shows a call.
	Usage string
	// Type returns the type of the result, given that of the first argument.
	Type func(argument types.Type) types.Type
	// Ordered says that the result depends on the order of the records.
	Ordered bool
}

// A Conversion converts values to the type that a step needs. One that cannot be converted
// becomes Bad.
type Conversion func(record.Locale, *record.Arena, *record.Vector) *record.Vector

// A Param says how an argument is converted.
type Param struct {
	// After, unless nil, is the conversion that comes first. Params share its work.
	After   *Param
	Convert Conversion // or nil
}

var (
	anyValue  = &Param{}
	operand   = &Param{Convert: record.Locale.Operands}
	number    = &Param{After: operand, Convert: record.Locale.NumberVector}
	sortValue = &Param{After: operand, Convert: record.Locale.SortVector}
	condition = &Param{Convert: record.Locale.BoolVector}
)

// Functions has the functions by name. Only count can do without an argument.
var Functions = map[string]Function{
	"count":          {New: copyOf(counts{}), Params: []*Param{anyValue}, Usage: "count() or count(price)", Type: countType},
	"count_if":       {New: copyOf(counts{onlyTrue: true}), Params: []*Param{condition}, Usage: "count_if(price > 100)", Type: countType},
	"count_distinct": {New: copyOf(distinctCounts{}), Params: []*Param{anyValue}, Usage: "count_distinct(user)", Type: countType},
	"sum":            {New: copyOf(sums{}), Params: []*Param{number}, Usage: "sum(price)", Type: sumType},
	"avg":            {New: copyOf(sums{average: true}), Params: []*Param{number}, Usage: "avg(price)", Type: floatType},
	"variance":       {New: copyOf(variances{}), Params: []*Param{number}, Usage: "variance(price)", Type: floatType},
	"stddev":         {New: copyOf(variances{root: true}), Params: []*Param{number}, Usage: "stddev(price)", Type: floatType},
	"min":            {New: copyOf(extremes{better: -1}), Params: []*Param{sortValue}, Usage: "min(price)", Type: sameType},
	"max":            {New: copyOf(extremes{better: 1}), Params: []*Param{sortValue}, Usage: "max(price)", Type: sameType},
	"min_by":         {New: copyOf(extremesBy{better: -1}), Params: []*Param{anyValue, sortValue}, Usage: "min_by(shop, price)", Type: sameType, Ordered: true},
	"max_by":         {New: copyOf(extremesBy{better: 1}), Params: []*Param{anyValue, sortValue}, Usage: "max_by(shop, price)", Type: sameType, Ordered: true},
	"first":          {New: copyOf(firstOrLast{better: -1}), Params: []*Param{anyValue}, Usage: "first(price)", Type: sameType, Ordered: true},
	"last":           {New: copyOf(firstOrLast{better: 1}), Params: []*Param{anyValue}, Usage: "last(price)", Type: sameType, Ordered: true},
	"collect":        {New: copyOf(collections{}), Params: []*Param{anyValue}, Usage: "collect(price)", Type: expr.ListType, Ordered: true},
	"percentile": {
		New: func(fraction float64) States { return &percentiles{fraction: fraction} }, Params: []*Param{number},
		TakesFraction: true, Usage: "percentile(price, 0.95)", Type: floatType,
	},
	"approx_percentile": {
		New: func(fraction float64) States { return &percentileSketches{fraction: fraction} }, Params: []*Param{number},
		TakesFraction: true, Usage: "approx_percentile(price, 0.95)", Type: floatType,
	},
	"approx_count_distinct": {New: copyOf(distinctSketches{}), Params: []*Param{anyValue}, Usage: "approx_count_distinct(user)", Type: countType},
}

// copyOf returns a Function.New that starts from some empty states.
func copyOf[T any, P interface {
	*T
	States
}](empty T) func(float64) States {
	return func(float64) States { return P(new(empty)) }
}

func countType(types.Type) types.Type  { return types.Of(types.Int64) }
func sumType(t types.Type) types.Type  { return expr.SumType(t, t) }
func floatType(types.Type) types.Type  { return types.Of(types.Double) }
func sameType(t types.Type) types.Type { return t }

// Names returns the names of the functions.
func Names() []string { return slices.Sorted(maps.Keys(Functions)) }

// splitMisfits calls a function with each misfit of v that is not null. It returns the other
// rows, and their groups.
func splitMisfits(a *record.Arena, groups []uint32, v *record.Vector, misfit func(group uint32, value record.Value)) ([]uint32, *record.Vector) {
	misfits := v.Misfits(a)
	for _, i := range misfits {
		if value := v.At(int(i)); !value.IsNull() {
			misfit(groups[i], value)
		}
	}
	if len(misfits) == 0 {
		return groups, v
	}
	typed := a.Where(v.Misfit, false)
	return record.Pick(&a.Rows, groups, typed), v.Pick(a, typed)
}
