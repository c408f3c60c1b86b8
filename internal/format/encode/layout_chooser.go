package encode

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// A layoutChooser assigns each block a layout. It only ever adds columns, so a record that
// lacks a field does not start a new part.
type layoutChooser struct {
	formatName string // the format that the user named, or ""
	options    Options
	target     flow.Target
	types      *columnTypes

	parts      *outputFormat // nil unless the target is a folder of parts
	firstLines sample        // lines that wait until the output's format is chosen

	layouts    map[string]*outputLayout // by format
	first      *outputLayout            // the first layout that was used
	headerOnly *outputLayout            // for the header of an output that never gets a record
	sample     sample
	recent     outputBlock // caches the last result of match

	latestParquet atomic.Pointer[outputLayout] // the layout for which workers draft their blocks
	rescued       rescueLog
	widening      *widening     // nil unless the pipeline may end with ErrWidened
	widened       *knownColumns // the Encoder's
}

func hasColumns(formatName string) bool {
	return formatName != format.Lines && formatName != format.JSONLines
}

// newPreparer returns one worker's step that turns blocks into outputBlocks. This work
// does not depend on earlier blocks, so it runs in parallel.
func (c *layoutChooser) newPreparer() flow.Step[record.Block, outputBlock] {
	var arena record.Arena
	drafter := c.newChunker()
	drop := record.Dropper{Names: c.target.Keys}
	return func(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[outputBlock]) error {
		if c.target.Shape == flow.Messages && (c.formatName == format.Parquet || c.formatName == format.Table) {
			return option.Errorf("%s takes one record a message, which %s cannot give: use --output-format jsonl", c.target.Name, c.formatName)
		}
		arena.Reset()
		drafter.reset()
		for _, block := range in.Items {
			prepared, err := c.prepare(&arena, &drop, block)
			if err != nil {
				out.Rejects = block.Fail(out.Rejects, err)
				continue
			}
			if latest := c.latestParquet.Load(); latest != nil && prepared.formatName == format.Parquet && len(prepared.Rows) > 0 {
				drafter.draft(&prepared, latest)
			}
			out.Items = append(out.Items, prepared)
		}
		return nil
	}
}

// prepare finds a block's keys, its default format and its field names.
func (c *layoutChooser) prepare(a *record.Arena, drop *record.Dropper, block record.Block) (prepared outputBlock, err error) {
	prepared.keys = a.Columns.Take(len(c.target.Keys))
	for k, name := range c.target.Keys {
		prepared.keys[k], err = block.Column(name)
		if err != nil {
			return outputBlock{}, err
		}
	}
	if len(prepared.keys) > 0 && c.target.Shape == flow.Parts {
		block = drop.Apply(a, block)
	}
	prepared.Block, prepared.formatName, prepared.exact = block, cmp.Or(c.formatName, c.defaultFormat(&block)), block.Objects != nil
	if hasColumns(prepared.formatName) {
		prepared.names = block.Names()
	}
	return prepared, nil
}

func (c *layoutChooser) defaultFormat(block *record.Block) string {
	switch formatName := block.Format; {
	case (formatName == format.Lines || formatName == format.Files) && len(block.Columns) == 1 && block.Objects == nil:
		return format.Lines
	case formatName == format.Lines || formatName == format.Files || formatName == "" || c.target.Shape == flow.Messages:
		return format.JSONLines
	default:
		return formatName
	}
}

// step assigns layouts to a batch of blocks. It runs in stream order.
func (c *layoutChooser) step(ctx context.Context, in *flow.Batch[outputBlock], out *flow.Batch[outputBlock]) error {
	if err := c.addAll(ctx, in, out); err != nil {
		return err
	}
	if in.Barrier == nil && c.sample.interactive {
		return c.release(ctx, out, false)
	}
	if in.Barrier == nil {
		return nil
	}
	if err := c.release(ctx, out, in.Barrier.Drained && c.types.stage.Pipeline().Atomic()); err != nil {
		return err
	}
	if in.Barrier.Drained {
		if err := c.checkWidth(); err != nil {
			return err
		}
	}
	if in.Barrier.Drained && c.first == nil && c.target.Shape == flow.Single {
		if c.headerOnly == nil && c.formatName == format.Parquet {
			c.headerOnly = c.emptyLayout(outputBlock{formatName: format.Parquet})
		}
		if c.headerOnly != nil {
			out.Items = append(out.Items, outputBlock{layout: c.headerOnly})
		}
	}
	if in.Barrier.Last {
		c.rescued.finish(c.types.stage)
	}
	return c.types.save()
}

func (c *layoutChooser) addAll(ctx context.Context, in *flow.Batch[outputBlock], out *flow.Batch[outputBlock]) error {
	if c.parts != nil {
		return c.addAllToParts(ctx, in, out)
	}
	for _, prepared := range in.Items {
		if err := c.add(ctx, prepared, out); err != nil {
			return err
		}
	}
	return nil
}

// add emits a block with its layout, or keeps it in the sample if more records are needed
// to choose one.
func (c *layoutChooser) add(ctx context.Context, prepared outputBlock, out *flow.Batch[outputBlock]) error {
	if len(prepared.Rows) == 0 {
		if c.headerOnly == nil && (len(prepared.names) > 0 || !hasColumns(prepared.formatName)) {
			c.headerOnly = c.emptyLayout(prepared)
		}
		return nil
	}
	if len(c.sample.blocks) > 0 && prepared.formatName != c.sample.blocks[0].formatName {
		if err := c.release(ctx, out, false); err != nil {
			return err
		}
	}
	if c.target.Shape == flow.Single && c.first != nil && prepared.formatName != c.first.formatName {
		prepared.formatName, prepared.names = c.first.formatName, prepared.Names()
	}
	switch {
	case c.wantsSample(&prepared):
	case prepared.formatName == format.Parquet:
		c.emitDrafted(out, prepared)
		return nil
	default:
		return c.emit(ctx, out, []outputBlock{prepared}, false)
	}
	if c.sample.filledBy(&prepared) { // it need not be copied, since it does not wait
		c.sample.blocks = append(c.sample.blocks, prepared)
		return c.release(ctx, out, false)
	}
	c.sample.add(prepared)
	if c.sample.full() {
		return c.release(ctx, out, false)
	}
	return nil
}

// wantsSample reports whether a block must wait in the sample, because its layout depends
// on the records that follow.
func (c *layoutChooser) wantsSample(prepared *outputBlock) bool {
	switch current := c.layouts[prepared.formatName]; {
	case len(c.sample.blocks) > 0:
		return true
	case prepared.formatName != format.Parquet && prepared.formatName != format.Table && (!prepared.exact || !hasColumns(prepared.formatName)):
		return false
	case current == nil:
		return true
	case prepared.formatName == format.Parquet:
		return c.outgrows(current, prepared)
	default:
		_, added := c.match(current, prepared)
		return added != nil
	}
}

// release emits the blocks in the sample. complete says that no others follow.
func (c *layoutChooser) release(ctx context.Context, out *flow.Batch[outputBlock], complete bool) error {
	blocks := c.sample.blocks
	c.sample = sample{}
	if len(blocks) == 0 {
		return nil
	}
	return c.emit(ctx, out, blocks, complete)
}

// emit assigns one layout to blocks of one format, and passes them on. complete says that
// no other blocks follow.
func (c *layoutChooser) emit(ctx context.Context, out *flow.Batch[outputBlock], blocks []outputBlock, complete bool) error {
	formatName := blocks[0].formatName
	if formatName == format.Parquet {
		return c.emitParquet(ctx, out, blocks, complete)
	}
	previous := c.layouts[formatName]
	current, err := c.widen(previous, blocks)
	if err != nil {
		return err
	}
	for i := range blocks {
		if hasColumns(formatName) {
			blocks[i].sources, _ = c.match(current, &blocks[i])
		}
	}
	if formatName == format.Table {
		current = current.fitted(blocks, current == previous)
	}
	if current != previous {
		current.finish()
		if c.target.Shape == flow.Single && previous != nil { // only a table can continue in one file, under a new heading
			blocks[0].preface, current.Layout = "\n"+current.Header, previous.Layout
		}
		c.use(current)
	}
	for _, prepared := range blocks {
		prepared.layout, prepared.draft = current, nil
		out.Items = append(out.Items, prepared)
	}
	return nil
}

// widen returns a layout that has all the fields of the blocks. That is previous if it has
// them already, and otherwise a new layout that still needs finish.
func (c *layoutChooser) widen(previous *outputLayout, blocks []outputBlock) (*outputLayout, error) {
	current, formatName := previous, blocks[0].formatName
	if current == nil {
		current = newLayout(formatName, nil)
	}
	for i := range blocks {
		prepared := &blocks[i]
		if formatName == format.Lines && prepared.Objects == nil && len(prepared.Columns) != 1 {
			return nil, option.Errorf("%s takes lines, but the records have the fields %q: choose one with --select, or another --output-format",
				c.target.Name, prepared.Schema.Names())
		}
		if !hasColumns(formatName) {
			continue
		}
		_, added := c.match(current, prepared)
		switch names := current.columns.Names(); {
		case added == nil:
		case previous != nil && c.target.Shape == flow.Single && formatName != format.Table:
			return nil, prepared.Reject(prepared.firstWith(added[0]), option.Errorf(
				"the field %q is not among the columns already written to %s: list the columns with --select, or write to a directory", added[0], c.target.Name).Error())
		case len(names)+len(added) > c.options.MaxColumns:
			return nil, c.tooWide()
		default:
			current = newLayout(formatName, slices.Concat(names, format.CloneNames(added)))
		}
	}
	if hasColumns(formatName) && len(current.columns.Names()) == 0 {
		return nil, c.noFields()
	}
	return current, nil
}

// use makes a finished layout the current one of its format.
func (c *layoutChooser) use(layout *outputLayout) {
	c.layouts[layout.formatName], c.first = layout, cmp.Or(c.first, layout)
}

func (c *layoutChooser) tooWide() error {
	return option.Errorf("%s would have more than %d columns: choose some with --select, raise --max-columns, or use --output-format jsonl", c.target.Name, c.options.MaxColumns)
}

func (c *layoutChooser) noFields() error {
	return option.Errorf("the records have no field to write to %s: choose some with --select, or use --output-format jsonl", c.target.Name)
}

// match is outputLayout.match with a cache, since consecutive blocks usually have the same
// fields.
func (c *layoutChooser) match(to *outputLayout, prepared *outputBlock) (sources []int, added []string) {
	if c.recent.layout == to && c.recent.exact == prepared.exact && slices.Equal(c.recent.names, prepared.names) {
		return c.recent.sources, nil
	}
	sources, added = to.match(prepared.names, prepared.exact)
	if added == nil {
		c.recent = outputBlock{names: format.CloneNames(prepared.names), exact: prepared.exact, layout: to, sources: sources}
	}
	return sources, added
}
