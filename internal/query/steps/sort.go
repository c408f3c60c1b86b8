package steps

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state/extsort"
)

// Sort orders the records of a bounded pipeline by keys given as 'a, -b', where a minus
// means descending. Ties keep their order. Unless limit is 0, it emits only the first
// limit records, and holds about twice that many.
func Sort(source string, limit int, locale record.Locale) (Step, error) {
	if limit < 0 {
		return Step{}, errors.New("a limit must not be negative")
	}
	inputs, descending, err := compileOrder(source, locale)
	if err != nil {
		return Step{}, err
	}
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		s := newSorter(stage, inputs, descending, limit)
		return flow.Apply(s.sort.Apply(visitBlocks(in, stage, expressionsOfInputs(inputs), s.newWorker)), s.newUnpacker)
	}
	return Step{apply, plan.Step{Reads: plan.ReadsOf(expressionsOfInputs(inputs), plan.PassesOthers), Limits: limit > 0, State: plan.Records, Order: plan.RestoresOrder}}, nil
}

// A sorter turns records into the rows of an external sort, and back. A row's value is the number
// of its header, and then its packed fields.
type sorter struct {
	stage      *flow.Stage
	inputs     []input
	descending []bool
	sort       *extsort.Sort[extsort.Rows]
	// cutoff, unless nil, is a key that rows must sort before to be within the limit.
	cutoff atomic.Pointer[[]byte]

	headers headerSet
	// journal has the rows of a state of format 1, until the first checkpoint.
	journal *journal
}

func newSorter(stage *flow.Stage, inputs []input, descending []bool, limit int) *sorter {
	s := &sorter{stage: stage, inputs: inputs, descending: descending, sort: extsort.New(stage, extsort.RowFormat{})}
	s.sort.Limit = limit
	s.sort.OnCutoff = func(rows extsort.Rows, i int) {
		key, _ := rows.At(i)
		s.cutoff.Store(new(bytes.Clone(key)))
	}
	stage.OnRecovered(func(ctx context.Context) error {
		if stage.Pipeline().Endless() {
			return errors.New("--sort needs input that ends: use replay")
		}
		return s.headers.restore(ctx, stage)
	})
	s.journal = newJournal(stage, s.readFormat1, func() error { return nil })
	return s
}

// readFormat1 reads a header and its rows.
func (s *sorter) readFormat1(r *varint.Reader) {
	number := binary.AppendUvarint(nil, uint64(s.headers.intern(r.Text()).number))
	r.Uint() // how many there are
	var rows extsort.Rows
	for packed := (varint.Reader{Rest: r.Bytes()}); len(packed.Rest) > 0; {
		rows.Add(packed.Bytes(), slices.Concat(number, packed.Bytes()))
	}
	s.sort.Restored = append(s.sort.Restored, rows)
}

// A sortWorker packs the rows that one worker is given.
type sortWorker struct {
	*sorter
	// lists has one for each block of a batch.
	lists []extsort.Rows
	// keys has a row for each candidate, whose value is empty.
	keys     extsort.Rows
	sortKeys func(extsort.Rows) extsort.Rows
}

func (s *sorter) newWorker() visitor[extsort.Rows] {
	return (&sortWorker{sorter: s, sortKeys: extsort.RowFormat{}.NewSorter()}).pack
}

func (s *sortWorker) pack(w *workspace, block record.Block, out []extsort.Rows) ([]extsort.Rows, error) {
	columns, err := w.inputColumns(&block, s.inputs)
	if err != nil {
		return nil, err
	}
	number := uint64(s.headers.of(&block).number)
	s.makeKeys(w, w.vectors(columns, block.Rows), len(block.Rows))
	chosen := s.candidates(w)
	if len(chosen) == 0 {
		return out, nil
	}
	if len(chosen) < len(block.Rows) {
		block.Rows = record.Pick(&w.Rows, block.Rows, chosen)
	}
	s.lists = keys.GrowLen(s.lists, len(out)+1)
	rows, fields := &s.lists[len(out)], w.newPacker(&block)
	rows.Reset()
	for i, k := range chosen {
		rows.Data = fields.appendFields(binary.AppendUvarint(unchecked.Append(rows.Data, s.keys.Row(int(k))), number), i)
		rows.EndRow()
	}
	return append(out, *rows), nil
}

// makeKeys fills s.keys.
func (s *sortWorker) makeKeys(w *workspace, by []*record.Vector, rows int) {
	// Such a pipeline may read files at once, so ties need the order of their files.
	var file []byte
	if s.stage.Pipeline().Atomic() {
		file = binary.BigEndian.AppendUint64([]byte{0}, w.position.File)
		zeros := bits.LeadingZeros64(w.position.File) / 8
		file = file[zeros:]
		file[0] = byte(len(file))
	}
	s.keys.Reset()
	for i := range rows {
		key := s.keys.StartKey()
		for c, column := range by {
			key = column.AppendOrderKey(key, i, s.descending[c])
		}
		s.keys.EndKey(unchecked.Append(key, unchecked.String(file)))
		s.keys.EndRow()
	}
}

// candidates returns the indexes of the keys that may be within the limit, so that only their
// rows are packed.
func (s *sortWorker) candidates(w *workspace) []uint32 {
	chosen, limit := w.Sequence(s.keys.Len()), s.sort.Limit
	keep := func(bound []byte, ties int) {
		chosen = slices.DeleteFunc(chosen, func(i uint32) bool {
			key, _ := s.keys.At(int(i))
			return bytes.Compare(key, bound) >= ties
		})
	}
	if cutoff := s.cutoff.Load(); cutoff != nil {
		keep(*cutoff, 0) // it comes from an earlier batch, so it wins a tie
	}
	if limit > 0 && len(chosen)/4 > limit {
		sorted := s.sortKeys(s.keys)
		last, _ := sorted.At(limit - 1)
		keep(last, 1)
	}
	return chosen
}

func (s *sorter) newUnpacker() flow.Step[extsort.Rows, record.Block] {
	u := new(unpacker)
	return func(_ context.Context, in *flow.Batch[extsort.Rows], out *flow.Batch[record.Block]) error {
		u.reset()
		headers := s.headers.all()
		for _, rows := range in.Items {
			var last uint64
			for i := range rows.Len() {
				_, value := rows.At(i)
				number, size := binary.Uvarint(value)
				if len(u.rows) > 0 && number != last || len(u.rows) == blockRows {
					out.Items = append(out.Items, u.unpack(headers[last]))
				}
				u.rows, last = append(u.rows, unchecked.String(value[size:])), number
			}
			out.Items = append(out.Items, u.unpack(headers[last]))
		}
		if in.Barrier == nil {
			return nil
		}
		s.save(in.Barrier.Drained)
		if in.Barrier.Drained && len(headers) > 0 && s.stage.Stats.Records.Load() == 0 {
			out.Items = append(out.Items, u.unpack(headers[0])) // which gives an empty output its header
		}
		return nil
	}
}

// save saves the new headers, or deletes all once their rows have been emitted.
func (s *sorter) save(emitted bool) {
	s.journal.save(true, func(bool) {})
	if emitted {
		s.headers.unsave(s.stage)
	} else {
		s.headers.save(s.stage)
	}
}
