package steps

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/convert"
	"github.com/streamer/streamer/internal/query/types"
)

// A Sampler returns the types of the columns of cells in a sample of the whole input.
type Sampler func(context.Context) ([]convert.Field, error)

// WithAutoTypes follows a step by one that gives an inferred type to each column of cells
// that has none. A column's type is chosen once and saved: from the sample when the first
// cells arrive, or for a column that the sample lacks, from the first block that has it.
func WithAutoTypes(step Step, sample Sampler, locale record.Locale) Step {
	declare := step.Apply
	step.Apply = func(in record.Stream, stage *flow.Stage) record.Stream {
		t := &autoTypes{stage: stage, sample: sample, locale: locale, byName: map[string]types.Type{}}
		stage.OnRecovered(func(ctx context.Context) error { return stage.Scan(ctx, t.load) })
		return flow.Serial(declare(in, stage), t.step)
	}
	return step
}

// autoTypes is the state of WithAutoTypes. Its stage holds each type as text, by the
// column's folded name.
type autoTypes struct {
	stage   *flow.Stage
	sample  Sampler
	locale  record.Locale
	byName  map[string]types.Type
	unsaved []string
	arena   record.Arena
}

func (t *autoTypes) load(name string, text []byte) (err error) {
	t.byName[name], err = types.Parse(string(text))
	if err != nil {
		return fmt.Errorf("the saved type of the column %q is damaged: %w", name, err)
	}
	return nil
}

// step only wraps the columns, so the cells are still read by all workers at once.
func (t *autoTypes) step(ctx context.Context, in, out *flow.Batch[record.Block]) error {
	for _, block := range in.Items {
		block.Columns = slices.Clone(block.Columns)
		for i, name := range block.Schema.Names() {
			if _, isFolder := block.Columns[i].(record.Constant); isFolder || record.TypeOf(block.Columns[i]).Known() {
				continue
			}
			key := record.Fold(name)
			if _, chosen := t.byName[key]; !chosen && t.hasCells(&block, i) {
				if err := t.choose(ctx, &block); err != nil {
					return err
				}
			}
			block.Columns[i] = convert.Inferred(block.Columns[i], t.byName[key], t.locale.For(key))
		}
		out.Items = append(out.Items, block)
	}
	if in.Barrier != nil {
		for _, name := range t.unsaved {
			t.stage.Put(name, []byte(t.byName[name].String()))
		}
		t.unsaved = nil
	}
	return nil
}

func (t *autoTypes) hasCells(block *record.Block, column int) bool {
	for i := range block.Rows {
		t.arena.Reset()
		if v := block.Columns[column].Gather(&t.arena, block.Rows[i:i+1])[0]; !v.IsNull() {
			return v.Kind() == record.Cell
		}
	}
	return false
}

// choose gives a type to each of a block's columns of cells that has none yet.
func (t *autoTypes) choose(ctx context.Context, block *record.Block) (err error) {
	var found []convert.Field
	if len(t.byName) == 0 {
		found, err = t.sample(ctx)
		if err != nil {
			return fmt.Errorf("sampling the input for --types auto: %w", err)
		}
	}
	own := convert.Sample{Locale: t.locale}
	own.Add(block)
	proposals := map[string][]byte{}
	for _, field := range append(found, own.CellFields()...) {
		key := record.Fold(field.Name)
		if _, chosen := t.byName[key]; !chosen && proposals[key] == nil {
			proposals[key] = []byte(field.Type.String())
		}
	}
	if agree := t.stage.Pipeline().Store().Capabilities().Agree; agree != nil {
		proposals, err = agree(ctx, "auto-types", proposals)
		if err != nil {
			return fmt.Errorf("agreeing on --types auto with the cluster: %w", err)
		}
	}
	for name, text := range proposals {
		if err := t.load(name, text); err != nil {
			return err
		}
		t.unsaved = append(t.unsaved, name)
		t.stage.Log().Debug("chose a column's type", zap.String("column", name), zap.ByteString("type", text))
	}
	return nil
}
