package steps

import (
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state"
)

// A result that changes is written again. A later step with state must not count it twice, and
// there are two ways to see to that:
//
//   - Retraction: the earlier result comes first, marked as deleted. Counts and sums take it
//     back, and a table deletes its row.
//   - Restatement: all results of the window come again, or all running totals. The later step
//     computes its own from them afresh, and Changes passes on those that differ.

// Revising says how a step gives a result that has changed. With the zero Revising it simply
// gives the new one.
type Revising struct {
	// Numbered adds plan.RevisionField.
	Numbered bool
	// Retracts adds plan.DeletedField, and gives retractions. They have blocks of their own.
	Retracts bool
	// Restates, unless nil, has the step give restatements.
	Restates *Restatement
}

// Intake says how a step gets the changes of an earlier step's results.
type Intake struct {
	// TakesBack says that it gets retractions, and EmptiesGroups that they may leave one of its
	// groups without records.
	TakesBack, EmptiesGroups bool
	// Restated, unless nil, says that it gets restatements.
	Restated *Restatement
}

// A Restatement links a step that restates its results to those that compute theirs from them.
type Restatement struct {
	// Window is the field that holds the start of a result's window after the last of those
	// steps, or its end if ByEnd is set. It is "" for running totals.
	Window string
	ByEnd  bool
}

// restated is what one barrier has restated.
type restated struct {
	all     bool
	windows []state.Span
	// horizon is the time up to which windows are final.
	horizon int64
}

// marks say which revision each row of a block is.
type marks struct {
	revisions []uint32 // nil if all are 0
	retracted bool
}

func (r Revising) fields() (fields []types.Field) {
	if r.Numbered {
		fields = append(fields, types.Field{Name: plan.RevisionField, Type: types.Of(types.Int64)})
	}
	if r.Retracts {
		fields = append(fields, types.Field{Name: plan.DeletedField, Type: types.Of(types.Bool)})
	}
	return fields
}

// Names returns the fields that it adds.
func (r Revising) Names() []string { return namesOf(r.fields()) }

// values returns the columns of r.fields.
func (r Revising) values(a *record.Arena, m marks, rows int) (columns [][]record.Value) {
	if r.Numbered {
		columns = append(columns, wholeNumbers(a, m.revisions, rows))
	}
	if r.Retracts {
		columns = append(columns, record.Constant{Value: record.NewBool(m.retracted)}.Gather(a, a.Sequence(rows)))
	}
	return columns
}

// wholeNumbers returns numbers as values, and zeros if there are none.
func wholeNumbers(a *record.Arena, numbers []uint32, rows int) []record.Value {
	values := a.Values.Take(rows)
	for i := range values {
		values[i] = record.NewInt(0)
	}
	for i, n := range numbers {
		values[i] = record.NewInt(int64(n))
	}
	return values
}

func isRetraction(a *record.Arena, block *record.Block) bool {
	column := block.Field(plan.DeletedField)
	return column != nil && len(block.Rows) > 0 && column.Gather(a, block.Rows[:1])[0].IsTrue()
}

// ForOutput returns results as one output takes them: without retractions unless it deletes, and
// without the fields that are named.
func ForOutput(in record.Stream, stage *flow.Stage, deletes bool, without []string) record.Stream {
	return visitBlocks(in, stage, nil, func() visitor[record.Block] {
		dropper := record.Dropper{Names: without}
		return func(w *workspace, block record.Block, out []record.Block) ([]record.Block, error) {
			if !deletes && isRetraction(&w.Arena, &block) {
				return out, nil
			}
			return append(out, dropper.Apply(&w.Arena, block)), nil
		}
	})
}

// A reviser does for one stage what its Revising asks at run time.
type reviser struct {
	Revising
	stage    *flow.Stage
	restated *restated // nil unless it restates
	// restateAt is the earliest time for the next restatement of all results.
	restateAt time.Time
}

func newReviser(revising Revising, stage *flow.Stage) *reviser {
	r := &reviser{Revising: revising, stage: stage}
	if revising.Restates != nil {
		r.restated = restatedBy(stage, revising.Restates)
	}
	return r
}

// restatedBy returns what a Restatement stands for in a stage's pipeline, which is being built.
func restatedBy(stage *flow.Stage, link *Restatement) *restated {
	all := flow.Shared[map[*Restatement]*restated](stage.Pipeline())
	if *all == nil {
		*all = map[*Restatement]*restated{}
	}
	if (*all)[link] == nil {
		(*all)[link] = &restated{horizon: state.Never}
	}
	return (*all)[link]
}

// begin is called first at each barrier.
func (r *reviser) begin() {
	if r.restated != nil {
		r.restated.all, r.restated.windows = false, nil
	}
}

// restate notes that all results of a window are emitted.
func (r *reviser) restate(window state.Span) {
	if r.restated != nil {
		r.restated.windows = append(r.restated.windows, window)
	}
}

func (r *reviser) expire(horizon int64) {
	if r.restated != nil {
		r.restated.horizon = horizon
	}
}

// ready reports whether results that are not in windows are to be emitted at this barrier.
// Restating them all is paced by its cost.
func (r *reviser) ready(barrier *flow.Barrier, changed bool) bool {
	if barrier.Drained || r.restated == nil || !changed {
		return changed || barrier.Drained
	}
	if !barrier.Last && time.Now().Before(r.restateAt) {
		r.stage.CheckpointBy(r.restateAt)
		return false
	}
	return true
}

// restateAll calls emit, which emits all results if the step restates.
func (r *reviser) restateAll(emit func() error) error {
	const pace = 5
	start := time.Now()
	err := emit()
	if r.restated != nil {
		r.restated.all, r.restateAt = true, start.Add(pace*time.Since(start))
	}
	return err
}

// count counts the results that late records have changed.
func (r *reviser) count(revised int) {
	if revised > 0 && r.stage.Stats.Revised.Add(int64(revised)) == int64(revised) && r.Numbered {
		r.stage.Log().Info("late records have revised a window: of the rows with the same window and keys, the one with the highest "+
			plan.RevisionField+" is right", zap.Int("rows", revised))
	}
}
