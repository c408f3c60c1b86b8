// Package fold has the aggregate functions. Each keeps one state for every
// group, and its results do not depend on how the records were shared out.
package fold

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// A Place is the position of a row among all that a step is given. The zero
// Place comes before any of this run.
type Place struct {
	// Round counts barriers, from 1. File is the file's order, Batch the batch's
	// sequence, and Row counts the rows of that batch.
	Round, File, Batch, Row uint64
}

// Compare returns -1, 0 or 1.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Round, other.Round), cmp.Compare(p.File, other.File),
		cmp.Compare(p.Batch, other.Batch), cmp.Compare(p.Row, other.Row))
}

// States are those of one function, by group.
type States interface {
	// Grow makes there be at least n groups.
	Grow(n int)
	// Add gives values[i] to groups[i]. at is the place of the first, which
	// follows all that were added before. values is nil if there is no argument.
	Add(groups []uint32, values []record.Value, at Place)
	// Merge gives to groups[i] what theirs[i] has in other, which is of the same function.
	Merge(groups []uint32, other States, theirs []uint32)
	// Result returns a group's result, which is valid until the states change.
	Result(group uint32) record.Value
	// Append writes a group's state. Unless whole is set, it may leave out what
	// it has written before.
	Append(dst []byte, group uint32, whole bool) []byte
	// Read restores what Append wrote, on top of what it wrote before.
	Read(r *varint.Reader, group uint32)
	// Size returns about how many bytes the states take.
	Size() int
}

// A Function is an aggregate function.
type Function struct {
	// New returns states for no groups.
	New func() States
	// Convert, unless nil, returns the values as Add needs them, or as Bad.
	Convert func(a *record.Arena, locale record.Locale, values []record.Value) []record.Value
}

// Functions has the functions by name. Only count can do without an argument.
var Functions = map[string]Function{
	"count":          {New: func() States { return new(counts) }},
	"count_distinct": {New: func() States { return new(distincts) }},
	"sum":            {New: func() States { return new(sums) }, Convert: toNumbers},
	"avg":            {New: func() States { return &sums{average: true} }, Convert: toNumbers},
	"min":            {New: func() States { return &extremes{better: -1} }, Convert: Rank},
	"max":            {New: func() States { return &extremes{better: 1} }, Convert: Rank},
	"first":          {New: func() States { return &ends{better: -1} }},
	"last":           {New: func() States { return &ends{better: 1} }},
}

// Names returns the names of the functions.
func Names() []string { return slices.Sorted(maps.Keys(Functions)) }

func toNumbers(a *record.Arena, locale record.Locale, values []record.Value) []record.Value {
	return locale.Numbers(a, values)
}

// Rank returns values as what they are ordered as.
func Rank(a *record.Arena, locale record.Locale, values []record.Value) []record.Value {
	ranked := a.Values.Take(len(values))
	for i, value := range values {
		ranked[i] = locale.Rank(a, value)
	}
	return ranked
}

type counts []int64

func (c *counts) Grow(n int)                       { *c = keys.Grown(*c, n) }
func (c *counts) Size() int                        { return cap(*c) * 8 }
func (c *counts) Result(group uint32) record.Value { return record.NewInt((*c)[group]) }

func (c *counts) Add(groups []uint32, values []record.Value, _ Place) {
	counts := *c
	if values == nil {
		for _, group := range groups {
			counts[group]++
		}
		return
	}
	for i, group := range groups {
		if !values[i].IsEmpty() {
			counts[group]++
		}
	}
}

func (c *counts) Merge(groups []uint32, other States, theirs []uint32) {
	to, from := *c, *other.(*counts)
	for i, group := range groups {
		to[group] += from[theirs[i]]
	}
}

func (c *counts) Append(dst []byte, group uint32, _ bool) []byte {
	return binary.AppendVarint(dst, (*c)[group])
}

func (c *counts) Read(r *varint.Reader, group uint32) { (*c)[group] = r.Int() }
