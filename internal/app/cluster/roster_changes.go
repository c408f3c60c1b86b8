package cluster

import (
	"strconv"

	"github.com/streamer/streamer/internal/filesource"
)

// add has some files wait for an item, each in place of any earlier version of it.
func (r *roster) add(changes []filesource.Change) {
	for _, change := range changes {
		m := r.files[change.Path]
		if m == nil && change.Version == 0 {
			r.assigner.Done(change.AssignedFile) // no lane knows it any more
			continue
		}
		if m == nil {
			m = new(member)
			r.files[change.Path] = m
		}
		if change.Version != 0 && m.id != change.ID {
			r.count(change.Path, m, -1)
			m.id, m.formerID = change.ID, m.id
			r.count(change.Path, m, 1)
		}
		r.setNext(m, &change.AssignedFile)
	}
}

func (r *roster) setNext(m *member, f *filesource.AssignedFile) {
	earlier := r.takeNext(m)
	m.next = f
	r.waiting.add(*f, 1)
	if m.lane == 0 {
		r.weight += weightOf(f)
	}
	switch {
	case earlier != nil:
	case m.lane != 0:
		r.lane(m.lane).waiting = append(r.lane(m.lane).waiting, f.Path)
	case !r.placeWithRelatives(f.Path, m):
		r.unplaced = append(r.unplaced, f.Path)
	}
}

// takeNext returns the version of a member that waits for an item, or nil, and ends its wait.
func (r *roster) takeNext(m *member) *filesource.AssignedFile {
	f := m.next
	if f == nil {
		return nil
	}
	m.next = nil
	r.waiting.add(*f, -1)
	if m.lane == 0 {
		r.weight -= weightOf(f)
	}
	return f
}

// finish takes a worker's report. The same report may come twice.
func (r *roster) finish(done report) {
	it := r.items[done.Lane]
	if it == nil || it.Number != done.Number {
		return
	}
	delete(r.items, done.Lane)
	r.touched[done.Lane] = true
	r.unsaved.Delete(itemsTable, strconv.Itoa(done.Lane))
	for path, pause := range done.Again {
		if m := r.files[path]; m != nil {
			r.assigner.Postpone(path, pause)
			r.saveMember(path, m, 0)
		}
	}
	for _, f := range it.Files {
		if _, again := done.Again[f.Path]; again {
			continue
		}
		if m := r.files[f.Path]; r.assigner.Done(f) && m.next == nil {
			r.count(f.Path, m, -1)
			delete(r.files, f.Path)
			r.unsaved.Delete(r.own(filesTable), f.Path)
		}
	}
}
