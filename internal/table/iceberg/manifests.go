package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

const parallelReads = 16

// manifests remembers the files of the current snapshot, which never change.
type manifests struct {
	mu      sync.Mutex
	listURI string
	list    []manifest
	entries map[string][]entry // by the URI of a manifest in list, once it has been read
}

// remember makes a manifest list the current one.
func (c *manifests) remember(uri string, list []manifest, written map[string][]entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := make(map[string][]entry, len(list))
	for _, m := range list {
		kept[m.Path] = c.entries[m.Path]
	}
	maps.Copy(kept, written)
	c.listURI, c.list, c.entries = uri, list, kept
}

// currentList returns the manifests of the current snapshot.
func (v *version) currentList(ctx context.Context) ([]manifest, error) {
	if v.current() == nil {
		return nil, nil
	}
	list, err := v.readList(ctx, v.current().ManifestList)
	if err == nil {
		v.remember(v.current().ManifestList, list, nil)
	}
	return list, err
}

func readAvro[T any](ctx context.Context, s *storage, uri string) ([]T, error) {
	content, err := s.Read(ctx, s.path(uri))
	var records []T
	if err == nil {
		records, err = decodeAvro[T](content)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", uri, err)
	}
	return records, nil
}

// readList returns the manifests in a manifest list. The caller must not change them.
func (s *storage) readList(ctx context.Context, uri string) ([]manifest, error) {
	if uri == "" {
		return nil, errors.New("a snapshot has no manifest list, as in the earliest Iceberg tables, which streamer does not implement")
	}
	s.mu.Lock()
	list, cached := s.list, s.listURI == uri
	s.mu.Unlock()
	if cached {
		return list, nil
	}
	// Before Iceberg 1.5 the counts of files had other names.
	type listed struct {
		manifest
		Added    int `avro:"added_data_files_count"`
		Existing int `avro:"existing_data_files_count"`
		Deleted  int `avro:"deleted_data_files_count"`
	}
	records, err := readAvro[listed](ctx, s, uri)
	list = make([]manifest, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		m, old := &list[i], records[i]
		*m = old.manifest
		m.AddedFiles, m.ExistingFiles, m.DeletedFiles = m.AddedFiles+old.Added, m.ExistingFiles+old.Existing, m.DeletedFiles+old.Deleted
		if m.liveFiles()+m.DeletedFiles == 0 { // format version 1 may leave them out
			var entries []entry
			entries, err = s.readEntries(ctx, *m)
			m.count(entries)
		}
	}
	return list, err
}

// count sets a manifest's counts of files and rows.
func (m *manifest) count(entries []entry) {
	var files [3]int
	var rows [3]int64
	for i := range entries {
		files[entries[i].Status]++
		rows[entries[i].Status] += entries[i].File.Rows
	}
	m.ExistingFiles, m.AddedFiles, m.DeletedFiles = files[existing], files[added], files[deleted]
	m.ExistingRows, m.AddedRows, m.DeletedRows = rows[existing], rows[added], rows[deleted]
}

// readEntries returns a manifest's entries, with what they inherit. The caller must not change them.
func (s *storage) readEntries(ctx context.Context, m manifest) ([]entry, error) {
	s.mu.Lock()
	entries := s.entries[m.Path]
	s.mu.Unlock()
	if entries != nil {
		return entries, nil
	}
	entries, err := readAvro[entry](ctx, s, m.Path)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(entries, func(e entry) bool { return e.Status < existing || e.Status > deleted }) {
		return nil, fmt.Errorf("%s has an entry of an unknown status", m.Path)
	}
	m.fillInherited(entries)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, current := s.entries[m.Path]; current {
		s.entries[m.Path] = entries
	}
	return entries, nil
}

// fillInherited fills in what entries inherit from their manifest.
func (m manifest) fillInherited(entries []entry) {
	for i := range entries {
		e := &entries[i]
		e.SnapshotID, e.SequenceNumber = cmp.Or(e.SnapshotID, &m.SnapshotID), cmp.Or(e.SequenceNumber, &m.SequenceNumber)
		e.FileSequenceNumber = cmp.Or(e.FileSequenceNumber, e.SequenceNumber)
	}
}

// readAll returns the entries of each of some manifests.
func (s *storage) readAll(ctx context.Context, list []manifest) ([][]entry, error) {
	return mapParallel(ctx, list, s.readEntries)
}

// mapParallel calls f for several items at a time, and returns the results in order.
func mapParallel[T, R any](ctx context.Context, items []T, f func(context.Context, T) (R, error)) ([]R, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	results := make([]R, len(items))
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = f(ctx, item)
			return err
		})
	}
	return results, group.Wait()
}

// filter returns a copy of the items that pass a test.
func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
