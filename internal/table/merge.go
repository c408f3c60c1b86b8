package table

import (
	"bytes"
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

const (
	// passKeys is how many changes are compared at once. More are divided by the hashes
	// of their keys, into at most maxPasses passes.
	passKeys  = 1 << 20
	maxPasses = 32
	// mergedSize is the size of a file of a table with a key. An update rewrites all of
	// its file, so these are smaller than others.
	mergedSize = 32 << 20
)

// A merge applies files of changes to a table. It first finds, from keys alone, the rows
// that lose to another of their key. It then writes again the files that have any.
type merge struct {
	changes []*source
	// compared has the table's files that the merge has taken into account, by path.
	// A file is nil unless it has a key that has changed.
	compared map[string]*source
	touched  []*source
	added    []File
}

// removed returns the files of the table that the merge replaces.
func (m *merge) removed() (files []File) {
	for _, s := range m.touched {
		files = append(files, s.File)
	}
	return files
}

// mergeChanges leaves in p.merge the merge of changes with a table's files. After a
// conflict it keeps the last one, if the other writer has changed none of its keys.
func (p *pendingCommit) mergeChanges(ctx context.Context, base *Snapshot, columns []Column, changes []dataFile, files []File) error {
	if p.merge != nil {
		if valid, err := p.mergeIsValid(ctx, base, changes, files); valid || err != nil {
			return err
		}
		p.discard(ctx, pathsOf(p.merge.added))
	}
	start := time.Now()
	m, err := p.compare(ctx, base, changes, files)
	if err != nil {
		return err
	}
	// Changed rows get files of their own, since they are the likeliest to change again.
	groups := slices.Concat(pack(m.touched, mergedSize), pack(m.changes, mergedSize))
	m.added, err = p.rewriteAll(ctx, base, columns, groups, p.stage.Pipeline().Options().Workers)
	if err != nil {
		return err
	}
	p.merge = m
	p.rewriting.Store(int64(time.Since(start)))
	return nil
}

func (p *pendingCommit) mergeIsValid(ctx context.Context, base *Snapshot, changes []dataFile, files []File) (bool, error) {
	present := map[string]bool{}
	var added []File
	for _, file := range files {
		if _, known := p.merge.compared[file.Path]; !known {
			added = append(added, file)
		}
		present[file.Path] = true
	}
	for path, matched := range p.merge.compared {
		if matched != nil && !present[path] {
			return false, nil
		}
	}
	if added == nil {
		return true, nil
	}
	more, err := p.compare(ctx, base, changes, added)
	if err != nil {
		return false, err
	}
	for _, matched := range more.compared {
		if matched != nil {
			return false, nil
		}
	}
	for _, file := range added {
		p.merge.compared[file.Path] = nil
	}
	return true, nil
}

// compare finds the rows that lose, among changes and a table's files.
func (w *writer) compare(ctx context.Context, at *Snapshot, changes []dataFile, files []File) (*merge, error) {
	m := &merge{compared: map[string]*source{}}
	var rows int64
	for _, file := range changes {
		m.changes, rows = append(m.changes, &source{File: file.File}), rows+file.Rows
	}
	var candidates []*candidate
	ranges := w.keyRanges(at, changes)
	for _, file := range files {
		m.compared[file.Path] = nil
		if !slices.ContainsFunc(ranges, func(r Stats) bool { return excludes(at, file, r) }) {
			candidates = append(candidates, &candidate{source: source{File: file}})
		}
	}
	passes, seed := uint64(min(rows/passKeys+1, maxPasses)), maphash.MakeSeed()
	for pass := range passes {
		c := &mergePass{writer: w, at: at, merge: m, includes: func(key record.Value) bool {
			return passes == 1 || maphash.String(seed, key.Text())%passes == pass
		}}
		if err := c.run(ctx, candidates); err != nil {
			return nil, err
		}
	}
	for _, c := range candidates {
		if c.matched {
			m.compared[c.Path] = &c.source
		}
		if c.dropped.count > 0 {
			m.touched = append(m.touched, &c.source)
		}
	}
	return m, nil
}

// keyRanges returns bounds of the changes' values, for those columns of the key that have any.
func (w *writer) keyRanges(at *Snapshot, changes []dataFile) (ranges []Stats) {
columns:
	for _, name := range w.Key {
		column := find(at.Columns, name)
		if isFloat(column.Type) { // bounds leave out NaN
			continue
		}
		all := Stats{Path: []string{column.Name}}
		for i, file := range changes {
			stats := statsOf(at, file.File, column.Name)
			if stats.Nulls != 0 || stats.Max.IsNull() || !slices.ContainsFunc(file.Fields, func(f types.Field) bool { return f.Name == column.Name && f.Type.Equal(column.Type) }) {
				continue columns
			}
			if i == 0 || less(stats.Min, all.Min) {
				all.Min = stats.Min
			}
			if i == 0 || less(all.Max, stats.Max) {
				all.Max = stats.Max
			}
		}
		ranges = append(ranges, all)
	}
	return ranges
}

func less(a, b Value) bool { return record.CompareSortValues(a.Value, b.Value) < 0 }

// statsOf returns what is known of a top-level column of a file.
func statsOf(at *Snapshot, file File, column string) Stats {
	if v, ok := at.partitionValue(file, column); ok {
		return Stats{Min: v, Max: v}
	}
	if i := slices.IndexFunc(file.Stats, func(s Stats) bool { return len(s.Path) == 1 && s.Path[0] == column }); i >= 0 {
		return file.Stats[i]
	}
	return Stats{Nulls: -1}
}

// excludes reports whether a file has no value in a column's range.
func excludes(at *Snapshot, file File, wanted Stats) bool {
	stats := statsOf(at, file, wanted.Path[0])
	return !stats.Min.IsNull() && less(wanted.Max, stats.Min) || !stats.Max.IsNull() && less(stats.Max, wanted.Min)
}

// A candidate is a file of the table that may have a key that has changed.
type candidate struct {
	source
	matched bool
}

// A mergePass decides which row each key keeps, for the keys that it includes.
type mergePass struct {
	*writer
	at       *Snapshot
	merge    *merge
	includes func(key record.Value) bool

	keys    keys.Table
	winners []winner // by key
	orders  []byte
}

// A winner is the best change of a key so far.
type winner struct {
	mark, row  int64
	start, end int // of its order
	file       int32
	// inTable says that the table has the key, and outdated that it has a higher order.
	inTable, outdated atomic.Bool
}

func (c *mergePass) order(w *winner) []byte { return c.orders[w.start:w.end] }

func (c *mergePass) run(ctx context.Context, candidates []*candidate) error {
	for i, changes := range c.merge.changes {
		if err := c.scanKeys(ctx, c.at, changes.File, true, func(rows *keyedRows) error { c.addChanges(int32(i), rows); return nil }); err != nil {
			return err
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(c.stage.Pipeline().Options().Workers)
	for _, file := range candidates {
		group.Go(func() error { return flow.Guard(func() error { return c.matchFile(groupCtx, file) }) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for id := range c.winners {
		if kept, err := c.isKept(ctx, uint32(id)); err != nil {
			return err
		} else if w := &c.winners[id]; !kept {
			c.merge.changes[w.file].dropped.add(w.row)
		}
	}
	return nil
}

// addChanges compares some changes with the winners so far.
func (c *mergePass) addChanges(file int32, rows *keyedRows) {
	for i, key := range rows.keys {
		if !c.includes(key) {
			continue
		}
		id := c.keys.AddOne(&rows.arena, key)
		start, mark, row := len(c.orders), rows.marks[i].Digits(), rows.first+int64(i)
		c.orders = rows.appendOrder(c.orders, i)
		if int(id) == len(c.winners) {
			c.winners = append(c.winners, winner{})
		} else if best := &c.winners[id]; cmp.Or(bytes.Compare(c.orders[start:], c.order(best)), cmp.Compare(mark, best.mark)) < 0 {
			c.merge.changes[file].dropped.add(row)
			c.orders = c.orders[:start]
			continue
		} else {
			c.merge.changes[best.file].dropped.add(best.row)
		}
		w := &c.winners[id]
		w.mark, w.row, w.start, w.end, w.file = mark, row, start, len(c.orders), file
	}
}

// isKept reports whether a key's winner becomes its row.
func (c *mergePass) isKept(ctx context.Context, id uint32) (bool, error) {
	w := &c.winners[id]
	switch {
	case isDelete(w.mark) || w.outdated.Load():
		return false, nil
	case !c.changes.hasDeletes || c.OrderBy == "" || w.inTable.Load(): // a row is newer than its key's earlier deletes
		return true, nil
	}
	deleted, err := c.deletedOrder(ctx, deletedKey(c.keys.Key(id)))
	return bytes.Compare(deleted, c.order(w)) <= 0, err
}

// matchFile compares the rows of one of the table's files with the winners.
func (c *mergePass) matchFile(ctx context.Context, file *candidate) error {
	var order []byte
	file.Rows = 0
	return c.scanKeys(ctx, c.at, file.File, false, func(rows *keyedRows) error {
		file.Rows += int64(len(rows.keys))
		for i, id := range c.keys.Find(&rows.arena, rows.arena.Boxed(rows.keys)) {
			if id == keys.Missing {
				continue
			}
			file.matched = true
			c.winners[id].inTable.Store(true)
			order = rows.appendOrder(order[:0], i)
			if bytes.Compare(order, c.order(&c.winners[id])) > 0 {
				c.winners[id].outdated.Store(true)
			} else {
				file.dropped.add(rows.first + int64(i))
			}
		}
		return nil
	})
}
