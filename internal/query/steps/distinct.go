package steps

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// Distinct keeps the first record with each key, given as 'a, b', or as '*' for
// the whole record. Unless within is 0, a key is forgotten that long after its
// record passed, on the wall clock. A bounded run takes no time on that clock.
func Distinct(source string, within time.Duration, locale record.Locale) (Step, error) {
	if within < 0 {
		return nil, errors.New("--within must not be negative")
	}
	var list []expr.Named
	if strings.TrimSpace(source) != "*" {
		var err error
		if list, err = expr.CompileList(source, locale); err != nil {
			return nil, err
		}
	}
	inputs := inputsOf(list)
	addKeys := func(w *workspace, block record.Block, out []keyed) ([]keyed, error) {
		columns, err := w.evaluate(&block, inputs)
		if err != nil {
			return nil, err
		}
		if list == nil {
			columns = append(columns, wholeRecords(&w.Arena, &block))
		}
		return append(out, keyed{block, keys.Join(&w.Arena, columns, len(block.Rows)), &w.Arena}), nil
	}
	return func(in record.Stream, stage *flow.Stage) record.Stream {
		s := &sieve{stage: stage, within: int64(within), now: time.Now().UnixNano(), memory: holding{stage: stage}}
		s.journal = newJournal(stage, s.read, s.loaded)
		return flow.Serial(visitBlocks(in, stage, expressionsOf(list), func() visitor[keyed] { return addKeys }), s.step)
	}, nil
}

func wholeRecords(a *record.Arena, block *record.Block) []record.Value {
	objects, texts := block.Objectify(a, block.Rows), a.Values.Take(len(block.Rows))
	for i := range texts {
		texts[i] = record.NewText(a.Keep(objects.Append(a.Buffer(), i)), 0)
	}
	return texts
}

// A keyed is a block with the key of each row, and the arena of the worker that carries it.
type keyed struct {
	record.Block
	keys  []record.Value
	arena *record.Arena
}

// A sieve is the keys that Distinct has seen. Times are Unix nanoseconds.
type sieve struct {
	stage   *flow.Stage
	journal *journal
	memory  holding
	arena   record.Arena

	seen  keys.Table
	saved int // keys from this id on are not saved yet

	within, now int64
	passed      []int64  // by key, if within is set: when its last record passed
	renewed     []uint32 // the saved keys that have passed again
	swept       int64
}

func (s *sieve) step(_ context.Context, in *flow.Batch[keyed], out *flow.Batch[record.Block]) error {
	if s.within > 0 && s.stage.Pipeline().Endless() {
		s.now = time.Now().UnixNano()
	}
	for _, block := range in.Items {
		kept := s.sift(block.arena, block.keys)
		for i, index := range kept {
			kept[i] = block.Rows[index]
		}
		block.Rows = kept
		out.Items = append(out.Items, block.Block)
		s.stage.Stats.Records.Add(int64(len(kept)))
	}
	if in.Barrier != nil {
		s.journal.save(s.sweep(), s.write)
		s.saved, s.renewed = s.seen.Len(), nil
	}
	return s.memory.set(s.seen.Size() + cap(s.passed)*8)
}

// sift returns the indexes of the keys that pass.
func (s *sieve) sift(a *record.Arena, values []record.Value) []uint32 {
	ids, fresh := s.seen.Add(a, values)
	if s.within == 0 {
		return fresh
	}
	kept := a.Rows.Take(len(ids))[:0]
	for i, id := range ids {
		switch {
		case int(id) == len(s.passed):
			s.passed = append(s.passed, s.now)
		case !s.expired(id):
			continue
		case int(id) < s.saved:
			s.renewed = append(s.renewed, id)
		}
		s.passed[id], kept = s.now, append(kept, uint32(i))
	}
	return kept
}

func (s *sieve) expired(id uint32) bool { return s.now-s.passed[id] >= s.within }

// sweep frees the expired keys, a few times in each span of within, and reports
// whether there were any.
func (s *sieve) sweep() bool {
	if s.within == 0 || s.now-s.swept < s.within/4 {
		return false
	}
	if s.swept = s.now; len(s.passed) == 0 || s.now-slices.Min(s.passed) < s.within {
		return false
	}
	var seen keys.Table
	var passed []int64
	for id := range uint32(len(s.passed)) {
		if !s.expired(id) {
			s.arena.Reset()
			seen.AddOne(&s.arena, s.seen.Key(id))
			passed = append(passed, s.passed[id])
		}
	}
	s.seen, s.passed = seen, passed
	return true
}

// An entry is a key, and when it passed or else 0.
func (s *sieve) write(whole bool) {
	add := func(id uint32) {
		s.journal.add(func(dst []byte) []byte {
			var passed int64
			if s.within > 0 {
				passed = s.passed[id]
			}
			return binary.AppendVarint(s.seen.Key(id).AppendStored(dst), passed)
		})
	}
	if whole {
		s.saved, s.renewed = 0, nil
	}
	for _, id := range s.renewed {
		add(id)
	}
	for id := s.saved; id < s.seen.Len(); id++ {
		add(uint32(id))
	}
}

func (s *sieve) read(r *varint.Reader) {
	s.arena.Reset()
	id, passed := s.seen.AddOne(&s.arena, record.ReadValue(r)), r.Int()
	if s.within > 0 {
		s.passed = keys.Grown(s.passed, s.seen.Len())
		s.passed[id] = passed
	}
}

func (s *sieve) loaded() error {
	s.saved = s.seen.Len()
	return s.memory.set(s.seen.Size() + cap(s.passed)*8)
}
