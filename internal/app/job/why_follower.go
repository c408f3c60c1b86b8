package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/operators"
)

const (
	// A followed row has followedMark as the Input of its trail. Steps that store records lose
	// the trail, so there the field followedField marks the row.
	followedMark, followedField = "#followed", "#followed"
	// maxFollowed is how many of the records that are made of one are shown.
	maxFollowed = 10
)

// A follower watches for one record at each point of a pipeline.
type follower struct {
	path string
	line int64

	mu     sync.Mutex
	notes  []Finding
	probes []*probe
	causes []string // of the rejects that a probe has taken
}

// A probe is what has been seen of the record at one point.
type probe struct {
	label, title string
	// owner is the program whose step or source it follows. It is nil for an output.
	owner *Program
	// dropped says why the record is gone, if it has come this far and is neither seen nor rejected.
	dropped string
	// aggregates says that its records are the results that the followed record counts toward.
	aggregates bool
	count      int
	records    []string
	rejects    []flow.Reject
}

func (f *follower) say(label, text string) { f.notes = append(f.notes, Finding{label, text}) }

// followed is the input of a block that has rows to follow.
type followed struct {
	record.Input
	rows []uint32
}

func (f followed) Trail(row uint32) (trail flow.Trail) {
	if slices.Contains(f.rows, row) {
		trail.Input = followedMark
	}
	return trail
}

// noOrigin is the input of rows that a step has made.
type noOrigin struct{}

func (noOrigin) Origin(uint32) flow.Origin { return flow.Origin{File: new(flow.File)} }
func (noOrigin) Raw(uint32) string         { return "" }

func followedRows(block *record.Block) []uint32 {
	return rowsWhere(block, func(i int) bool { return record.TrailOf(block.Input, block.Rows[i]).Input == followedMark })
}

func rowsWhere(block *record.Block, test func(i int) bool) (rows []uint32) {
	for i, row := range block.Rows {
		if test(i) {
			rows = append(rows, row)
		}
	}
	return rows
}

func mark(block *record.Block, rows []uint32) {
	if rows != nil {
		block.Input = followed{cmp.Or[record.Input](block.Input, noOrigin{}), rows}
	}
}

// eachBlock applies a change to a copy of each block, with the follower locked.
func (f *follower) eachBlock(records record.Stream, change func(*record.Arena, *record.Block)) record.Stream {
	return flow.Apply(records, func() flow.Step[record.Block, record.Block] {
		var arena record.Arena
		return func(_ context.Context, in, out *flow.Batch[record.Block]) error {
			f.mu.Lock()
			defer f.mu.Unlock()
			arena.Reset()
			out.Items = append(out.Items, in.Items...)
			for i := range out.Items {
				change(&arena, &out.Items[i])
			}
			return nil
		}
	})
}

// covers reports whether a record that starts at an origin takes in the line.
func (f *follower) covers(at flow.Origin, raw func() string) bool {
	return at.File != nil && at.File.Path == f.path && at.Line <= f.line &&
		(at.Line == f.line || f.line-at.Line <= int64(strings.Count(raw(), "\n")))
}

// enter finds the record among those that an input has read.
func (f *follower) enter(records record.Stream, owner *Program, name string) record.Stream {
	return f.watch(f.eachBlock(records, func(_ *record.Arena, block *record.Block) {
		mark(block, rowsWhere(block, func(i int) bool {
			return f.covers(block.Origin(block.Rows[i]), func() string { return block.Input.Raw(block.Rows[i]) })
		}))
	}), &probe{label: "read", title: name, owner: owner})
}

// watch notes the followed records that pass, and their rejects that no earlier probe has.
func (f *follower) watch(records record.Stream, p *probe) record.Stream {
	f.probes = append(f.probes, p)
	step := func(_ context.Context, in, out *flow.Batch[record.Block]) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		out.Items = in.Items
		for _, block := range in.Items {
			rows := followedRows(&block)
			p.count += len(rows)
			block.Rows = rows[:min(len(rows), maxFollowed-len(p.records))]
			for i := range block.Rows {
				p.records = append(p.records, string(block.NewJSONWriter(new(record.Arena), block.Rows).Append(nil, i)))
			}
		}
		for _, r := range in.Rejects {
			ours := r.Trail.Input == followedMark || f.covers(r.Origin, func() string { return string(r.Record) }) ||
				r.WholeFile && r.File != nil && r.File.Path == f.path
			if cause := r.Cause.Error(); ours && !slices.Contains(f.causes, cause) {
				f.causes, p.rejects = append(f.causes, cause), append(p.rejects, r)
			}
		}
		return nil
	}
	return flow.Apply(records, func() flow.Step[record.Block, record.Block] { return step })
}

var dropReasons = map[string]string{
	"where":    "the condition does not hold",
	"distinct": "an earlier record has the same key",
	"limit":    "the limit was reached before it",
	"top":      "it is not among the first records of its key",
	"sort":     "it is not among the first records in this order",
	"explode":  "its list is empty",
	"join":     "whether it has a match is not what --keep asks for",
	"parse":    "it is an empty line, or is part of another record",
	"agg":      "it counts in no result",
}

// follow applies a step, and watches for the record after it.
func (f *follower) follow(in record.Stream, owner *Program, s step, apply func(record.Stream) record.Stream) record.Stream {
	p := &probe{label: "step", title: s.shown(), owner: owner, dropped: cmp.Or(dropReasons[s.Kind], "the step has left it out")}
	switch {
	case s.is("types"):
		p.title = owner.typesFlags()
	case s.is("agg"):
		p.title, p.aggregates = p.title+", in which it counts toward", true
		return f.watch(f.throughAggregate(in, s, owner.locale, apply), p)
	case s.is("sort", "top"):
		return f.watch(f.throughStore(in, apply), p)
	}
	return f.watch(apply(in), p)
}

// throughStore follows the record through a step that forgets where its records came from.
func (f *follower) throughStore(in record.Stream, apply func(record.Stream) record.Stream) record.Stream {
	setter := record.Setter{Name: followedField}
	stored := apply(f.eachBlock(in, func(a *record.Arena, block *record.Block) {
		rows, values := followedRows(block), a.Values.Take(len(block.Rows))
		for i, row := range block.Rows {
			values[i] = record.NewBool(slices.Contains(rows, row))
		}
		*block = setter.Apply(a, *block, &record.Computed{Rows: block.Rows, Values: values})
	}))
	drop, _ := steps.Drop(followedField) // it is a valid name
	return drop.Apply(f.eachBlock(stored, func(a *record.Arena, block *record.Block) {
		if column, err := block.Column(followedField); err == nil {
			values := column.Gather(a, block.Rows)
			mark(block, rowsWhere(block, func(i int) bool { return values[i].IsTrue() }))
		}
	}), in.Pipeline().Stage("why"))
}

// A group is the keys of a record in an aggregate, and its event time.
type group struct {
	keys []string
	time record.Value
}

// throughAggregate follows the results that the record counts in.
func (f *follower) throughAggregate(in record.Stream, s step, locale record.Locale, apply func(record.Stream) record.Stream) record.Stream {
	var keys []expr.Named
	if s.GroupBy != "" {
		keys, _ = expr.CompileList(string(s.GroupBy), locale) // the step has compiled these
	}
	moment, _ := expr.Compile(cmp.Or(s.Time, "null"), locale)
	var groups []group
	results := apply(f.eachBlock(in, func(a *record.Arena, block *record.Block) {
		one := *block
		for _, row := range followedRows(block) {
			one.Rows = []uint32{row}
			value := func(e *expr.Expr) record.Value {
				values, _ := e.Eval(a, &one) // if it fails, the step rejects the record
				return append(values, record.Value{})[0]
			}
			g := group{time: locale.Time(value(moment)).Clone()}
			for _, key := range keys {
				g.keys = append(g.keys, strings.Clone(value(key.Expr).String()))
			}
			groups = append(groups, g)
		}
	}))
	return f.eachBlock(results, func(a *record.Arena, block *record.Block) {
		field := func(name string, i int) record.Value {
			if column := block.Field(name); column != nil {
				return column.Gather(a, block.Rows[i:i+1])[0]
			}
			return record.Value{}
		}
		mark(block, rowsWhere(block, func(i int) bool {
			return slices.ContainsFunc(groups, func(g group) bool {
				inWindow := s.Time == "" || field(steps.WindowStart, i).Micros() <= g.time.Micros() && g.time.Micros() < field(steps.WindowEnd, i).Micros()
				return inWindow && slices.EqualFunc(keys, g.keys, func(key expr.Named, value string) bool { return field(key.Name, i).String() == value })
			})
		}))
	})
}

// reach watches whether the record gets to an output.
func (f *follower) reach(results record.Stream, o spec.Output, locale record.Locale) error {
	p := &probe{label: "output", title: Shown(o.To), dropped: "its where does not hold: " + o.Where}
	if o.To == "-" {
		p.title = string(spec.Stdout)
	}
	if o.Where != "" {
		where, err := steps.Where(o.Where, locale)
		if err != nil {
			return err
		}
		results = where.Apply(results, results.Pipeline().Stage("output where"))
	}
	operators.ToFunc(f.watch(results, p), func(record.Block) error { return nil })
	return nil
}

// findings tells the record's way, once the pipeline has run.
func (f *follower) findings(root *Program) ([]Finding, error) {
	start := slices.IndexFunc(f.probes, func(p *probe) bool { return p.label == "read" && p.count+len(p.rejects) > 0 })
	if start < 0 {
		return nil, fmt.Errorf("%s:%d holds no record: it is a header, a footer, an empty row or a comment, or the file ends before it", f.path, f.line)
	}
	first := f.probes[start]
	joined := strings.HasPrefix(first.title, "--") || first.owner.parent != nil && !first.owner.merges()
	first.title = fmt.Sprintf("%s:%d", f.path, f.line)
	if first.owner.parent != nil {
		first.title += ", of the input " + first.owner.name
	}
	for i, p := range f.probes[start:] {
		onItsWay := i == 0 || p.label != "read" && (p.owner == first.owner && first.owner.parent != nil || !joined && (p.owner == root || p.owner == nil))
		if onItsWay && !f.tell(p, root) && p.owner != nil {
			return f.notes, nil
		}
	}
	if joined {
		f.say("joined", "it is on the other side of a join, and becomes part of each record that it matches")
	}
	return f.notes, nil
}

// tell says what a probe has seen, and reports whether the record goes on.
func (f *follower) tell(p *probe, root *Program) bool {
	if p.owner == nil && p.count+len(p.rejects) == 0 {
		f.say("not to", p.title+": "+p.dropped)
		return false
	}
	f.say(p.label, p.title)
	// A record that a step rejects counts in none of its results.
	if len(p.rejects) > 0 && p.aggregates {
		p.count, p.records = 0, nil
	}
	if p.owner != nil {
		for _, text := range p.records {
			f.say("", text)
		}
		if more := p.count - len(p.records); more > 0 {
			f.say("", "and "+counted(int64(more), "other"))
		}
	}
	for _, r := range p.rejects {
		if r.WholeFile {
			f.say("failed", "the whole file fails: "+r.Cause.Error())
		} else {
			f.say("rejected", r.Cause.Error())
		}
	}
	if len(p.rejects) > 0 && root.rejects != nil {
		f.say("", "run writes that to "+root.rejects.name)
	}
	if p.count+len(p.rejects) == 0 {
		f.say("dropped", p.dropped)
	}
	return p.count > 0
}
