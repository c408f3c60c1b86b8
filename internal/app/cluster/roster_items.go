package cluster

import (
	"maps"
	"slices"
	"strconv"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/filesource"
)

const (
	// maxItems is how many items may be out before new files wait. It is also the most
	// workers that can be busy.
	maxItems = 256
	// An item's new files weigh between these two together, and more the more files wait.
	minWeight, maxWeight = 16 << 20, 256 << 20
	// A file's weight is its size, plus this much for the cost of opening it.
	fileWeight, objectWeight = 16 << 10, 64 << 10
	// itemBytes keeps an item within one message. A file takes its path and entryBytes.
	itemBytes, entryBytes = 256 << 10, 96
)

func weightOf(f *filesource.AssignedFile) int64 {
	if f.Tag != "" {
		return f.Size + objectWeight
	}
	return f.Size + fileWeight
}

// newItems makes items of the files that wait. They may be queued once unsaved is saved.
func (r *roster) newItems(round uint64) (items []*item, unsaved checkpoint.Delta) {
	offer := func(number int) {
		if l := r.lane(number); r.items[number] == nil && l.wantsItem() && !l.shelved {
			items = append(items, r.newItem(number, round))
		}
	}
	for number := range r.lanes {
		offer(number)
	}
	for number := firstLaneOf(r.input); len(r.unplaced) > 0 && len(r.items) < maxItems; number++ {
		if l := r.lane(number); r.items[number] == nil && !l.shelved && len(l.members) < r.laneMembers {
			r.fill(number)
			offer(number)
		}
	}
	if len(items) > 0 {
		r.unsaved.Put(totalsTable, r.own(totalsKey), encode(r.totals))
	}
	unsaved, r.unsaved = r.unsaved, checkpoint.Delta{}
	return items, unsaved
}

// fill gives a lane an item's worth of new files.
func (r *roster) fill(number int) {
	room := min(max(r.weight/maxItems, minWeight), maxWeight)
	for l := r.lane(number); len(r.unplaced) > 0 && len(l.members) < r.laneMembers; r.unplaced = r.unplaced[1:] {
		path := r.unplaced[0]
		m := r.files[path]
		if r.placeWithRelatives(path, m) {
			continue
		}
		room -= weightOf(m.next)
		if room < 0 && len(l.waiting) > 0 {
			return
		}
		r.place(path, m, number)
	}
}

// place gives a new file its lane, for good.
func (r *roster) place(path string, m *member, number int) {
	m.lane, r.weight, r.LastLane = number, r.weight-weightOf(m.next), max(r.LastLane, number)
	r.count(path, m, 1)
	r.lane(number).waiting = append(r.lane(number).waiting, path)
}

func (r *roster) newItem(number int, round uint64) *item {
	r.Items++
	l, it := r.lane(number), &item{Lane: number, Number: r.Items, Round: round}
	for size := 0; len(l.waiting) > 0 && size < itemBytes; l.waiting = l.waiting[1:] {
		m := r.files[l.waiting[0]]
		f := r.assigner.Assign(*r.takeNext(m))
		it.Files, size = append(it.Files, f), size+len(f.Path)+entryBytes
		r.saveMember(f.Path, m, f.Version)
	}
	l.redo, r.items[number] = false, it
	r.unsaved.Put(itemsTable, strconv.Itoa(number), encode(it))
	return it
}

// redo has those of some lanes that are its own run again. It returns those that cannot, because they are busy.
func (r *roster) redo(lanes []int) (busy []int) {
	for _, number := range lanes {
		switch {
		case inputOf(number) != r.input:
		case r.items[number] != nil:
			busy = append(busy, number)
		default:
			r.lane(number).redo = true
		}
	}
	return busy
}

// outstanding returns the items that are out, and the files that are in none yet.
func (r *roster) outstanding() ([]*item, Backlog) {
	return slices.Collect(maps.Values(r.items)), r.waiting
}
