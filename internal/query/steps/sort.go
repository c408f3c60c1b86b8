package steps

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/fold"
)

// Sort orders the records of a bounded pipeline by keys given as 'a, -b', where
// a minus means descending. Ties keep their order. Unless limit is 0 it emits
// only that many, and holds hardly more.
func Sort(source string, limit int, locale record.Locale) (Step, error) {
	if limit < 0 {
		return nil, errors.New("a limit must not be negative")
	}
	var list []expr.Named
	var descending []bool
	for _, item := range expr.SplitList(source) {
		text, minus := strings.CutPrefix(strings.TrimSpace(item), "-")
		if sqlOrder.MatchString(text) {
			return nil, errors.New("write -NAME to sort in descending order, and NAME to sort in ascending order")
		}
		named, err := expr.CompileList(strings.TrimPrefix(text, "+"), locale)
		if err != nil {
			return nil, err
		}
		list, descending = append(list, named...), append(descending, minus)
	}
	inputs := inputsOf(list)
	for i := range inputs {
		inputs[i].convert = fold.Rank
	}
	return func(in record.Stream, stage *flow.Stage) record.Stream {
		s := &sorter{stage: stage, inputs: inputs, descending: descending, limit: limit, all: pile{memory: holding{stage: stage}}}
		s.journal = newJournal(stage, s.read, func() error {
			if stage.Pipeline().Endless() {
				return errors.New("--sort needs input that ends: use replay")
			}
			return s.all.hold()
		})
		sorted := flow.Pipe(visitBlocks(in, stage, expressionsOf(list), s.newStacker), s.step)
		return flow.Apply(sorted, newUnpacker)
	}, nil
}

var sqlOrder = regexp.MustCompile(`^\S+ (asc|desc|ASC|DESC)$`)

// A sorter collects the workers' piles at each barrier, and emits them at the end.
type sorter struct {
	stage      *flow.Stage
	inputs     []input
	descending []bool
	limit      int

	shapes   shapes
	stackers []*stacker
	all      pile
	journal  *journal
}

// A stacker packs the rows that one worker is given.
type stacker struct {
	*sorter
	pile
	key, packed []byte
	keyEnds     []int
	// Only rows that come before this key and place can be among the first limit.
	worstKey   []byte
	worstPlace fold.Place
}

func (s *sorter) newStacker() visitor[none] {
	k := &stacker{sorter: s, pile: pile{memory: holding{stage: s.stage}}}
	s.stackers = append(s.stackers, k)
	return k.add
}

func (s *stacker) add(w *workspace, block record.Block, _ []none) ([]none, error) {
	columns, err := w.evaluate(&block, s.inputs)
	if err != nil {
		return nil, err
	}
	shape := s.shapes.of(&block)
	if block.Rows = s.contenders(w, block.Rows, columns); len(block.Rows) == 0 {
		return nil, nil
	}
	s.packed = packRows(record.Recycle(s.packed), &block, w.gather(block.Columns, block.Rows), s.key, s.keyEnds)
	s.push(&pack{place: w.place, shape: shape, rows: len(block.Rows), data: bytes.Clone(s.packed)})
	if s.limit > 0 && s.rows/2 > s.limit {
		worst, place := s.trim(s.limit)
		s.worstKey, s.worstPlace = []byte(worst), place
	}
	return nil, s.hold()
}

// contenders returns the rows that may be emitted, and leaves their keys in s.key.
func (s *stacker) contenders(w *workspace, rows []uint32, columns [][]record.Value) []uint32 {
	kept, key, ends := w.Rows.Take(len(rows))[:0], record.Recycle(s.key), s.keyEnds[:0]
	winsTies := int(bit(w.place.Compare(s.worstPlace) < 0))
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

func (s *sorter) step(_ context.Context, in *flow.Batch[none], emit func(flow.Batch[ranking]) error) error {
	if in.Barrier == nil {
		return nil
	}
	saved := len(s.all.packs)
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
			for _, p := range s.all.packs[saved:] {
				s.journal.add(p.appendStored)
			}
		})
		return s.all.hold()
	}
	s.journal.save(true, func(bool) {})
	if err := s.all.hold(); err != nil {
		return err
	}
	return s.emitAll(emit)
}

// collect moves the workers' packs, in order, to the end of all.
func (s *sorter) collect() {
	var packs []*pack
	for _, k := range s.stackers {
		packs = append(packs, k.packs...)
		k.pile = pile{memory: k.memory}
		_ = k.hold() // only growth fails
	}
	sortPacks(packs)
	for _, p := range packs {
		p.place = fold.Place{} // their order in all is what counts from here on
		s.all.push(p)
	}
}

func (s *sorter) emitAll(emit func(flow.Batch[ranking]) error) error {
	const batchBytes = 256 << 10
	all := &s.all
	if s.stage.Stats.Records.Add(int64(all.rows)); all.rows == 0 {
		if s.shapes.first == nil {
			return nil
		}
		return emit(flow.Batch[ranking]{Items: []ranking{{packs: []*pack{{shape: s.shapes.first}}}}})
	}
	rows := min(batchBytes/(all.bytes/all.rows)+1, blockRows)
	for some := range slices.Chunk(all.sorted(s.stage.Pipeline().Options().Workers), rows) {
		if err := emit(flow.Batch[ranking]{Items: []ranking{{all.packs, some}}}); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) read(r *varint.Reader) {
	s.all.push(&pack{shape: s.shapes.intern(r.Text()), rows: int(r.Uint()), data: []byte(r.Text())})
}
