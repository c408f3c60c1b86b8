package redo

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
)

// A traced input adds a note to the trails of its rows.
type traced struct {
	record.Input
	note func(*flow.Trail)
}

func (t *traced) Trail(row uint32) flow.Trail {
	trail := record.TrailOf(t.Input, row)
	t.note(&trail)
	// The reject of an empty line holds JSON in its place.
	if t.Raw(row) == "" {
		trail.Dialect = ""
	}
	return trail
}

func trace(block *record.Block, note func(*flow.Trail)) {
	if block.Input != nil {
		block.Input = &traced{block.Input, note}
	}
}

// earlierTrail returns the trail with which a block's record was rejected, or nil if the block
// is not being sent again.
func earlierTrail(block *record.Block) *flow.Trail {
	if len(block.Rows) == 0 || block.Input == nil {
		return nil
	}
	if file := block.Origin(block.Rows[0]).File; file == nil || !file.Redone {
		return nil
	}
	return record.TrailOf(block.Input, block.Rows[0]).Earlier
}

// continued returns the trail of a record that is rejected again, perhaps sooner than before.
func continued(t flow.Trail) flow.Trail {
	earlier := t.Earlier
	if len(earlier.Elements) > len(t.Elements) {
		t.Elements = earlier.Elements
	}
	t.Passed = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Passed, earlier.Passed))))
	t.Output, t.Earlier = cmp.Or(t.Output, earlier.Output), nil
	return t
}

// edit applies a change to a copy of each block.
func edit(records record.Stream, change func(*record.Block)) record.Stream {
	step := func(_ context.Context, in, out *flow.Batch[record.Block]) error {
		out.Items = append(out.Items, in.Items...)
		for i := range out.Items {
			change(&out.Items[i])
		}
		return nil
	}
	return flow.Apply(records, func() flow.Step[record.Block, record.Block] { return step })
}

// enter begins the trails of an input's records.
func enter(records record.Stream, input string) record.Stream {
	note := func(t *flow.Trail) { t.Input = input }
	step := func(_ context.Context, in, out *flow.Batch[record.Block]) error {
		for _, block := range in.Items {
			if block.Format == format.Parquet && block.Input != nil {
				block.Input = &parquetRows{block.Input, block}
			}
			trace(&block, note)
			out.Items = append(out.Items, block)
		}
		for i := range out.Rejects {
			note(&out.Rejects[i].Trail)
		}
		return nil
	}
	return flow.Apply(records, func() flow.Step[record.Block, record.Block] { return step })
}

// parquetRows gives the rows of a Parquet file a raw form, which no step has changed.
type parquetRows struct {
	record.Input
	read record.Block
}

func (p *parquetRows) Raw(row uint32) string {
	return string(p.read.NewJSONWriter(new(record.Arena), []uint32{row}).Append(nil, 0))
}

func (*parquetRows) Trail(uint32) flow.Trail { return flow.Trail{Dialect: decode.ParquetRows} }

// Step applies a step, so that a record which is rejected after it can be sent again without
// repeating anything.
func (r *Redo) Step(in record.Stream, id string, declared plan.Step, apply func(record.Stream) record.Stream) record.Stream {
	switch {
	case r == nil || declared.Limits || !declared.Repeats && !declared.State.Saved():
		return apply(in)
	case !declared.State.Saved():
		r.repeats++
		return edit(apply(in), keepElement)
	case declared.State == plan.Keys:
		r.remembers = true
		return passOnce(in, id, apply)
	}
	// The results of an aggregate have no origin, and a record that it rejects has left no trace.
	r.remembers = r.remembers || declared.Results == nil
	return edit(apply(in), func(block *record.Block) { trace(block, func(t *flow.Trail) { t.Dialect = "" }) })
}

// keepElement keeps, of the records that a step has made of one that is sent again, only the
// one that was rejected. The others were processed the first time.
func keepElement(block *record.Block) {
	earlier := earlierTrail(block)
	if earlier == nil {
		return
	}
	block.Rows = slices.DeleteFunc(slices.Clone(block.Rows), func(row uint32) bool {
		elements := record.TrailOf(block.Input, row).Elements
		n := min(len(elements), len(earlier.Elements))
		return !slices.Equal(elements[:n], earlier.Elements[:n])
	})
}

// hidden is the input of a block whose rows a step is not to see.
type hidden struct {
	record.Input
	rows []uint32
}

// passOnce applies a step that drops repeats. A record that has passed it before is no repeat of itself.
func passOnce(in record.Stream, id string, apply func(record.Stream) record.Stream) record.Stream {
	hide := func(block *record.Block) {
		if earlier := earlierTrail(block); earlier != nil && slices.Contains(earlier.Passed, id) {
			block.Input, block.Rows = &hidden{block.Input, block.Rows}, nil
		}
	}
	note := func(t *flow.Trail) { t.Passed = append(slices.Clip(t.Passed), id) }
	return edit(apply(edit(in, hide)), func(block *record.Block) {
		if h, ok := block.Input.(*hidden); ok {
			block.Input, block.Rows = h.Input, h.rows
		}
		trace(block, note)
	})
}

// Output returns the records for one of the pipeline's outputs. Of those that are sent again,
// an output gets none that only another has rejected.
func (r *Redo) Output(records record.Stream, name string, outputs int) record.Stream {
	if r == nil {
		return records
	}
	r.outputs = append(r.outputs, name)
	if outputs == 1 {
		return records
	}
	note := func(t *flow.Trail) { t.Output = name }
	return edit(records, func(block *record.Block) {
		if earlier := earlierTrail(block); earlier != nil && earlier.Output != "" && earlier.Output != name {
			block.Rows = nil
		}
		trace(block, note)
	})
}
