package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/table"
)

// files is table.Snapshot.Files. The oldest come first.
func (v *version) files(ctx context.Context, stats []string) ([]table.File, error) {
	list, err := v.currentList(ctx)
	if err != nil {
		return nil, err
	}
	list = filter(list, func(m manifest) bool { return m.liveFiles() > 0 })
	if slices.ContainsFunc(list, func(m manifest) bool { return m.Content != ofData }) {
		return nil, errDeleteFiles
	}
	return v.collect(ctx, list, stats, func(e *entry) bool { return e.Status != deleted })
}

// collect returns the files of the wanted entries in some manifests.
func (v *version) collect(ctx context.Context, list []manifest, stats []string, wanted func(*entry) bool) ([]table.File, error) {
	all, err := v.readAll(ctx, list)
	if err != nil {
		return nil, err
	}
	var files []table.File
	ages := map[string]int64{}
	for i, entries := range all {
		p, err := v.partitioning(list[i].SpecID)
		if err != nil {
			return nil, err
		}
		for j := range entries {
			e := &entries[j]
			if !wanted(e) {
				continue
			}
			if !strings.EqualFold(e.File.Format, "parquet") {
				return nil, fmt.Errorf("its file %s is in the format %q, and streamer reads only Parquet", e.File.Path, e.File.Format)
			}
			f := table.File{Path: v.path(e.File.Path), Size: e.File.Size, Rows: e.File.Rows, Partition: p.values(&e.File), Spec: p.ID, Stats: v.stats(&e.File, stats)}
			files, ages[f.Path] = append(files, f), *e.SequenceNumber
		}
	}
	slices.SortFunc(files, func(a, b table.File) int {
		return cmp.Or(cmp.Compare(ages[a.Path], ages[b.Path]), strings.Compare(a.Path, b.Path))
	})
	return files, nil
}

func (v *version) stats(f *dataFile, columns []string) (stats []table.Stats) {
	for _, name := range columns {
		column := fieldAt(v.schema().Fields, []string{name})
		if column == nil {
			continue
		}
		if t, ok := primitive(column.Type.name); ok {
			s := table.Stats{Path: []string{name}, Nulls: findMetric(f.NullCounts, column.ID, -1)}
			s.Min.Value, s.Max.Value = decodeBound(findMetric(f.Lower, column.ID, nil), t), decodeBound(findMetric(f.Upper, column.ID, nil), t)
			stats = append(stats, s)
		}
	}
	return stats
}

// describeFile returns a new file as a manifest has it.
func (v *version) describeFile(f table.File, p partitioning) (dataFile, error) {
	d := dataFile{Path: v.uri(f.Path), Format: "PARQUET", Rows: f.Rows, Size: f.Size, Partition: make([]any, len(p.levels))}
	if len(f.Partition) != len(p.levels) {
		return d, fmt.Errorf("%s has %d partition values, and its partition spec %d fields", f.Path, len(f.Partition), len(p.levels))
	}
	for i, level := range p.levels {
		var ok bool
		d.Partition[i], ok = toAvro(f.Partition[i].Value, level.Type)
		if !ok {
			return d, fmt.Errorf("the partition value %s of %q is not of the type %s", f.Partition[i].Quoted(), level.Name, level.Type)
		}
	}
	for _, s := range f.Stats {
		column := fieldAt(v.schema().Fields, s.Path)
		mode := strings.ToLower(cmp.Or(v.Properties["write.metadata.metrics.column."+strings.Join(s.Path, ".")], v.Properties["write.metadata.metrics.default"]))
		if column == nil || mode == "none" {
			continue
		}
		d.ValueCounts = append(d.ValueCounts, metric[int64]{column.ID, f.Rows})
		if s.Nulls >= 0 {
			d.NullCounts = append(d.NullCounts, metric[int64]{column.ID, s.Nulls})
		}
		t, _ := primitive(column.Type.name)
		lower, hasLower := encodeBound(s.Min.Value, t, true)
		upper, hasUpper := encodeBound(s.Max.Value, t, false)
		if hasLower && hasUpper && mode != "counts" {
			d.Lower, d.Upper = append(d.Lower, metric[[]byte]{column.ID, lower}), append(d.Upper, metric[[]byte]{column.ID, upper})
		}
	}
	return d, nil
}

func (b *backend) Changes(ctx context.Context, since int64, until *table.Snapshot) ([]table.Change, error) {
	head, exists := until.Handle.(*version)
	if exists && head.FormatVersion == 1 {
		return nil, errors.New("it has Iceberg's format version 1, whose changes streamer cannot follow: set its property format-version to 2")
	}
	if !exists || since == until.Version {
		return nil, nil
	}
	v, err := b.load(ctx, allSnapshots)
	if err != nil {
		return nil, err
	}
	if v == nil || head.current() != nil && v.byID[head.current().ID] == nil {
		return nil, table.ErrExpired
	}
	var newer []*snapshot
	reached := int64(table.NoVersion)
	for s := range v.ancestors(head.current()) {
		if s.SequenceNumber <= since {
			reached = s.SequenceNumber
			break
		}
		newer = append(newer, s)
	}
	slices.Reverse(newer)
	if reached == table.NoVersion && len(newer) > 0 {
		// The history ends early. It is whole only if no number is missing.
		if newer[0].SequenceNumber > max(since, 0)+1 {
			return nil, table.ErrExpired
		}
		if newer[0].ParentID != nil || since == table.NoVersion || !v.keeps(since) {
			reached = since
		}
	}
	changes, err := mapParallel(ctx, newer, head.change)
	if reached != since { // the table was rolled back or replaced, which takes rows away
		rollback := table.Change{Version: until.Version, Operation: table.Overwrite}
		if len(newer) > 0 {
			rollback.Version = newer[0].SequenceNumber
		}
		changes = slices.Insert(changes, 0, rollback)
	}
	return changes, err
}

// keeps reports whether the table has a snapshot with a sequence number.
func (m *metadata) keeps(sequenceNumber int64) bool {
	return slices.ContainsFunc(m.Snapshots, func(s *snapshot) bool { return s.SequenceNumber == sequenceNumber })
}

func (v *version) change(ctx context.Context, s *snapshot) (table.Change, error) {
	list, err := v.readList(ctx, s.ManifestList)
	if err != nil {
		return table.Change{}, err
	}
	// Engines call a commit an overwrite even if it has only added rows.
	change := table.Change{Version: s.SequenceNumber, Operation: table.Append}
	removes := slices.ContainsFunc(list, func(m manifest) bool {
		return m.SnapshotID == s.ID && (m.DeletedFiles > 0 || m.Content != ofData && m.AddedFiles > 0)
	})
	switch operation := s.Summary["operation"]; {
	case operation == "replace":
		change.Operation = table.Compact
	case operation != "append" && (removes || s.count("deleted-data-files") > 0):
		change.Operation = table.Overwrite
	}
	adding := filter(list, func(m manifest) bool { return m.SnapshotID == s.ID && m.Content == ofData && m.AddedFiles > 0 })
	change.Added, err = v.collect(ctx, adding, nil, func(e *entry) bool { return e.Status == added && *e.SnapshotID == s.ID })
	return change, err
}
