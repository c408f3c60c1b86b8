package cluster

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/filesource"
)

const (
	// maxItems is how many items are out before new files wait, and so how many
	// workers can be busy.
	maxItems = 256
	// An item's new files weigh this much together: more if there are many.
	minWeight, maxWeight = 16 << 20, 256 << 20
	// Beyond its size a file weighs what opening it costs.
	fileWeight, objectWeight = 16 << 10, 64 << 10
	// laneMembers is when a lane takes no more files but relatives. An item loads
	// its lane's state, so this keeps its cost from growing with history.
	laneMembers = 2000
	// itemBytes keeps an item within one message. A file takes its path and entryBytes.
	itemBytes, entryBytes = 256 << 10, 96
)

func weightOf(f *filesource.Handed) int64 {
	if f.Tag != "" {
		return f.Size + objectWeight
	}
	return f.Size + fileWeight
}

// deal makes items of the files that wait. They may be queued once unsaved is saved.
func (r *roster) deal(settle time.Duration) (items []*item, unsaved checkpoint.Delta) {
	r.mu.Lock()
	defer r.mu.Unlock()
	offer := func(number int) {
		if l := r.lane(number); r.items[number] == nil && (len(l.waiting) > 0 || l.redo) {
			items = append(items, r.newItem(number, settle))
		}
	}
	for number := range r.lanes {
		offer(number)
	}
	for number := rosterLane + 1; len(r.unplaced) > 0 && len(r.items) < maxItems; number++ {
		if r.items[number] == nil && r.lane(number).members < laneMembers {
			r.fill(number)
			offer(number)
		}
	}
	if len(items) > 0 {
		r.unsaved.Put(totalsTable, totalsKey, encode(r.totals))
	}
	unsaved, r.unsaved = r.unsaved, checkpoint.Delta{}
	return items, unsaved
}

// fill gives a lane an item's worth of new files.
func (r *roster) fill(number int) {
	room := min(max(r.weight/maxItems, minWeight), maxWeight)
	for l := r.lane(number); len(r.unplaced) > 0 && l.members < laneMembers; r.unplaced = r.unplaced[1:] {
		path := r.unplaced[0]
		m := r.files[path]
		if r.place(path, m, r.tiedLane(path, m)) {
			continue
		}
		if room -= weightOf(m.next); room < 0 && len(l.waiting) > 0 {
			return
		}
		r.place(path, m, number)
	}
}

// place gives a new file its lane, and reports whether that is one.
func (r *roster) place(path string, m *member, number int) bool {
	if number == 0 {
		return false
	}
	m.lane, r.weight, r.LastLane = number, r.weight-weightOf(m.next), max(r.LastLane, number)
	r.count(path, m, 1)
	r.lane(number).waiting = append(r.lane(number).waiting, path)
	return true
}

func (r *roster) newItem(number int, settle time.Duration) *item {
	r.Items++
	l, it := r.lane(number), &item{Lane: number, Number: r.Items}
	for size := 0; len(l.waiting) > 0 && size < itemBytes; l.waiting = l.waiting[1:] {
		m := r.files[l.waiting[0]]
		f := *r.takeNext(m)
		f.Quiet, f.Overdue = time.Since(m.since), !m.left.IsZero() && time.Since(m.left) >= settle
		it.Files, size = append(it.Files, f), size+len(f.Path)+entryBytes
		r.note(f.Path, m, f.Version)
		delete(r.due, f.Path)
	}
	l.redo, r.items[number] = false, it
	r.unsaved.Put(itemsTable, strconv.Itoa(number), encode(it))
	return it
}

// redo has lanes run again, except for those that are busy, which it returns.
func (r *roster) redo(lanes []int) (busy []int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, number := range lanes {
		if r.items[number] != nil {
			busy = append(busy, number)
		} else {
			r.lane(number).redo = true
		}
	}
	return busy
}

// outstanding returns the items that are out, and the files that are in none yet.
func (r *roster) outstanding() ([]*item, Backlog) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.items)), r.waiting
}
