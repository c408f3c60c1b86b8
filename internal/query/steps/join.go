package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state"
)

// Keep says which records of its own stream a join passes on.
type Keep string

// The kinds of join: inner, left and anti.
const (
	KeepMatched   Keep = "matched"
	KeepAll       Keep = "all"
	KeepUnmatched Keep = "unmatched"
)

// A Joining says what Join does.
type Joining struct {
	// On lists the key, as 'a, b' or as 'theirs = EXPR'. Time, unless "", is one such item.
	On, Time string
	// As names the field that holds the other record.
	As    string
	Keep  Keep
	Rules state.JoinRules
}

// A JoinSetting is what a join learns of its surroundings when a pipeline is built.
type JoinSetting struct {
	// Other is the stream to join.
	Other record.Stream
	// Deletes says that the outputs can take back a record.
	Deletes bool
	// Read is what the later steps and the outputs read.
	Read FieldSet
	// Flat has the paths into the other record that are read become columns of their own, in
	// place of that record. It is for steps that would store the record as JSON, in which its
	// cells and times become text.
	Flat bool
	// Reset allows forgetting a state that lacks some of those fields.
	Reset bool
	// OneSource says that both sides come from the same source, so that neither can be read first.
	OneSource bool
}

// A CompiledJoin is a join that can be added to any number of pipelines.
type CompiledJoin struct {
	Joining
	// inputs are, for each side, the parts of its key, and then its time if there is one.
	inputs [2][]expr.Named
}

// CompileJoin compiles a join, which pairs each record with each matching one of another stream.
func CompileJoin(joining Joining, locale record.Locale) (*CompiledJoin, error) {
	c := &CompiledJoin{Joining: joining}
	c.Rules.Timed, c.Rules.Outer = c.Time != "", c.Keep != KeepMatched
	if err := c.addInputs(c.On, locale); err != nil {
		return nil, fmt.Errorf("--on: %w", err)
	}
	if parts := len(c.inputs[state.Left]); c.Rules.Timed {
		if err := c.addInputs(c.Time, locale); err != nil {
			return nil, fmt.Errorf("--time: %w", err)
		}
		if len(c.inputs[state.Left]) != parts+1 {
			return nil, errors.New("--time takes one field that both sides have, or 'theirs = ours'")
		}
	}
	if strings.Contains(c.As, ".") {
		return nil, fmt.Errorf("--as %q must be a name without dots", c.As)
	}
	return c, c.Rules.Check()
}

// addInputs compiles a list for both sides. An item without a name applies to each as it is.
func (c *CompiledJoin) addInputs(source string, locale record.Locale) error {
	for side := range c.inputs {
		list, err := expr.CompileList(source, locale)
		if err != nil {
			return err
		}
		for _, named := range list {
			if named.Assigned && state.Side(side) == state.Right {
				named.Expr = expr.Field(named.Name, locale)
			} else if fields := named.Fields(); named.Assigned && len(fields) == 1 {
				named.Name = fields[0] // which names it in a reject's cause
			}
			c.inputs[side] = append(c.inputs[side], named)
		}
	}
	return nil
}

// Step returns the step. setting is called whenever that is added to a pipeline.
func (c *CompiledJoin) Step(setting func(*flow.Stage) JoinSetting) Step {
	declared := plan.Step{Reads: plan.ReadsOf(expressionsOf(c.inputs[state.Left]), plan.PassesOthers), State: plan.Records}
	if c.Keep != KeepUnmatched {
		declared.Repeats = true
		declared.Makes = func(plan.Schema) []types.Field { return []types.Field{{Name: c.As}} }
	}
	apply := func(in record.Stream, stage *flow.Stage) record.Stream { return c.apply(in, stage, setting(stage)) }
	return Step{Apply: apply, Step: declared}
}

// OtherFields returns the fields of the other side that are needed, given what is read after the join.
func (c *CompiledJoin) OtherFields(read FieldSet) FieldSet {
	fields := c.storedFields(read)[state.Right]
	fields.Paths = append(fields.Paths, plan.ReadsOf(expressionsOf(c.inputs[state.Right]), plan.DropsOthers).Fields...)
	return fields
}

// storedFields divides what is read after the join between its sides.
func (c *CompiledJoin) storedFields(read FieldSet) (stored [2]FieldSet) {
	own, other := &stored[state.Left], &stored[state.Right]
	pairs := c.Keep != KeepUnmatched
	own.All, other.All = read.All, read.All && pairs
	for _, path := range read.Paths {
		switch _, member, inside := strings.Cut(path, "."); {
		case !pairs || !record.Refers(path, c.As):
			own.Paths = append(own.Paths, path)
		case inside:
			other.Paths = append(other.Paths, member)
		default:
			other.All = true
		}
	}
	return stored
}

// A joiner is a join in one pipeline.
//
// Workers compute the keys of both sides' blocks, and take turns to add them to the state. They
// then search for matches at once. A last serial step cuts the results into batches of
// bounded size, from which other workers build blocks.
type joiner struct {
	*CompiledJoin
	JoinSetting
	stage  *flow.Stage
	state  *state.Join
	codecs [2]*recordCodec
}

// A joinBlock is a block of one side, with an entry for each of its rows.
type joinBlock struct {
	record.Block
	side    state.Side
	entries []state.Entry
	// overturned are the records that were written as unmatched, and that these entries match.
	overturned []state.Entry

	probe state.Probe
	// matches are those of the entries before end.
	matches []state.Match
	end     int
}

func (c *CompiledJoin) apply(in record.Stream, stage *flow.Stage, setting JoinSetting) record.Stream {
	j := &joiner{CompiledJoin: c, JoinSetting: setting, stage: stage}
	for side, fields := range c.storedFields(setting.Read) {
		j.codecs[side] = newRecordCodec(state.Side(side), fields)
	}
	stage.OnOpen(j.open)
	j.state, _ = state.NewJoin(stage, c.Rules) // the rules have been checked
	if !stage.Pipeline().Endless() && !setting.OneSource {
		flow.ReadFirst(setting.Other, in)
	}
	both := flow.Merge(j.entriesOf(in, state.Left), j.entriesOf(setting.Other, state.Right))
	found := flow.Apply(flow.Serial(both, j.add), j.newSearcher)
	return flow.Apply(flow.Pipe(found, j.emit), j.newBlockBuilder)
}

// open restores the layouts. It refuses a state whose records lack a field that is now read.
func (j *joiner) open(ctx context.Context) error {
	var saved [2]*savedCodec
	for side, codec := range j.codecs {
		var err error
		if saved[side], err = codec.read(ctx, j.stage); err != nil {
			return fmt.Errorf("the state of step %q: %w", j.stage.ID(), err)
		}
		if saved[side] == nil {
			continue
		}
		switch lacked := saved[side].Fields.lacks(codec.fields); {
		case lacked != "" && j.Reset:
			j.stage.Clear()
			return nil
		case lacked != "":
			return fmt.Errorf("step %s has kept only the fields that were read after it, and now %s is read too: "+
				"change that back, or add --reset-step %[1]s to forget the records that wait for a match", j.stage.ID(), lacked)
		}
	}
	for side, codec := range j.codecs {
		if saved[side] != nil {
			codec.restore(saved[side])
		}
	}
	return nil
}

// stores reports whether a side's records are kept. A pipeline that commits only once has read all
// of the other side before the first of its own records, so those need not wait for more matches.
func (j *joiner) stores(side state.Side) bool {
	return side == state.Right || !j.stage.Pipeline().Atomic()
}

// entriesOf computes the entries of one side.
func (j *joiner) entriesOf(in record.Stream, side state.Side) flow.Stream[joinBlock] {
	return visitBlocks(in, j.stage, expressionsOf(j.inputs[side]), func() visitor[joinBlock] {
		maker := newEntryMaker(j.state, j.inputs[side])
		return func(w *workspace, block record.Block, out []joinBlock) ([]joinBlock, error) {
			entries, key, err := maker.entries(w, &block, len(out) == 0)
			if err != nil {
				return nil, err
			}
			markNullKeys(&w.Arena, entries, key)
			if j.stores(side) {
				j.codecs[side].encode(w, &block, entries)
			}
			return append(out, joinBlock{Block: block, side: side, entries: entries}), nil
		}
	})
}

// add is the step in which batches take turns at the state.
func (j *joiner) add(ctx context.Context, in, out *flow.Batch[joinBlock]) (err error) {
	for _, b := range in.Items {
		if j.stores(b.side) {
			j.state.Observe(b.entries)
		}
		switch {
		case b.side == state.Right && slices.ContainsFunc(b.entries, j.state.MayOverturn):
			err = j.addLate(ctx, &b, out)
		case !j.stores(b.side):
		case slices.ContainsFunc(b.entries, isNullKey):
			j.state.Add(b.side, slices.DeleteFunc(slices.Clone(b.entries), isNullKey))
		default:
			j.state.Add(b.side, b.entries)
		}
		if err == nil && (j.Keep != KeepUnmatched || !j.stores(b.side)) {
			b.probe, err = j.state.Probe(ctx, b.side, b.entries)
		}
		if err != nil {
			return err
		}
		out.Items = append(out.Items, b)
	}
	return j.state.EndBatch()
}

// addLate adds the entries of the other side, some of which may match a record that was written
// as unmatched. That record is taken back if the outputs allow it, and otherwise the entry is rejected.
func (j *joiner) addLate(ctx context.Context, b *joinBlock, out *flow.Batch[joinBlock]) error {
	for i, e := range b.entries {
		overturned, err := j.state.Overturns(ctx, e)
		switch {
		case err != nil:
			return err
		case len(overturned) > 0 && !j.Deletes:
			out.Rejects = append(out.Rejects, b.Reject(b.Rows[i], state.TooLate(e).Error()))
			b.entries[i].Key = nullKey
		case !isNullKey(e):
			b.overturned = append(b.overturned, overturned...)
			j.state.Add(state.Right, b.entries[i:i+1])
		}
	}
	return nil
}
