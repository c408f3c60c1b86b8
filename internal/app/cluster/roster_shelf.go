package cluster

import (
	"context"
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/s2"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/filesink/spool"
	"github.com/streamer/streamer/internal/filesource"
)

// A full lane whose files are all done is shelved: its members move from memory, and from filesTable,
// to a blob. It is fetched back when one of them changes or goes, or a relative of one turns up.
// So the leader holds the paths only of the lanes that are in use.

// shelvesTable has the spool.Segment of each shelved lane. Its content is the lane's rows of filesTable.
const shelvesTable = "roster/shelves"

// rows are some values of filesTable, by path.
type rows map[string][]byte

func (r rows) versions() map[string]uint64 {
	versions := make(map[string]uint64, len(r))
	for path, value := range r {
		_, versions[path], _ = parseMember(value) // restore has parsed it
	}
	return versions
}

func (k relation) hash() uint64 { return xxhash.Sum64(binary.AppendUvarint([]byte(k.name), k.id)) }

// loadShelves takes the fingerprints of the shelved lanes, one at a time.
func (r *roster) loadShelves(ctx context.Context) error {
	r.blobs = spool.New(r.store, r.own(shelvesTable))
	var segments []spool.Segment
	err := r.store.Scan(ctx, r.own(shelvesTable), func(key string, _ []byte) error {
		number, _ := strconv.Atoi(key) // any other key has no shelf
		segment, members, err := r.readShelf(ctx, number)
		if err != nil {
			return err
		}
		for path, value := range members {
			if err := r.restore(path, value); err != nil {
				return err
			}
		}
		segments = append(segments, segment)
		if !r.forget(number, members) {
			return errDamagedState // it was shelved beside the same others
		}
		return nil
	})
	if err != nil || r.store.Owner().Epoch == 1 {
		return err
	}
	return r.blobs.Sweep(ctx, segments...)
}

func (r *roster) readShelf(ctx context.Context, number int) (segment spool.Segment, members rows, err error) {
	saved, err := r.store.Get(ctx, r.own(shelvesTable), strconv.Itoa(number))
	if err == nil {
		segment, err = decode[spool.Segment](saved)
	}
	if err != nil {
		return segment, nil, err
	}
	blob, err := r.blobs.Open(ctx, segment)
	if err != nil {
		return segment, nil, err
	}
	defer blob.Close()
	packed, err := io.ReadAll(blob)
	if err != nil {
		return segment, nil, err
	}
	content, err := s2.Decode(nil, packed)
	in, members := varint.Reader{Rest: content}, rows{}
	for len(in.Rest) > 0 {
		path := string(in.Bytes())
		members[path] = in.Bytes()
	}
	if err != nil || in.Damaged {
		err = errDamagedState
	}
	return segment, members, err
}

// forget leaves only fingerprints of a lane's members, unless the assigner still needs one of them.
func (r *roster) forget(number int, members rows) bool {
	if !r.assigner.Shelve(number, members.versions()) {
		return false
	}
	for path := range members {
		m := r.files[path]
		for _, key := range relationsOf(path, m) {
			r.shelvedRelations[key.hash()] = int32(number)
		}
		r.count(path, m, -1)
		delete(r.files, path)
	}
	*r.lane(number) = lane{shelved: true}
	return true
}

// shelve shelves the lanes that are ready for it. All changes to the roster must have been saved.
func (r *roster) shelve(ctx context.Context) error {
	for number := range r.touched {
		l := r.lane(number)
		if len(l.members) < r.laneMembers || r.items[number] != nil || l.wantsItem() {
			delete(r.touched, number)
		} else if r.assigner.Listings() >= l.keepUntil {
			delete(r.touched, number)
			if err := r.shelveLane(ctx, number); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *roster) shelveLane(ctx context.Context, number int) (err error) {
	members, delta := rows{}, checkpoint.Delta{}
	var content []byte
	for _, path := range slices.Sorted(maps.Keys(r.lane(number).members)) {
		members[path], err = r.store.Get(ctx, r.own(filesTable), path)
		if members[path] == nil {
			return err
		}
		content = varint.AppendSized(varint.AppendSized(content, path), members[path])
		delta.Delete(r.own(filesTable), path)
	}
	if !r.forget(number, members) {
		return nil
	}
	blob := r.blobs.NewWriter(ctx)
	if _, err := blob.Write(s2.Encode(nil, content)); err != nil { //nolint:staticcheck // its successor would be one more module
		return err
	}
	if err := blob.Spill(); err != nil {
		return err
	}
	segment, err := blob.Seal()
	if err != nil {
		return err
	}
	delta.Put(r.own(shelvesTable), strconv.Itoa(number), encode(segment))
	// A leader that knows of no shelves cannot read these totals, and so stops.
	delta.Put(totalsTable, r.own(totalsKey), encode(r.totals))
	return r.store.Save(ctx, delta)
}

// unshelve fetches a lane's members back, if it is shelved.
func (r *roster) unshelve(ctx context.Context, number int) error {
	l := r.lanes[number]
	if l == nil || !l.shelved {
		return nil
	}
	segment, members, err := r.readShelf(ctx, number)
	if err != nil {
		return err
	}
	r.assigner.Unshelve(number, members.versions())
	// It takes two complete listings to find which of its files have gone.
	l.shelved, l.keepUntil, r.touched[number] = false, r.assigner.Listings()+2, true
	delta := checkpoint.Delta{}
	for path, value := range members {
		m, _, _ := parseMember(value) // restore has parsed it
		r.files[path] = m
		r.count(path, m, 1)
		for _, key := range relationsOf(path, m) {
			if r.shelvedRelations[key.hash()] == int32(number) {
				delete(r.shelvedRelations, key.hash())
			}
		}
		delta.Put(r.own(filesTable), path, value)
	}
	delta.Delete(r.own(shelvesTable), strconv.Itoa(number))
	if err := r.store.Save(ctx, delta); err != nil {
		return err
	}
	return r.blobs.Release(ctx, segment)
}

// take fetches the lanes that have lost files, or hold one that has changed, and then adds the changes.
func (r *roster) take(ctx context.Context, found filesource.Findings) error {
	numbers := slices.Clone(found.Depleted)
	for _, change := range found.Changes {
		numbers = append(numbers, r.assigner.ShelfOf(change.Path))
	}
	for _, number := range numbers {
		if err := r.unshelve(ctx, number); err != nil {
			return err
		}
	}
	r.add(found.Changes)
	return nil
}

// advance makes and saves the items that can be made. It fetches and shelves lanes on the way.
func (r *roster) advance(ctx context.Context, round uint64) ([]*item, error) {
	for number, l := range r.lanes {
		if l.shelved && l.wantsItem() {
			if err := r.unshelve(ctx, number); err != nil {
				return nil, err
			}
		}
	}
	items, unsaved := r.newItems(round)
	if len(unsaved) > 0 {
		if err := r.store.Save(ctx, unsaved); err != nil {
			return nil, err
		}
	}
	return items, r.shelve(ctx)
}
