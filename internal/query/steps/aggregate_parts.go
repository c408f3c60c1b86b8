package steps

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/state/spill"
)

const (
	// storeKey is where a groupStore saves its storeState, and sectionPrefix starts the keys of its notes.
	storeKey      = "\x00groups"
	sectionPrefix = "\x00section "
)

// A groupStore holds a keeper's groups that have outgrown memory. The value of a key is a list of
// parts, each of which is the state of some of its records. So more records are added without a
// read, and the parts are merged only when the group is due.
type groupStore struct {
	*aggregator
	table  *spill.Table
	sorter *spill.Sorter
	// notes has a number of the keeper's for each section that is in use.
	notes map[int64]int64
	state storeState
	// layouts are state.Layouts, compiled. The last is the present one.
	layouts []*compiledAggregation
	changed bool
	scratch []byte
}

type storeState struct {
	// Next is the ordinal of the next group.
	Next    uint64
	Layouts []string
}

// A part is the state of some of a group's records.
type part struct {
	// ordinal orders the groups by their first records.
	ordinal uint64
	layout  int
	// fresh says that no emitted result has these records yet.
	fresh bool
	// times is how often the group had been written.
	times  uint32
	states []byte
}

func newGroupStore(a *aggregator) *groupStore {
	s := &groupStore{aggregator: a, table: spill.NewTable(a.stage, "groups"), sorter: spill.NewSorter(a.stage), notes: map[int64]int64{}}
	a.stage.OnRecovered(func(ctx context.Context) error {
		if err := s.load(ctx); err != nil {
			return fmt.Errorf("the saved state of step %q: %w", a.stage.ID(), err)
		}
		return nil
	})
	return s
}

func (s *groupStore) load(ctx context.Context) error {
	saved, err := s.stage.Get(ctx, storeKey)
	if err != nil {
		return err
	}
	if saved != nil && json.Unmarshal(saved, &s.state) != nil {
		return checkpoint.ErrDamaged
	}
	if n := len(s.state.Layouts); n == 0 || s.state.Layouts[n-1] != s.compiled.layout() {
		s.state.Layouts, s.changed = append(s.state.Layouts, s.compiled.layout()), saved != nil
	}
	for _, layout := range s.state.Layouts {
		compiled, err := s.compiled.withLayout(layout)
		if err != nil {
			return err
		}
		s.layouts = append(s.layouts, compiled)
	}
	if saved == nil {
		return nil
	}
	return s.stage.Scan(ctx, func(key string, value []byte) error {
		name, ok := strings.CutPrefix(key, sectionPrefix)
		if !ok {
			return nil
		}
		section, err := strconv.ParseInt(name, 10, 64)
		s.notes[section], _ = binary.Varint(value)
		return err
	})
}

func (s *groupStore) has(section int64) bool {
	_, ok := s.notes[section]
	return ok
}

func (s *groupStore) setNote(section, note int64) {
	if old, ok := s.notes[section]; !ok || old != note {
		s.notes[section], s.changed = note, true
		s.stage.Put(sectionPrefix+strconv.FormatInt(section, 10), binary.AppendVarint(nil, note))
	}
}

func (s *groupStore) deleteNote(section int64) {
	delete(s.notes, section)
	s.stage.Delete(sectionPrefix + strconv.FormatInt(section, 10))
}

func (s *groupStore) checkpoint(barrier *flow.Barrier) error {
	if s.changed {
		encoded, _ := json.Marshal(s.state) // numbers and strings cannot fail
		s.stage.Put(storeKey, encoded)
	}
	s.changed, s.spilled = false, len(s.notes) > 0
	return s.table.Checkpoint(barrier)
}

// appendPart appends a part whose states have the present layout.
func (s *groupStore) appendPart(dst []byte, p part) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, p.ordinal), uint64(len(s.layouts)-1)<<1|uint64(bit(p.fresh)))
	return varint.AppendSized(binary.AppendUvarint(dst, uint64(p.times)), p.states)
}

func readPart(r *varint.Reader) part {
	ordinal, flags := r.Uint(), r.Uint()
	return part{ordinal, int(flags >> 1), flags&1 == 1, uint32(r.Uint()), r.Bytes()}
}

// A partDecoder decodes parts into a table for each layout. Each is to go into a group of some other table.
type partDecoder struct {
	layouts []*compiledAggregation
	tables  []*groupTable
	into    [][]uint32
}

func (s *groupStore) newDecoder() *partDecoder {
	return &partDecoder{s.layouts, make([]*groupTable, len(s.layouts)), make([][]uint32, len(s.layouts))}
}

// add decodes a part. It returns the table and the id that it has got, and what follows its states.
func (d *partDecoder) add(p part, into uint32) (*groupTable, uint32, varint.Reader) {
	if d.tables[p.layout] == nil {
		d.tables[p.layout] = d.layouts[p.layout].newGroupTable()
	}
	g, id, r := d.tables[p.layout], uint32(len(d.into[p.layout])), varint.Reader{Rest: p.states}
	d.into[p.layout] = append(d.into[p.layout], into)
	g.growStates(int(id) + 1)
	g.decodeStates(&r, id)
	return g, id, r
}

// mergeInto merges the parts into their groups, those of older layouts first.
func (d *partDecoder) mergeInto(g *groupTable) {
	for layout, parts := range d.tables {
		if parts == nil {
			continue
		}
		// It goes through each later layout, so that a result that was removed and added again starts empty.
		for later := layout + 1; later < len(d.layouts); later++ {
			d.layouts[later].adopt(parts, d.layouts[later-1])
			parts.growStates(len(d.into[layout]))
		}
		g.merge(d.into[layout], parts, sequence(len(d.into[layout])))
	}
}
