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
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state/spill"
)

// Distinct keeps the first record with each key, given as 'a, b', or as '*' for the whole
// record. Unless within is 0, a key is forgotten that long after its record was passed on,
// by the wall clock. During a bounded run that clock stands still.
func Distinct(source string, within time.Duration, locale record.Locale) (Step, error) {
	if within < 0 {
		return Step{}, errors.New("--within must not be negative")
	}
	list, others, err := compileDistinctKey(source, locale)
	if err != nil {
		return Step{}, err
	}
	inputs := inputsOf(list)
	addKeys := func(w *workspace, block record.Block, out []keyedBlock) ([]keyedBlock, error) {
		if list == nil {
			return append(out, keyedBlock{block, w.Boxed(wholeRecords(&w.Arena, &block)), &w.Arena}), nil
		}
		columns, err := w.inputColumns(&block, inputs)
		if err != nil {
			return nil, err
		}
		block.Rows = withoutRepeats(&w.Arena, columns, block.Rows)
		joined := keys.Join(&w.Arena, w.vectors(columns, block.Rows), len(block.Rows))
		return append(out, keyedBlock{block, joined, &w.Arena}), nil
	}
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		s := &seenKeys{stage: stage, within: int64(within), now: time.Now().UnixNano(), memory: spill.Account{Stage: stage}}
		s.stored = spill.NewTable(stage, "keys")
		s.journal = newJournal(stage, s.read, s.loaded)
		return flow.Serial(visitBlocks(in, stage, expressionsOf(list), func() visitor[keyedBlock] { return addKeys }), s.step)
	}
	return Step{apply, plan.Step{Reads: plan.ReadsOf(expressionsOf(list), others), State: plan.Keys}}, nil
}

// compileDistinctKey returns the parts of a key, which are nil for the whole record, and what
// that means for the other fields.
func compileDistinctKey(source string, locale record.Locale) ([]expr.Named, plan.Others, error) {
	if strings.TrimSpace(source) == "*" {
		return nil, plan.ReadsOthers, nil
	}
	list, err := expr.CompileList(source, locale)
	return list, plan.PassesOthers, err
}

func wholeRecords(a *record.Arena, block *record.Block) []record.Value {
	objects, texts := block.NewJSONWriter(a, block.Rows), a.Values.Take(len(block.Rows))
	for i := range texts {
		texts[i] = record.NewText(a.Keep(objects.Append(a.Buffer(), i)), 0)
	}
	return texts
}

// A keyedBlock is a block with the key of each row, and the arena of the worker that is
// processing it.
type keyedBlock struct {
	record.Block
	keys  *record.Vector
	arena *record.Arena
}

// seenKeys is the state of a Distinct step. Its times are Unix nanoseconds.
type seenKeys struct {
	stage   *flow.Stage
	journal *journal
	memory  spill.Account
	arena   record.Arena

	table keys.Table
	saved int // keys from this id on are not saved yet

	within, now int64
	passed      []int64  // by key id, if within is set: when its last record was passed on
	renewed     []uint32 // saved keys that expired and have been passed on again
	lastExpiry  int64    // when dropExpired last looked for expired keys

	stored *spill.Table
	// spilled says that stored has all keys, and incomplete that table does not. staleJournal says
	// that the journal has yet to be emptied.
	spilled, incomplete, staleJournal bool
	// cacheKeys, unless 0, is the number of keys at which table is emptied.
	cacheKeys int
	wanted    [][]byte
	recalled  []int64
}

func (s *seenKeys) step(_ context.Context, in *flow.Batch[keyedBlock], out *flow.Batch[record.Block]) error {
	if s.within > 0 && s.stage.Pipeline().Endless() {
		s.now = time.Now().UnixNano()
	}
	for _, block := range in.Items {
		kept, err := s.filter(block.arena, block.keys)
		if err != nil {
			return err
		}
		for i, index := range kept {
			kept[i] = block.Rows[index]
		}
		block.Rows = kept
		out.Items = append(out.Items, block.Block)
		s.stage.Stats.Records.Add(int64(len(kept)))
	}
	if err := s.makeRoom(); err != nil || in.Barrier == nil {
		return err
	}
	s.journal.liveBytes = s.table.Size() / 2
	s.journal.save(s.dropExpired() || s.staleJournal, s.write)
	s.saved, s.renewed, s.staleJournal = s.table.Len(), nil, false
	s.stored.DropBefore(s.section(s.now - s.within))
	return s.stored.Save(in.Barrier) // the keys that it leaves hidden are in the cache
}

// filter adds keys, and returns the indexes of those that are new or had expired.
func (s *seenKeys) filter(a *record.Arena, values *record.Vector) (kept []uint32, err error) {
	known := s.table.Len()
	ids, kept := s.table.Add(a, values)
	var recalled []int64
	if s.incomplete {
		recalled, err = s.recall(known)
	}
	if s.within > 0 {
		// A key that was never passed on has the time 0, so it has expired.
		s.passed = append(s.passed, recalled...)
		s.passed = append(s.passed, make([]int64, s.table.Len()-len(s.passed))...)
		kept = s.renewExpired(a, ids)
	} else if s.incomplete {
		kept = slices.DeleteFunc(kept, func(i uint32) bool { return recalled[int(ids[i])-known] != 0 })
	}
	for i := 0; i < len(kept) && s.spilled; i++ {
		s.store(ids[kept[i]])
	}
	return kept, err
}

// renewExpired returns the indexes of the keys that had expired, and notes that they are passed on now.
func (s *seenKeys) renewExpired(a *record.Arena, ids []uint32) []uint32 {
	kept := a.Rows.Take(len(ids))[:0]
	for i, id := range ids {
		if !s.expired(id) {
			continue
		}
		if int(id) < s.saved {
			s.renewed = append(s.renewed, id)
		}
		s.passed[id], kept = s.now, append(kept, uint32(i))
	}
	return kept
}

func (s *seenKeys) expired(id uint32) bool {
	return s.passed[id] == 0 || s.now-s.passed[id] >= s.within
}

// dropExpired frees the expired keys and reports whether there were any. It rebuilds the
// table, so it does that at most four times per s.within.
func (s *seenKeys) dropExpired() bool {
	if s.within == 0 || s.now-s.lastExpiry < s.within/4 {
		return false
	}
	s.lastExpiry = s.now
	if len(s.passed) == 0 || s.now-slices.Min(s.passed) < s.within {
		return false
	}
	var table keys.Table
	var passed []int64
	for id := range uint32(len(s.passed)) {
		if !s.expired(id) {
			s.arena.Reset()
			table.AddOne(&s.arena, s.table.Key(id))
			passed = append(passed, s.passed[id])
		}
	}
	s.table, s.passed = table, passed
	return true
}

// write adds the journal entries. Each is a key and the time when its record was passed
// on, or 0 if keys never expire.
func (s *seenKeys) write(whole bool) {
	if s.spilled {
		return
	}
	add := func(id uint32) {
		s.journal.add(func(dst []byte) []byte {
			var passed int64
			if s.within > 0 {
				passed = s.passed[id]
			}
			return binary.AppendVarint(s.table.Key(id).AppendStored(dst), passed)
		})
	}
	if whole {
		s.saved, s.renewed = 0, nil
	}
	for _, id := range s.renewed {
		add(id)
	}
	for id := s.saved; id < s.table.Len(); id++ {
		add(uint32(id))
	}
}

func (s *seenKeys) read(r *varint.Reader) {
	s.arena.Reset()
	id, passed := s.table.AddOne(&s.arena, record.ReadValue(r)), r.Int()
	if s.within > 0 {
		s.passed = keys.GrowLen(s.passed, s.table.Len())
		s.passed[id] = passed
	}
}

func (s *seenKeys) loaded() error {
	s.saved, s.spilled, s.incomplete = s.table.Len(), !s.stored.Empty(), !s.stored.Empty()
	return s.makeRoom()
}
