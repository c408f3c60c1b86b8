package steps

import (
	"context"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/logs"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// PartialLines is the state of a step that parses a container's log.
const PartialLines plan.State = "the lines that have yet to end"

// withJoin extends a step that makes logs.ContainerFields, so that it joins partial lines.
func withJoin(parse Step) Step {
	partialField := logs.ContainerFields[logs.PartialField]
	joined := parse
	joined.State = PartialLines
	joined.Makes = func(in plan.Schema) []types.Field { return parse.Makes(in)[:logs.PartialField] }
	joined.Apply = func(in record.Stream, stage *flow.Stage) record.Stream {
		j := &lineJoiner{Joiner: logs.NewJoiner(stage), stage: stage}
		return visitBlocks(flow.Serial(parse.Apply(in, stage), j.step), stage, nil, func() visitor[record.Block] {
			dropper := record.Dropper{Names: []string{partialField}}
			return func(w *workspace, block record.Block, out []record.Block) ([]record.Block, error) {
				return append(out, dropper.Apply(&w.Arena, block)), nil
			}
		})
	}
	return joined
}

// A lineJoiner is the serial step that gives blocks to a logs.Joiner.
type lineJoiner struct {
	*logs.Joiner
	stage *flow.Stage
	// scratch is reused by the next batch, which may come while this one is in later steps.
	scratch record.Arena
}

func (j *lineJoiner) step(_ context.Context, in, out *flow.Batch[record.Block]) error {
	for _, block := range in.Items {
		j.scratch.Reset()
		partial := block.Field(logs.ContainerFields[logs.PartialField]).Gather(&j.scratch, block.Rows)
		if !j.Idle() || slices.ContainsFunc(partial, record.Value.IsTrue) {
			block = j.join(block, partial)
		}
		out.Items = append(out.Items, block)
	}
	if in.Barrier != nil {
		for _, line := range j.Checkpoint(in.Barrier) {
			out.Items = append(out.Items, blockOf(line))
			j.stage.Stats.Records.Add(1)
		}
	}
	return nil
}

// join leaves a block with the rows that end lines, each with its whole line.
func (j *lineJoiner) join(block record.Block, partial []record.Value) record.Block {
	gather := func(field int) []record.Value {
		return block.Field(logs.ContainerFields[field]).Gather(&j.scratch, block.Rows)
	}
	times, streams, texts := gather(logs.TimeField), gather(logs.StreamField), gather(logs.LineField)
	var (
		rows                  []uint32
		keptTimes, wholeTexts []record.Value
	)
	for i, row := range block.Rows {
		at, moment, text := block.Origin(row), times[i], texts[i]
		line := j.Open(at, streams[i].Text())
		if line == nil && partial[i].IsTrue() {
			line = j.Start(logs.Line{Origin: at, Time: moment.Text(), Stream: streams[i].Text(), Others: j.others(&block, row)})
		}
		if line != nil {
			if !j.Add(line, text.Text(), partial[i].IsTrue()) {
				continue
			}
			moment, text = record.NewCell(line.Time, 0), record.NewText(string(line.Text), 0)
		}
		rows, keptTimes, wholeTexts = append(rows, row), append(keptTimes, moment), append(wholeTexts, text)
	}
	j.stage.Stats.Records.Add(int64(len(rows) - len(block.Rows)))
	block.Rows, block.Columns = rows, slices.Clone(block.Columns)
	for field, values := range map[int][]record.Value{logs.TimeField: keptTimes, logs.LineField: wholeTexts} {
		column, _ := block.Index(logs.ContainerFields[field])
		block.Columns[column] = &record.Computed{Rows: rows, Values: values}
	}
	return block
}

// others returns a copy of the columns that a row had before it was parsed.
func (j *lineJoiner) others(block *record.Block, row uint32) (fields []flow.Field) {
	for i, name := range block.Schema.Names() {
		if !slices.Contains(logs.ContainerFields, record.Fold(name)) {
			value := block.Columns[i].Gather(&j.scratch, []uint32{row})[0]
			fields = append(fields, flow.Field{Name: strings.Clone(name), Value: string(value.AppendText(nil))})
		}
	}
	return fields
}

// blockOf returns a line whose end has not come as a record.
func blockOf(line *logs.Line) record.Block {
	text := string(line.Text)
	block := record.Block{Format: format.Lines, Rows: []uint32{0}}
	if line.Origin.File != nil {
		block.Input = &format.Run{Text: text, Spans: []format.Span{{End: uint32(len(text))}}, At: line.Origin}
	}
	var names []string
	for _, field := range line.Others {
		names, block.Columns = append(names, field.Name), append(block.Columns, record.Constant{Value: record.NewCell(field.Value, 0)})
	}
	for _, value := range []record.Value{record.NewCell(line.Time, 0), record.NewCell(line.Stream, 0), record.NewText(text, 0)} {
		block.Columns = append(block.Columns, record.Constant{Value: value})
	}
	block.Schema = record.NewSchema(append(names, logs.ContainerFields[:logs.PartialField]...)...)
	return block
}
