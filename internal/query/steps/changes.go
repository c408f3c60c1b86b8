package steps

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/state/spill"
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
			archive: state.NewArchive(stage), current: spill.NewSorter(stage), memory: spill.Account{Stage: stage},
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
	// current has the results of this barrier, by their page and then in order. The key of an entry is
	// the number of a header, and its value is packed rows. blocks counts the entries.
	current *spill.Sorter
	blocks  uint64
	// held is the memory of the page that is being compared.
	held   int
	memory spill.Account
}

// A pageRows is packed results that belong in one page.
type pageRows struct {
	page   int64
	header *blockHeader
	data   string
}

func (c *changeFinder) newPacker() visitor[pageRows] {
	var joined []byte
	var ends []int
	return func(w *workspace, block record.Block, out []pageRows) ([]pageRows, error) {
		columns, err := w.inputColumns(&block, c.inputs)
		if err != nil {
			return nil, err
		}
		parts := w.vectors(columns, block.Rows)
		pageOf := func(i int) int64 {
			if c.link.Window == "" {
				return 0
			}
			return parts[c.width].At(i).Micros()
		}
		header, rows, values := c.headers.of(&block), block.Rows, keys.Join(&w.Arena, parts[:c.width], len(block.Rows))
		for from, to := 0, 0; from < len(rows); from = to {
			joined, ends = joined[:0], ends[:0]
			for ; to < len(rows) && pageOf(to) == pageOf(from); to++ {
				joined = append(joined, keys.WithPrefix(&w.Arena, 0, values.At(to)).Text()...)
				ends = append(ends, len(joined))
			}
			block.Rows = rows[from:to]
			fields := w.newPacker(&block)
			out = append(out, pageRows{pageOf(from), header, w.Keep(fields.appendRows(w.Buffer(), joined, ends))})
		}
		return out, nil
	}
}

func (c *changeFinder) step(_ context.Context, in *flow.Batch[pageRows], emit func(flow.Batch[packedResults]) error) error {
	for _, rows := range in.Items {
		c.blocks++
		header := binary.AppendUvarint(nil, uint64(rows.header.number))
		c.current.Add(spill.Place{Section: rows.page, Rank: c.blocks}, header, unchecked.Bytes(rows.data))
	}
	if in.Barrier == nil {
		return c.current.Err()
	}
	out := &packedWriter{emit: emit}
	if err := c.compareAll(out); err != nil {
		return err
	}
	if err := c.archive.Checkpoint(in.Barrier, c.restated.horizon); err != nil {
		return err
	}
	if err := out.flush(); err != nil || !in.Barrier.Drained {
		return err
	}
	out.addHeader(c.headers.first)
	return out.err
}

// pageOf returns the number of a window's page.
func (c *changeFinder) pageOf(window state.Span) int64 {
	if c.link.ByEnd {
		return window.End / 1e3
	}
	return window.Start / 1e3
}

// compareAll compares each page that has been restated, also if it has no results now. It has the
// results of only one page in memory.
func (c *changeFinder) compareAll(out *packedWriter) error {
	spans := slices.SortedFunc(slices.Values(c.restated.windows), func(a, b state.Span) int { return cmp.Compare(a.End, b.End) })
	if c.restated.all {
		spans = []state.Span{{End: math.MaxInt64}}
	}
	var results []*packedBlock
	compareBefore := func(page int64) error {
		for ; len(spans) > 0 && c.pageOf(spans[0]) < page; spans, results = spans[1:], nil {
			if err := c.compare(spans[0], results, out); err != nil {
				return err
			}
			c.held = 0
			c.memory.Set(0)
		}
		return nil
	}
	headers := c.headers.all()
	err := c.current.Each(func(at spill.Place, header, data []byte) error {
		if err := compareBefore(at.Section); err != nil || len(spans) == 0 || c.pageOf(spans[0]) != at.Section {
			return err
		}
		number, _ := binary.Uvarint(header)
		block := &packedBlock{header: headers[number], data: slices.Clone(data)}
		for range block.offsets() {
			block.rows++
		}
		results = append(results, block)
		return c.hold(len(data), block.rows)
	})
	if err != nil {
		return err
	}
	return compareBefore(math.MaxInt64)
}

// hold declares the memory that it takes to compare some rows. It fails if their page cannot fit.
func (c *changeFinder) hold(bytes, rows int) error {
	const rowBytes = 48 // its part of the index, and of the list of written rows
	c.held += 2*bytes + rows*rowBytes
	c.memory.Set(c.held)
	return checkFits(c.reviser.stage, c.held)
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
func (c *changeFinder) compare(span state.Span, results []*packedBlock, out *packedWriter) error {
	page := c.pageOf(span)
	rows, err := c.load(page)
	if err != nil {
		return err
	}
	var index keys.Table // whose ids are indexes into rows
	var arena record.Arena
	for _, row := range rows {
		key, _ := row.block.row(row.offset)
		index.AddOne(&arena, record.NewText(key, 0))
	}
	var changed []int
	revised := 0
	retract := func(row writtenRow) {
		revised++
		if c.reviser.Retracts {
			out.add(row.block, row.offset, 0, row.times-1, true)
		}
	}
	for _, block := range results {
		for offset := range block.offsets() {
			key, fields := block.row(offset)
			i := int(index.AddOne(&arena, record.NewText(key, 0)))
			if i == len(rows) {
				rows = append(rows, writtenRow{deleted: true})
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
	if err != nil {
		return nil, err
	}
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
	return rows, c.hold(len(data), len(rows))
}
