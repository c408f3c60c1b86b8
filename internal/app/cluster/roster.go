package cluster

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// The roster is kept in a lane of its own, in these tables. Files go in the lanes after it.
const (
	rosterLane  = 1
	filesTable  = "roster/files"
	itemsTable  = "roster/items"
	totalsTable = "roster/totals"
	totalsKey   = "totals"
)

// A roster is what the leader knows: each file's lane, and what has been handed out.
// It is saved before an item is queued, so that no two leaders give a file different lanes.
type roster struct {
	mu sync.Mutex
	totals
	files map[string]*member
	ties  map[tie]tied
	lanes map[int]*lane
	items map[int]*item // by lane
	// unplaced are the files without a lane, oldest first, and weight is their sum.
	unplaced []string
	weight   int64
	// waiting counts the files that are yet to be handed out.
	waiting Backlog
	due     map[string]time.Time
	listing uint32
	unsaved checkpoint.Delta
}

type totals struct {
	Items    uint64
	LastLane int
	// Sealed says that a replay's items are all done, and no more may follow.
	Sealed bool
}

type lane struct {
	members int
	// waiting are the members that go into the next item.
	waiting []string
	// redo asks for an item even if none is.
	redo bool
}

// A member is a path at which there is a file, or lately was.
type member struct {
	lane int // 0 until it has one
	// id is that of the file, and former that of the one before, which may yet turn up renamed.
	id, former uint64
	// version is the last that was seen, or 0 if the file has gone.
	version uint64
	listing uint32 // the last that showed it
	// stale has it handed out even if it has not changed.
	stale bool
	// since is when it last changed, and left since when workers have left it for later.
	since, left time.Time
	next        *filesource.Handed // nil unless it waits to be handed out
}

// A tie is what a new path may share with a member, so that it needs the same
// lane: the file itself, or the name from which both were rotated.
type tie struct {
	id   uint64
	name string
}

type tied struct{ lane, members int }

func newRoster() *roster {
	return &roster{
		totals: totals{LastLane: rosterLane}, files: map[string]*member{}, ties: map[tie]tied{}, lanes: map[int]*lane{},
		items: map[int]*item{}, due: map[string]time.Time{}, listing: 1, unsaved: checkpoint.Delta{},
	}
}

// loadItems reads all but the members.
func (r *roster) loadItems(ctx context.Context, store checkpoint.Store) error {
	return cmp.Or(store.Scan(ctx, totalsTable, func(_ string, value []byte) (err error) {
		r.totals, err = decode[totals](value)
		return err
	}), store.Scan(ctx, itemsTable, func(_ string, value []byte) error {
		it, err := decode[item](value)
		r.items[it.Lane] = &it
		return err
	}))
}

func (r *roster) load(ctx context.Context, store checkpoint.Store) error {
	return cmp.Or(r.loadItems(ctx, store), store.Scan(ctx, filesTable, func(path string, value []byte) error {
		var fields [4]uint64
		if _, err := binary.Decode(value, binary.LittleEndian, fields[:]); err != nil {
			return fmt.Errorf("the cluster's state: %w", checkpoint.ErrDamaged)
		}
		m := &member{lane: int(fields[0]), id: fields[1], former: fields[2], version: fields[3], stale: fields[3] == 0}
		r.files[path] = m
		r.count(path, m, 1)
		return nil
	}))
}

// note saves a member. version is the one that needs no further item, or 0.
func (r *roster) note(path string, m *member, version uint64) {
	value, _ := binary.Append(nil, binary.LittleEndian, []uint64{uint64(m.lane), m.id, m.former, version}) // numbers cannot fail
	r.unsaved.Put(filesTable, path, value)
}

func (r *roster) lane(number int) *lane {
	if r.lanes[number] == nil {
		r.lanes[number] = new(lane)
	}
	return r.lanes[number]
}

// count adds a member to its lane and its ties, or takes it away.
func (r *roster) count(path string, m *member, change int) {
	if m.lane == 0 {
		return
	}
	r.lane(m.lane).members += change
	own, _ := discover.Kin(path)
	for _, t := range []tie{{id: m.id}, {id: m.former}, {name: own}} {
		if t == (tie{}) || t.name == path {
			continue
		}
		was := r.ties[t]
		if r.ties[t] = (tied{cmp.Or(was.lane, m.lane), was.members + change}); r.ties[t].members == 0 {
			delete(r.ties, t)
		}
	}
}

// tiedLane returns the lane that a new path needs, or 0 if any will do.
func (r *roster) tiedLane(path string, m *member) int {
	named := func(name string) int {
		if relative := r.files[name]; relative != nil && relative.lane != 0 {
			return relative.lane
		}
		return r.ties[tie{name: name}].lane
	}
	own, first := discover.Kin(path)
	return cmp.Or(r.ties[tie{id: m.id}].lane, named(own), named(first))
}
