package cluster

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/filesink/spool"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// The rosters are kept in these tables of rosterLane. Those of the inputs after the first add their
// number to filesTable and to totalsKey.
const (
	filesTable  = "roster/files"
	itemsTable  = "roster/items"
	totalsTable = "roster/totals"
	totalsKey   = "totals"
)

// A roster is what the leader knows of one input: each file's lane, and which items are out.
// It is saved before an item is queued, so that no two leaders give a file different lanes.
type roster struct {
	input    int
	assigner *filesource.Assigner
	store    checkpoint.Store
	blobs    *spool.Spool // of the shelved lanes
	// laneMembers is the size from which a lane takes only relatives of its files. An item loads
	// its lane's state, so this keeps its cost from growing with history.
	laneMembers int

	totals
	files map[string]*member
	// relations has the lane of each file ID and rotation group.
	relations map[relation]relatives
	// shelvedRelations is relations for the shelved lanes, by hash.
	shelvedRelations map[uint64]int32
	lanes            map[int]*lane
	// touched has the lanes that may be ready to be shelved.
	touched map[int]bool
	items   map[int]*item // by lane
	// unplaced are the files without a lane, oldest first, and weight is their sum.
	unplaced []string
	weight   int64
	// waiting counts the files that are in no item yet.
	waiting Backlog
	unsaved checkpoint.Delta
}

type totals struct {
	Items    uint64
	LastLane int
	// Sealed says that a replay's items are all done, and no more may follow.
	Sealed bool
	// Rounds counts the rounds that are complete.
	Rounds uint64
}

type lane struct {
	members map[string]bool
	// waiting are the members that go into the next item.
	waiting []string
	// redo asks for an item even if no member waits.
	redo bool
	// A lane that is not shelved stays so until the assigner has made keepUntil complete listings.
	shelved   bool
	keepUntil int
}

func (l *lane) wantsItem() bool { return len(l.waiting) > 0 || l.redo }

// A member is a path at which there is a file, or lately was.
type member struct {
	lane int // 0 until it has one
	// id is the ID of the file. formerID is that of the one before it, which may yet turn up renamed.
	id, formerID uint64
	// next is the version that waits for an item, if any.
	next *filesource.AssignedFile
}

// A relation is what a new path may share with a member, so that it needs the same
// lane: the file's ID, or the name from which both were rotated.
type relation struct {
	id   uint64
	name string
}

// relatives counts the members that have a relation, and holds their lane.
type relatives struct{ lane, members int }

// newRoster returns an empty roster. Only loadItems works without an assigner.
func newRoster(input int, assigner *filesource.Assigner, store checkpoint.Store) *roster {
	return &roster{
		input: input, assigner: assigner, store: store, laneMembers: 2000, shelvedRelations: map[uint64]int32{}, touched: map[int]bool{},
		totals: totals{LastLane: firstLaneOf(input) - 1}, files: map[string]*member{}, relations: map[relation]relatives{},
		lanes: map[int]*lane{}, items: map[int]*item{}, unsaved: checkpoint.Delta{},
	}
}

// own returns the name of a table or key for this roster's input.
func (r *roster) own(name string) string {
	if r.input == 0 {
		return name
	}
	return name + strconv.Itoa(r.input)
}

// usedLanes returns the lanes that have had files.
func (r *roster) usedLanes() (lanes []int) {
	for lane := firstLaneOf(r.input); lane <= r.LastLane; lane++ {
		lanes = append(lanes, lane)
	}
	return lanes
}

// loadItems reads all but the members.
func (r *roster) loadItems(ctx context.Context) error {
	saved, err := r.store.Get(ctx, totalsTable, r.own(totalsKey))
	if saved != nil {
		r.totals, err = decode[totals](saved)
	}
	return cmp.Or(err, r.store.Scan(ctx, itemsTable, func(_ string, value []byte) error {
		it, err := decode[item](value)
		if inputOf(it.Lane) == r.input {
			r.items[it.Lane] = &it
		}
		return err
	}))
}

func (r *roster) load(ctx context.Context) error {
	return cmp.Or(r.loadItems(ctx), r.loadShelves(ctx), r.store.Scan(ctx, r.own(filesTable), r.restore))
}

// restore adds a member from its row of filesTable.
func (r *roster) restore(path string, value []byte) error {
	m, version, err := parseMember(value)
	if err == nil {
		r.assigner.Restore(path, version)
		r.files[path], r.touched[m.lane] = m, true
		r.count(path, m, 1)
	}
	return err
}

func parseMember(value []byte) (m *member, version uint64, err error) {
	var fields [4]uint64
	if _, err := binary.Decode(value, binary.LittleEndian, fields[:]); err != nil {
		return nil, 0, errDamagedState
	}
	return &member{lane: int(fields[0]), id: fields[1], formerID: fields[2]}, fields[3], nil
}

// saveMember adds a member to the next save. version is the one that needs no further item, or 0.
func (r *roster) saveMember(path string, m *member, version uint64) {
	value, _ := binary.Append(nil, binary.LittleEndian, []uint64{uint64(m.lane), m.id, m.formerID, version}) // numbers cannot fail
	r.unsaved.Put(r.own(filesTable), path, value)
}

func (r *roster) lane(number int) *lane {
	if r.lanes[number] == nil {
		r.lanes[number] = new(lane)
	}
	return r.lanes[number]
}

// count adds a member to the counts of its lane and its relations, or takes it away.
func (r *roster) count(path string, m *member, change int) {
	if m.lane == 0 {
		return
	}
	switch l := r.lane(m.lane); {
	case change < 0:
		delete(l.members, path)
	case l.members == nil:
		l.members = map[string]bool{path: true}
	default:
		l.members[path] = true
	}
	for _, key := range relationsOf(path, m) {
		was := r.relations[key]
		r.relations[key] = relatives{cmp.Or(was.lane, m.lane), was.members + change}
		if was.members+change == 0 {
			delete(r.relations, key)
		}
	}
}

func relationsOf(path string, m *member) []relation {
	own, _ := discover.RotationGroups(path)
	all := []relation{{id: m.id}, {id: m.formerID}, {name: own}}
	return slices.DeleteFunc(all, func(key relation) bool { return key == (relation{}) || key.name == path })
}

// laneOf returns the lane of the members that have a relation, or 0.
func (r *roster) laneOf(key relation) int {
	return cmp.Or(r.relations[key].lane, int(r.shelvedRelations[key.hash()]))
}

// placeWithRelatives gives a new file the lane of the files that it may be a rotation
// or a new name of. It reports whether there are any.
func (r *roster) placeWithRelatives(path string, m *member) bool {
	named := func(name string) int {
		if relative := r.files[name]; relative != nil && relative.lane != 0 {
			return relative.lane
		}
		return cmp.Or(r.assigner.ShelfOf(name), r.laneOf(relation{name: name}))
	}
	own, first := discover.RotationGroups(path)
	number := cmp.Or(r.laneOf(relation{id: m.id}), named(own), named(first))
	if number != 0 {
		r.place(path, m, number)
	}
	return number != 0
}
