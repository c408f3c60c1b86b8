package steps

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
)

// Sort orders the records of a bounded pipeline by keys given as 'a, -b', where a minus
// means descending. Ties keep their order. Unless limit is 0, it emits only the first
// limit records, and each worker holds about twice that many.
func Sort(source string, limit int, locale record.Locale) (Step, error) {
	if limit < 0 {
		return Step{}, errors.New("a limit must not be negative")
	}
	inputs, descending, err := compileOrder(source, locale)
	if err != nil {
		return Step{}, err
	}
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		s := &sorter{stage: stage, inputs: inputs, descending: descending, limit: limit, all: sortBuffer{memory: memoryAccount{stage: stage}}}
		s.journal = newJournal(stage, s.read, func() error {
			if stage.Pipeline().Endless() {
				return errors.New("--sort needs input that ends: use replay")
			}
			return s.all.account()
		})
		sorted := flow.Pipe(visitBlocks(in, stage, expressionsOfInputs(inputs), s.newWorker), s.step)
		return flow.Apply(sorted, newUnpacker)
	}
	return Step{apply, plan.Step{Reads: plan.ReadsOf(expressionsOfInputs(inputs), plan.PassesOthers), Limits: limit > 0, State: plan.Records, Order: plan.RestoresOrder}}, nil
}

var sqlOrder = regexp.MustCompile(`^\S+ (asc|desc|ASC|DESC)$`)

// A sorter is the state of a Sort step. It collects the workers' rows at each barrier, and
// sorts and emits them when the input ends.
type sorter struct {
	stage      *flow.Stage
	inputs     []input
	descending []bool
	limit      int

	headers headerSet
	workers []*sortWorker
	all     sortBuffer
	journal *journal
}

// A sortWorker copies the rows that one worker is given into a buffer.
type sortWorker struct {
	*sorter
	sortBuffer
	key, packed []byte
	keyEnds     []int
	// With a limit, only rows that sort before this key and position can still be emitted.
	worstKey      []byte
	worstPosition aggregate.Position
}

func (s *sorter) newWorker() visitor[none] {
	k := &sortWorker{sorter: s, sortBuffer: sortBuffer{memory: memoryAccount{stage: s.stage}}}
	s.workers = append(s.workers, k)
	return k.add
}

func (s *sortWorker) add(w *workspace, block record.Block, _ []none) ([]none, error) {
	columns, err := w.evaluate(&block, s.inputs)
	if err != nil {
		return nil, err
	}
	header := s.headers.of(&block)
	block.Rows = s.candidates(w, block.Rows, columns)
	if len(block.Rows) == 0 {
		return nil, nil
	}
	s.packed = packRows(record.Recycle(s.packed), &block, w.gather(block.Columns, block.Rows), s.key, s.keyEnds)
	s.push(&packedBlock{position: w.position, header: header, rows: len(block.Rows), data: bytes.Clone(s.packed)})
	if s.limit > 0 && s.rows/2 > s.limit {
		worst, position := s.trim(s.limit)
		s.worstKey, s.worstPosition = []byte(worst), position
	}
	return nil, s.account()
}

// candidates returns the rows that may still be among the first limit. It leaves their
// sort keys in s.key, and the end of each in s.keyEnds.
func (s *sortWorker) candidates(w *workspace, rows []uint32, columns [][]record.Value) []uint32 {
	kept, key, ends := w.Rows.Take(len(rows))[:0], record.Recycle(s.key), s.keyEnds[:0]
	winsTies := int(bit(w.position.Compare(s.worstPosition) < 0))
	for i, row := range rows {
		start := len(key)
		for c, column := range columns {
			key = column[i].AppendOrderKey(key, s.descending[c])
		}
		if s.worstKey != nil && bytes.Compare(key[start:], s.worstKey) >= winsTies {
			key = key[:start]
		} else {
			kept, ends = append(kept, row), append(ends, len(key))
		}
	}
	s.key, s.keyEnds = key, ends
	return kept
}

func (s *sorter) step(_ context.Context, in *flow.Batch[none], emit func(flow.Batch[sortedRows]) error) error {
	if in.Barrier == nil {
		return nil
	}
	saved := len(s.all.blocks)
	s.collect()
	trimmed := s.limit > 0 && s.all.rows > s.limit && (in.Barrier.Drained || s.all.rows/2 > s.limit)
	if trimmed {
		s.all.trim(s.limit)
	}
	if !in.Barrier.Drained {
		s.journal.save(trimmed, func(whole bool) {
			if whole {
				saved = 0
			}
			for _, p := range s.all.blocks[saved:] {
				s.journal.add(p.appendStored)
			}
		})
		return s.all.account()
	}
	s.journal.save(true, func(bool) {})
	if err := s.all.account(); err != nil {
		return err
	}
	return s.emitAll(emit)
}

// collect moves the workers' rows to the end of s.all, in reading order.
func (s *sorter) collect() {
	var blocks []*packedBlock
	for _, k := range s.workers {
		blocks = append(blocks, k.blocks...)
		k.sortBuffer = sortBuffer{memory: k.memory}
		_ = k.account() // releasing memory cannot fail
	}
	sortByPosition(blocks)
	for _, p := range blocks {
		p.position = aggregate.Position{} // from here on, the index in s.all gives the order
		s.all.push(p)
	}
}

func (s *sorter) emitAll(emit func(flow.Batch[sortedRows]) error) error {
	const batchBytes = 256 << 10
	all := &s.all
	s.stage.Stats.Records.Add(int64(all.rows))
	if all.rows == 0 {
		if s.headers.first == nil {
			return nil
		}
		return emit(flow.Batch[sortedRows]{Items: []sortedRows{{blocks: []*packedBlock{{header: s.headers.first}}}}})
	}
	rows := min(batchBytes/(all.bytes/all.rows)+1, blockRows)
	for some := range slices.Chunk(all.sorted(s.stage.Pipeline().Options().Workers), rows) {
		if err := emit(flow.Batch[sortedRows]{Items: []sortedRows{{all.blocks, some}}}); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) read(r *varint.Reader) {
	s.all.push(&packedBlock{header: s.headers.intern(r.Text()), rows: int(r.Uint()), data: []byte(r.Text())})
}
