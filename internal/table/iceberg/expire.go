package iceberg

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/twmb/avro"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/table"
)

const (
	gcProperty       = "gc.enabled"
	defaultRetention = 7 * 24 * time.Hour
	// expireTries is how often Expire tries while other commits get in its way.
	expireTries = 5
)

// Expire writes a note of the snapshots before the catalog forgets them, so that their
// files are still found if the process is killed before it has deleted them.
func (b *backend) Expire(ctx context.Context, keep time.Duration) (err error) {
	defer func() {
		if err != nil {
			b.swept.Store(false)
		}
	}()
	v, err := b.load(ctx, allSnapshots)
	if err != nil || v == nil || !v.flag(gcProperty, true) || v.FormatVersion != 2 {
		return err
	}
	if !b.swept.Swap(true) {
		if err := b.sweep(ctx, v); err != nil {
			return err
		}
	}
	now := time.Now()
	expired := v.expired(keep, now)
	if len(expired) == 0 {
		return nil
	}
	note, err := v.writeNote(ctx, expired)
	if err != nil {
		return err
	}
	// Each round looks at the table again, since a tag or a rollback may have revived a snapshot.
	for try := 0; ; try++ {
		v, err = b.reload(ctx, v)
		if err != nil {
			return err
		}
		still := v.expired(keep, now)
		maps.DeleteFunc(still, func(id int64, _ string) bool { return expired[id] == "" })
		if len(still) == 0 || try == expireTries {
			return v.deleteExpired(ctx, expired, note)
		}
		var requirements []object
		for name := range v.Refs {
			requirements = append(requirements, v.refIs(name))
		}
		err := b.update(ctx, v, requirements, []object{{"action": "remove-snapshots", "snapshot-ids": slices.Sorted(maps.Keys(still))}})
		if err != nil && !errors.Is(err, table.ErrConflict) {
			return err
		}
	}
}

// reload returns the newest version of the same table, with all its snapshots.
func (b *backend) reload(ctx context.Context, old *version) (*version, error) {
	v, err := b.load(ctx, allSnapshots)
	if err == nil && (v == nil || v.UUID != old.UUID) {
		return nil, table.ErrReplaced
	}
	return v, err
}

// expired returns the manifest lists of the snapshots that nothing keeps, by their ids.
// Of keep and the retentions that the table and a branch set, the longest applies.
func (m *metadata) expired(keep time.Duration, now time.Time) map[int64]string {
	tableAge := m.number("history.expire.max-snapshot-age-ms")
	cutoff := func(age int64) int64 {
		if age == 0 && keep < 0 {
			age = defaultRetention.Milliseconds()
		}
		return now.UnixMilli() - max(age, keep.Milliseconds())
	}
	kept := map[int64]bool{}
	for _, r := range m.Refs {
		kept[r.SnapshotID] = true
		if r.Type != "branch" {
			continue
		}
		// A snapshot's age counts from when its child took its place, for readers may have begun until then.
		left, superseded := cmp.Or(r.MinSnapshots, m.number("history.expire.min-snapshots-to-keep")), now.UnixMilli()+1
		for s := range m.ancestors(m.byID[r.SnapshotID]) {
			if left <= 0 && superseded <= cutoff(max(r.MaxSnapshotAge, tableAge)) {
				break
			}
			kept[s.ID], left, superseded = true, left-1, s.Timestamp
		}
	}
	for i := 1; i < len(m.SnapshotLog); i++ { // the log also knows when a snapshot was rolled back
		if m.SnapshotLog[i].Timestamp > cutoff(tableAge) {
			kept[m.SnapshotLog[i-1].SnapshotID] = true
		}
	}
	expired := map[int64]string{}
	for _, s := range m.Snapshots {
		if !kept[s.ID] && s.Timestamp <= cutoff(tableAge) && s.ManifestList != "" {
			expired[s.ID] = s.ManifestList
		}
	}
	return expired
}

// An expiring snapshot is a record of a note.
type expiring struct {
	ID   int64  `avro:"snapshot_id"`
	List string `avro:"manifest_list"`
}

// writeNote returns the note's path.
func (v *version) writeNote(ctx context.Context, expired map[int64]string) (string, error) {
	var records []expiring
	for id, list := range expired {
		records = append(records, expiring{id, list})
	}
	schema, err := avro.SchemaFor[expiring]()
	if err != nil {
		return "", err
	}
	content, err := encodeAvro(schema, nil, records)
	if err != nil {
		return "", err
	}
	path := v.path(v.ownFile("", 0, newID(), ""))
	return path, v.WriteBytes(ctx, path, content)
}

// sweep deletes what killed or failed calls have left in the metadata folder.
func (b *backend) sweep(ctx context.Context, v *version) error {
	winners := map[uint32]int64{}
	for _, s := range v.Snapshots {
		winners[uint32(s.SequenceNumber)] = s.ID
	}
	var lost, notes []string
	err := v.List(ctx, filestore.ListOptions{Folder: v.path(v.folder("metadata"))}, func(name string, info filestore.Info) bool {
		switch sequenceNumber, id, own := v.parseOwnFile(name); {
		case !own:
		case sequenceNumber == 0:
			notes = append(notes, info.Path)
		case cmp.Or(winners[sequenceNumber], id) != id: // another snapshot has its number, so it can never be committed
			lost = append(lost, info.Path)
		}
		return true
	})
	if err != nil {
		return err
	}
	for _, note := range notes {
		if err := b.finishExpiry(ctx, v, note); err != nil {
			return err
		}
	}
	return v.Delete(ctx, lost...)
}

// finishExpiry does what a note that was found says. Its writer may still be at work, and
// it may name snapshots that are newer than v, so only a later version tells what is needed.
func (b *backend) finishExpiry(ctx context.Context, v *version, note string) error {
	content, err := v.Read(ctx, note)
	if err != nil {
		return ignoreMissing(err)
	}
	records, _ := decodeAvro[expiring](content) // one that is cut short has had no effect
	expired := map[int64]string{}
	for _, s := range records {
		expired[s.ID] = s.List
	}
	v, err = b.reload(ctx, v)
	if err != nil {
		return err
	}
	return v.deleteExpired(ctx, expired, note)
}

func ignoreMissing(err error) error { return disk.Ignore(err, fs.ErrNotExist) }

// deleteExpired deletes the files that only the snapshots of a note needed, and then the
// note. It spares the snapshots that the table still has. It can be repeated, because
// each file goes before the one that lists it.
func (v *version) deleteExpired(ctx context.Context, expired map[int64]string, note string) error {
	var lists []string
	for id, uri := range expired {
		if v.byID[id] == nil {
			lists = append(lists, uri)
		}
	}
	listed, err := mapParallel(ctx, lists, func(ctx context.Context, uri string) ([]manifest, error) {
		list, err := v.readList(ctx, uri)
		return list, ignoreMissing(err)
	})
	if err != nil {
		return err
	}
	unneeded, newest := map[string]manifest{}, int64(0)
	for _, m := range slices.Concat(listed...) {
		unneeded[m.Path], newest = m, max(newest, m.SequenceNumber)
	}
	// Streamer's snapshots add only new files, so those that came later need not be read.
	relevant := filter(v.Snapshots, func(s *snapshot) bool { return s.SequenceNumber <= newest || v.parent(s) == nil || !v.isOwn(s) })
	needed, err := v.needed(ctx, relevant)
	if err != nil {
		return err
	}
	maps.DeleteFunc(unneeded, func(uri string, _ manifest) bool { return needed[v.path(uri)] })
	files, err := mapParallel(ctx, slices.Collect(maps.Values(unneeded)), func(ctx context.Context, m manifest) ([]string, error) {
		paths, err := v.paths(ctx, []manifest{m}, existing, added)
		return filter(paths, func(path string) bool { return !needed[path] && path != v.path(m.Path) }), ignoreMissing(err)
	})
	for _, uris := range [][]string{slices.Concat(files...), slices.Collect(maps.Keys(unneeded)), lists, {note}} {
		paths := map[string]bool{}
		for _, uri := range uris {
			if path := v.path(uri); v.owns(path) && !needed[path] {
				paths[path] = true
			}
		}
		if err == nil {
			err = v.Delete(ctx, slices.Collect(maps.Keys(paths))...)
		}
	}
	return err
}

// Unreferenced begins with the current files and the newest snapshots, since those usually
// have all the files in question.
func (b *backend) Unreferenced(ctx context.Context, at *table.Snapshot, paths []string) ([]string, error) {
	v, err := b.reload(ctx, at.Handle.(*version))
	if err != nil {
		return nil, err
	}
	list, err := v.currentList(ctx)
	if err != nil {
		return nil, err
	}
	current, err := v.paths(ctx, list, existing, added)
	if err != nil {
		return nil, err
	}
	live := setOf(current)
	paths = filter(paths, func(path string) bool { return !live[path] })
	newestFirst := slices.SortedFunc(slices.Values(v.Snapshots), func(a, b *snapshot) int { return cmp.Compare(b.SequenceNumber, a.SequenceNumber) })
	for some := range slices.Chunk(newestFirst, parallelReads) {
		if len(paths) == 0 {
			break
		}
		needed, err := v.needed(ctx, some)
		if err != nil {
			return nil, err
		}
		paths = filter(paths, func(path string) bool { return !needed[path] })
	}
	return paths, nil
}

func setOf(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return set
}

// needed returns the paths of the manifest lists, manifests and files of some snapshots.
// Where a snapshot's parent is kept, it leaves out what the snapshot has from that.
func (v *version) needed(ctx context.Context, snapshots []*snapshot) (map[string]bool, error) {
	all, err := mapParallel(ctx, snapshots, func(ctx context.Context, s *snapshot) ([]string, error) {
		list, err := v.readList(ctx, s.ManifestList)
		if err != nil {
			return nil, err
		}
		statuses := []int{existing, added}
		if v.parent(s) != nil {
			list, statuses = filter(list, func(m manifest) bool { return m.SnapshotID == s.ID }), []int{added}
		}
		paths, err := v.paths(ctx, list, statuses...)
		return append(paths, v.path(s.ManifestList)), err
	})
	return setOf(slices.Concat(all...)), err
}

// paths returns those of some manifests, and of their entries that have one of some statuses.
func (s *storage) paths(ctx context.Context, list []manifest, statuses ...int) (paths []string, _ error) {
	all, err := s.readAll(ctx, list)
	for i, entries := range all {
		paths = append(paths, s.path(list[i].Path))
		for j := range entries {
			if slices.Contains(statuses, entries[j].Status) {
				paths = append(paths, s.path(entries[j].File.Path))
			}
		}
	}
	return paths, err
}
