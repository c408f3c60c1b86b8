// Package plan describes what the steps of a pipeline do, and draws the conclusions: which
// columns, folders and row groups need no reading, whether the order of the input matters,
// and which fields come out.
package plan

import (
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/types"
)

// A Step is what a step declares about itself. The zero Step allows no optimisation.
type Step struct {
	Reads Reads
	// Makes, unless nil, returns the fields that the step adds or replaces.
	Makes func(in Schema) []types.Field
	// MakesOthers says that it also adds fields that are known only at run time.
	MakesOthers bool
	// Removes names the fields that it takes away.
	Removes []string

	// Filter, unless nil, is a condition. The step does nothing but keep the records for
	// which it holds.
	Filter *expr.Expr
	// Converts says that the step does nothing but convert the fields that it reads.
	Converts bool
	// Repeats says that it may make any number of records of one.
	Repeats bool
	// Limits says that it passes on only so many records.
	Limits bool

	State State
	Order Order
	// Updates says that, in a pipeline with state, a record replaces the earlier ones that
	// have the same Key. Otherwise the step's output only appends.
	Updates bool
	Key     []string
	// Results is set for a step whose results can be revised.
	Results *Results
	// Notes tell people where run may differ from replay.
	Notes []string
}

const (
	// RevisionField counts how often a result has been written before.
	RevisionField = "_revision"
	// DeletedField is true in a record that takes back an earlier result, whose values it repeats.
	DeletedField = "#deleted"
)

// Results describes an aggregate or a top N to the steps around it.
type Results struct {
	// Groups are the names of its keys. GroupReads are the fields that decide which results a
	// record counts in.
	Groups, GroupReads []string
	// Unchanged are the keys that are simply fields of its input.
	Unchanged []string
	// Reversible says that it can take a record back.
	Reversible bool
	// Grows are the results that no further record can lower.
	Grows []string
}

// Reads says which fields of its input a step needs. The zero value needs every field.
type Reads struct {
	// Fields are those that the step's expressions name.
	Fields []string
	Others Others
}

// Others is what a step does with the fields that it does not name.
type Others uint8

const (
	// ReadsOthers means that the result depends on every field.
	ReadsOthers Others = iota
	// PassesOthers means that they reach the next step unread.
	PassesOthers
	// DropsOthers means that no later step or output can see them.
	DropsOthers
)

// ReadsOf returns the Reads of a step that evaluates some expressions.
func ReadsOf(expressions []*expr.Expr, others Others) Reads {
	r := Reads{Others: others}
	for _, expression := range expressions {
		r.Fields = append(r.Fields, expression.Fields()...)
	}
	return r
}

// State is what a step keeps in memory from one record to the next.
type State string

// The kinds of state.
const (
	Stateless State = ""
	Table     State = "its table, read at each start"
	Groups    State = "each group"
	Windows   State = "the groups of open windows"
	Sessions  State = "the open sessions"
	Ranked    State = "the first records of each key"
	Written   State = "the results that it has written"
	Keys      State = "each key"
	Records   State = "the records"
	Count     State = "a count"
)

// Saved reports whether the state depends on the input, and so is part of each checkpoint.
func (s State) Saved() bool { return s != Stateless && s != Table }

// Order is how a step with saved state depends on the order in which files are read.
type Order uint8

const (
	// NeedsOrder means that it must get the files one after another.
	NeedsOrder Order = iota
	// RestoresOrder means that it puts the records between two checkpoints back in order.
	RestoresOrder
	// IgnoresOrder means that it restores the order, and that its values do not depend on it.
	IgnoresOrder
)
