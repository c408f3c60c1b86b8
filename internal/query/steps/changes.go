package steps

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state"
)

// Changes extends a step that computes its results afresh from each restatement. It passes on
// only those that differ from what was last written for their key.
func Changes(step Step, link *Restatement, revising Revising) Step {
	var inputs []input
	for _, name := range step.Key {
		inputs = append(inputs, input{Named: expr.Named{Name: name, Expr: expr.Field(name, record.Locale{})}})
	}
	if link.Window != "" {
		inputs = append(inputs, input{Named: expr.Named{Name: link.Window, Expr: expr.Field(link.Window, record.Locale{})}})
	}
	compute, makes := step.Apply, step.Makes
	step.Apply = func(in record.Stream, stage *flow.Stage) record.Stream {
		c := &changeFinder{
			link: link, inputs: inputs, width: len(step.Key), restated: restatedBy(stage, link), reviser: newReviser(revising, stage),
			archive: state.NewArchive(stage), current: map[int64][]*packedBlock{},
		}
		return unpackResults(flow.Pipe(visitBlocks(compute(in, stage), stage, nil, c.newPacker), c.step), false, revising)
	}
	step.Makes = func(in plan.Schema) []types.Field { return slices.Concat(makes(in), revising.fields()) }
	step.State = plan.Written
	return step
}

// A changeFinder keeps what it has written in the archive, with a page for each window, or one
// for all running totals.
type changeFinder struct {
	link     *Restatement
	inputs   []input // the key, and then the window if there is one
	width    int
	restated *restated
	reviser  *reviser
	archive  *state.Archive
	headers  headerSet
	// current has the results of this barrier, by the number of their page.
	current map[int64][]*packedBlock
}

// A pageRows is results that belong in one page.
type pageRows struct {
	page int64
	*packedBlock
}

func (c *changeFinder) newPacker() visitor[pageRows] {
	var joined []byte
	slab := new(blockSlab)
	var ends []int
	return func(w *workspace, block record.Block, out []pageRows) ([]pageRows, error) {
		columns, err := w.evaluate(&block, c.inputs)
		if err != nil {
			return nil, err
		}
		pageOf := func(i int) int64 {
			if c.link.Window == "" {
				return 0
			}
			return columns[c.width][i].Micros()
		}
		header, rows, values := c.headers.of(&block), block.Rows, keys.Join(&w.Arena, columns[:c.width], len(block.Rows))
		for from, to := 0, 0; from < len(rows); from = to {
			joined, ends = joined[:0], ends[:0]
			for ; to < len(rows) && pageOf(to) == pageOf(from); to++ {
				joined = append(joined, keys.WithPrefix(&w.Arena, 0, values[to]).Text()...)
				ends = append(ends, len(joined))
			}
			block.Rows = rows[from:to]
			out = append(out, pageRows{pageOf(from), w.packBlock(&block, header, joined, ends, slab)})
		}
		return out, nil
	}
}

func (c *changeFinder) step(_ context.Context, in *flow.Batch[pageRows], emit func(flow.Batch[packedResults]) error) error {
	for _, rows := range in.Items {
		c.current[rows.page] = append(c.current[rows.page], rows.packedBlock)
	}
	if in.Barrier == nil {
		return nil
	}
	out, spans := &packedWriter{emit: emit}, c.restated.windows
	if c.restated.all {
		spans = []state.Span{{End: math.MaxInt64}}
	}
	for _, span := range spans {
		page := span.Start / 1e3
		if c.link.ByEnd {
			page = span.End / 1e3
		}
		if err := c.compare(page, span, out); err != nil {
			return err
		}
	}
	clear(c.current)
	if err := c.archive.Checkpoint(in.Barrier, c.restated.horizon); err != nil {
		return err
	}
	if err := out.flush(); err != nil || !in.Barrier.Drained {
		return err
	}
	out.addHeader(c.headers.first)
	return out.err
}

// A writtenRow is the last result of a key.
type writtenRow struct {
	block  *packedBlock
	offset uint32
	times  uint32
	// deleted says that it has been taken back, and seen that this barrier has a result for the key.
	deleted, seen bool
}

// compare emits the results of one page that have changed, and saves the page.
func (c *changeFinder) compare(page int64, span state.Span, out *packedWriter) error {
	rows, err := c.load(page)
	if err != nil {
		return err
	}
	index := make(map[string]int, len(rows))
	for i, row := range rows {
		key, _ := row.block.row(row.offset)
		index[key] = i
	}
	var changed []int
	revised := 0
	retract := func(row writtenRow) {
		revised++
		if c.reviser.Retracts {
			out.add(row.block, row.offset, 0, row.times-1, true)
		}
	}
	for _, block := range c.current[page] {
		for offset := range block.offsets() {
			key, fields := block.row(offset)
			i, known := index[key]
			if !known {
				i, rows = len(rows), append(rows, writtenRow{deleted: true})
			}
			row := &rows[i]
			row.seen = true
			if !row.deleted {
				if _, earlier := row.block.row(row.offset); earlier == fields {
					continue
				}
				retract(*row)
			}
			row.block, row.offset, row.times, row.deleted = block, offset, row.times+1, false
			changed = append(changed, i)
		}
	}
	for i := range rows {
		if row := &rows[i]; !row.seen && !row.deleted {
			retract(*row)
			row.deleted = true
		}
	}
	for _, i := range changed {
		out.add(rows[i].block, rows[i].offset, 0, rows[i].times-1, false)
	}
	if c.link.Window != "" {
		c.reviser.count(revised)
	}
	if revised+len(changed) == 0 || span.End <= c.restated.horizon {
		return nil
	}
	return c.archive.Put(page, span, appendWrittenRows(nil, rows))
}

// appendWrittenRows appends each row after its header, which is left empty if it is that of
// the row before.
func appendWrittenRows(dst []byte, rows []writtenRow) []byte {
	for i, row := range rows {
		header := row.block.header.stored
		if i > 0 && rows[i-1].block.header == row.block.header {
			header = ""
		}
		dst = binary.AppendUvarint(varint.AppendSized(dst, header), uint64(row.times)<<1|uint64(bit(row.deleted)))
		dst = append(dst, row.block.rowBytes(row.offset)...)
	}
	return dst
}

func (c *changeFinder) load(page int64) (rows []writtenRow, err error) {
	data, err := c.archive.Get(page)
	r := varint.Reader{Rest: data}
	var block *packedBlock
	for len(r.Rest) > 0 {
		if header := r.Text(); header != "" || block == nil {
			block = &packedBlock{header: c.headers.intern(header)}
		}
		marks := r.Uint()
		rows = append(rows, writtenRow{block: block, offset: block.readRow(&r), times: uint32(marks >> 1), deleted: marks&1 == 1})
	}
	if r.Damaged {
		return nil, fmt.Errorf("the written results of step %q: %w", c.reviser.stage.ID(), checkpoint.ErrDamaged)
	}
	return rows, err
}
