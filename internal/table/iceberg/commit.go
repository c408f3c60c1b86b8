package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/bits"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/streamer/streamer/internal/table"
)

const (
	// Manifests are merged once mergeCount of them are of about the same size. So an entry
	// is rewritten only a few times, and a snapshot has a few dozen small manifests at most.
	mergeBits  = 4
	mergeCount = 1 << mergeBits
	// maxEntries is the size of a full manifest. Those that are half full are not merged.
	maxEntries = 4096
)

func (b *backend) Commit(ctx context.Context, base *table.Snapshot, commit table.Commit) error {
	v, exists := base.Handle.(*version)
	if !exists || commit.Definition != nil {
		return errors.New("the table's definition was not reserved")
	}
	d := v.newDraft()
	if err := d.write(ctx, commit); err != nil {
		if errors.Is(err, fs.ErrNotExist) { // another writer may have superseded and expired base
			return b.resolve(ctx, d, err)
		}
		b.swept.Store(false)
		return err
	}
	main := v.Refs[mainBranch]
	updates := []object{
		{"action": "add-snapshot", "snapshot": d.snapshot},
		{"action": "set-snapshot-ref", "ref-name": mainBranch, "type": "branch", "snapshot-id": d.ID},
	}
	for name, limit := range map[string]int64{"min-snapshots-to-keep": main.MinSnapshots, "max-snapshot-age-ms": main.MaxSnapshotAge, "max-ref-age-ms": main.MaxRefAge} {
		if limit > 0 {
			updates[1][name] = limit
		}
	}
	if commit.Writer != "" {
		updates = append(updates, object{"action": "set-properties", "updates": object{progressPrefix + commit.Writer: strconv.FormatInt(commit.Progress, 10)}})
	}
	err := b.update(ctx, v, []object{v.refIs(mainBranch)}, updates)
	if errors.Is(err, table.ErrConflict) || hasStatus(err, http.StatusBadRequest) {
		err = b.resolve(ctx, d, err)
	}
	if err == nil {
		v.remember(d.ManifestList, d.list, d.written)
	}
	return err
}

// resolve finds out what has become of a commit that the catalog refused. It may have
// been made by a request whose reply was lost. And a catalog may call it a bad request if
// a commit to another branch has taken its sequence number.
func (b *backend) resolve(ctx context.Context, d *draft, refusal error) error {
	now, err := b.load(ctx, allSnapshots)
	switch {
	case err != nil || now == nil:
		return cmp.Or(err, refusal)
	case now.byID[d.ID] != nil:
		return nil
	case now.keeps(d.SequenceNumber):
		paths := []string{now.path(d.ManifestList)}
		for uri := range d.written {
			paths = append(paths, now.path(uri))
		}
		if now.Delete(ctx, paths...) == nil {
			return table.ErrConflict
		}
	}
	b.swept.Store(false)
	if now.LastSequenceNumber >= d.SequenceNumber {
		return table.ErrConflict
	}
	return refusal
}

// A draft is a snapshot that is being written.
type draft struct {
	*snapshot
	base    *version
	list    []manifest
	written map[string][]entry // by the URI of a new manifest
}

func (v *version) newDraft() *draft {
	s := &snapshot{
		ID: newID(), SequenceNumber: v.LastSequenceNumber + 1, SchemaID: v.CurrentSchemaID,
		Timestamp: max(time.Now().UnixMilli(), v.LastUpdated),
	}
	s.ManifestList = v.ownFile(fmt.Sprintf("snap-%d-0-", s.ID), s.SequenceNumber, s.ID, "")
	if parent := v.current(); parent != nil {
		s.ParentID, s.Timestamp = &parent.ID, max(s.Timestamp, parent.Timestamp+1)
	}
	return &draft{snapshot: s, base: v, written: map[string][]entry{}}
}

// write makes the draft's manifests and manifest list.
func (d *draft) write(ctx context.Context, commit table.Commit) error {
	list, err := d.base.currentList(ctx)
	if err != nil {
		return err
	}
	bySpec := map[int][]entry{}
	kept, err := d.carryOver(ctx, filter(list, func(m manifest) bool { return m.liveFiles() > 0 }), commit.Remove, bySpec)
	if err != nil {
		return err
	}
	for _, f := range commit.Add {
		p, err := d.base.partitioning(f.Spec)
		if err != nil {
			return err
		}
		file, err := d.base.describeFile(f, p)
		if err != nil {
			return err
		}
		bySpec[f.Spec] = append(bySpec[f.Spec], entry{Status: added, SnapshotID: &d.ID, File: file})
	}
	contents := map[string][]byte{}
	for _, spec := range slices.Sorted(maps.Keys(bySpec)) {
		for entries := range slices.Chunk(bySpec[spec], maxEntries) {
			if err := d.encodeManifest(spec, entries, contents); err != nil {
				return err
			}
		}
	}
	d.list = append(d.list, kept...)
	d.summarize(commit)
	contents[d.ManifestList], err = d.encodeList()
	if err != nil {
		return err
	}
	_, err = mapParallel(ctx, slices.Collect(maps.Keys(contents)), func(ctx context.Context, uri string) (struct{}, error) {
		return struct{}{}, d.base.WriteBytes(ctx, d.base.path(uri), contents[uri])
	})
	return err
}

// carryOver returns the manifests that stay as they are. The others lose a file or are
// merged, and their entries go to bySpec.
func (d *draft) carryOver(ctx context.Context, list []manifest, remove []table.File, bySpec map[int][]entry) (kept []manifest, _ error) {
	removed := map[string]bool{}
	for _, f := range remove {
		removed[f.Path] = true
	}
	isRemoved := func(e entry) bool { return e.Status != deleted && removed[d.base.path(e.File.Path)] }
	merged := d.base.toMerge(list)
	all, err := mapParallel(ctx, list, func(ctx context.Context, m manifest) ([]entry, error) {
		if m.Content != ofData && len(remove) > 0 {
			return nil, errDeleteFiles
		} else if len(remove) == 0 && !merged(m) {
			return nil, nil
		}
		return d.base.readEntries(ctx, m)
	})
	if err != nil {
		return nil, err
	}
	found := 0
	for i, m := range list {
		if !merged(m) && !slices.ContainsFunc(all[i], isRemoved) {
			kept = append(kept, m)
			continue
		}
		for _, e := range all[i] {
			switch {
			case e.Status == deleted:
				continue
			case isRemoved(e):
				e.Status, e.SnapshotID = deleted, &d.ID
				found++
			default:
				e.Status = existing
			}
			bySpec[m.SpecID] = append(bySpec[m.SpecID], e)
		}
	}
	if found < len(removed) {
		return nil, errors.New("a file that is to be removed is not in the table")
	}
	return kept, nil
}

// toMerge returns a test for the manifests that the next snapshot merges.
func (m *metadata) toMerge(list []manifest) func(manifest) bool {
	tier := func(m manifest) int { return (bits.Len(uint(m.liveFiles())) - 1) / mergeBits }
	enabled := m.flag("commit.manifest-merge.enabled", true)
	small := func(candidate manifest) bool {
		return enabled && candidate.Content == ofData && candidate.SpecID == m.DefaultSpecID && candidate.liveFiles() < maxEntries/2
	}
	counts := map[int]int{}
	for _, m := range filter(list, small) {
		counts[tier(m)]++
	}
	return func(m manifest) bool { return small(m) && counts[tier(m)] >= mergeCount }
}

// encodeManifest adds a manifest to the draft's list, and its bytes to contents.
func (d *draft) encodeManifest(spec int, entries []entry, contents map[string][]byte) error {
	p, err := d.base.partitioning(spec)
	if err != nil {
		return err
	}
	avroSchema, err := p.entrySchema()
	if err != nil {
		return err
	}
	tableSchema, _ := json.Marshal(d.base.schema())
	fields, _ := json.Marshal(append([]partitionField{}, p.Fields...))
	content, err := encodeAvro(avroSchema, map[string]string{
		"schema": string(tableSchema), "schema-id": strconv.Itoa(d.SchemaID), "content": "data",
		"partition-spec": string(fields), "partition-spec-id": strconv.Itoa(spec),
	}, entries)
	if err != nil {
		return err
	}
	m := manifest{
		Path: d.base.ownFile("", d.SequenceNumber, d.ID, fmt.Sprint("-m", len(d.list))), Length: int64(len(content)), SpecID: spec, SnapshotID: d.ID,
		SequenceNumber: d.SequenceNumber, MinSequenceNumber: d.SequenceNumber, Partitions: p.summarize(entries),
	}
	m.count(entries)
	m.fillInherited(entries)
	for i := range entries {
		if entries[i].Status != deleted {
			m.MinSequenceNumber = min(m.MinSequenceNumber, *entries[i].SequenceNumber)
		}
	}
	d.list, d.written[m.Path], contents[m.Path] = append(d.list, m), entries, content
	return nil
}

func (d *draft) encodeList() ([]byte, error) {
	avroSchema, err := listSchema()
	if err != nil {
		return nil, err
	}
	header := map[string]string{"snapshot-id": fmt.Sprint(d.ID), "sequence-number": fmt.Sprint(d.SequenceNumber), "parent-snapshot-id": "null"}
	if d.ParentID != nil {
		header["parent-snapshot-id"] = fmt.Sprint(*d.ParentID)
	}
	return encodeAvro(avroSchema, header, d.list)
}

// summarize writes the counts that engines show, and from which they estimate a table's size.
func (d *draft) summarize(commit table.Commit) {
	operation := "overwrite"
	switch {
	case len(commit.Remove) == 0 && commit.Operation != table.Compact:
		operation = "append"
	case commit.Operation == table.Compact:
		operation = "replace"
	case len(commit.Add) == 0:
		operation = "delete"
	}
	d.Summary = map[string]string{"operation": operation, "engine-name": "streamer"}
	parent := d.base.current()
	measure := func(name, removedAs string, of func(table.File) int64) {
		var total int64
		known := parent == nil || parent.Summary["total-"+name] != ""
		if parent != nil {
			total = parent.count("total-" + name)
		}
		for _, side := range []struct {
			prefix string
			sign   int64
			files  []table.File
		}{{"added-", 1, commit.Add}, {removedAs, -1, commit.Remove}} {
			var sum int64
			for _, f := range side.files {
				sum += of(f)
			}
			total += side.sign * sum
			if sum > 0 {
				d.Summary[side.prefix+name] = fmt.Sprint(sum)
			}
		}
		if known {
			d.Summary["total-"+name] = fmt.Sprint(total)
		}
	}
	measure("data-files", "deleted-", func(table.File) int64 { return 1 })
	measure("records", "deleted-", func(f table.File) int64 { return f.Rows })
	measure("files-size", "removed-", func(f table.File) int64 { return f.Size })
	for _, name := range []string{"delete-files", "position-deletes", "equality-deletes"} {
		measure(name, "removed-", func(table.File) int64 { return 0 })
	}
}
