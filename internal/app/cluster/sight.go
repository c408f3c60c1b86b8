package cluster

import (
	"strconv"
	"time"

	"github.com/streamer/streamer/internal/filesource"
)

// wants reports whether a version of a file has to be handed out.
func (r *roster) wants(path string, version uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.files[path]
	if m == nil {
		return true
	}
	m.listing = r.listing
	return m.stale || m.version != version
}

// see takes what a lookout has found.
func (r *roster) see(sighting filesource.Sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range sighting.Files {
		r.seeFile(f)
	}
	for _, path := range sighting.Absent {
		r.seeGone(path)
	}
	if sighting.Listed == nil {
		return
	}
	for path, m := range r.files {
		if m.listing != r.listing && sighting.Listed(path) {
			r.seeGone(path)
		}
	}
	r.listing++
}

func (r *roster) seeFile(f filesource.Sighted) {
	m := r.files[f.Path]
	if m == nil {
		m = &member{listing: r.listing}
		r.files[f.Path] = m
	}
	if m.version != f.Version || m.since.IsZero() {
		m.since = f.Since
	}
	if m.id != f.ID {
		r.count(f.Path, m, -1)
		m.id, m.former = f.ID, m.id
		r.count(f.Path, m, 1)
	}
	r.await(m, &f.Handed)
}

// seeGone tells a file's lane, which has to start forgetting it.
func (r *roster) seeGone(path string) {
	if m := r.files[path]; m != nil && (m.version != 0 || m.stale) {
		r.await(m, &filesource.Handed{Path: path})
	}
}

// await has a version of a file wait for an item, in place of any earlier one.
func (r *roster) await(m *member, f *filesource.Handed) {
	earlier := r.takeNext(m)
	m.next, m.version, m.stale = f, f.Version, false
	r.waiting.add(*f, 1)
	if m.lane == 0 {
		r.weight += weightOf(f)
	}
	switch {
	case earlier != nil:
	case m.lane != 0:
		r.lane(m.lane).waiting = append(r.lane(m.lane).waiting, f.Path)
	case !r.place(f.Path, m, r.tiedLane(f.Path, m)):
		r.unplaced = append(r.unplaced, f.Path)
	}
}

func (r *roster) takeNext(m *member) (f *filesource.Handed) {
	if f, m.next = m.next, nil; f != nil {
		if r.waiting.add(*f, -1); m.lane == 0 {
			r.weight -= weightOf(f)
		}
	}
	return f
}

// finish takes a worker's report. It may come twice.
func (r *roster) finish(done report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	it := r.items[done.Lane]
	if it == nil || it.Number != done.Number {
		return
	}
	delete(r.items, done.Lane)
	r.unsaved.Delete(itemsTable, strconv.Itoa(done.Lane))
	now := time.Now()
	for path, pause := range done.Again {
		if m := r.files[path]; m != nil {
			r.due[path] = now.Add(pause)
			r.note(path, m, 0)
			if m.left.IsZero() {
				m.left = now
			}
		}
	}
	for _, f := range it.Files {
		m := r.files[f.Path]
		if _, again := done.Again[f.Path]; again {
			continue
		}
		if m.left = (time.Time{}); m.version == 0 && f.Version == 0 && m.next == nil {
			r.count(f.Path, m, -1)
			delete(r.files, f.Path)
			delete(r.due, f.Path)
			r.unsaved.Delete(filesTable, f.Path)
		}
	}
}

// takeDue returns the paths that workers have asked to be looked at by now.
func (r *roster) takeDue(now time.Time) (paths []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for path, due := range r.due {
		if !now.Before(due) {
			delete(r.due, path)
			paths, r.files[path].stale = append(paths, path), true
		}
	}
	return paths
}
