package aggregate

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// distinctCounts implements count_distinct. It divides the values among shards, so that several
// cores can merge them.
type distinctCounts struct {
	shards [shardCount]distinctShard
	arena  record.Arena
}

const shardCount = 4

func (d *distinctCounts) Grow(n int) {
	for s := range d.shards {
		d.shards[s].sets = keys.GrowLen(d.shards[s].sets, n)
	}
}

func (d *distinctCounts) Size() (size int) {
	for s := range d.shards {
		size += d.shards[s].members.Size() + cap(d.shards[s].sets)*12 + cap(d.shards[s].previous)*4
	}
	return size
}

func (d *distinctCounts) Result(group uint32) record.Value {
	var count int64
	for s := range d.shards {
		count += int64(d.shards[s].sets[group].count)
	}
	return record.NewInt(count)
}

func (d *distinctCounts) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	groups, values := withoutEmpty(a, groups, arguments[0])
	d.insert(a, groups, keys.CanonicalTexts(a, values))
}

func (d *distinctCounts) insert(a *record.Arena, groups []uint32, texts []string) {
	var rows [shardCount][]uint32
	for s := range rows {
		rows[s] = a.Rows.Take(len(texts))[:0]
	}
	for i, text := range texts {
		s := len(text) // a few bytes spread most values well enough
		if s > 0 {
			s += int(text[s/2]) + int(text[s-1])
		}
		rows[s%shardCount] = append(rows[s%shardCount], uint32(i))
	}
	for s, own := range rows {
		if len(own) > 0 {
			d.shards[s].insert(a, record.Pick(&a.Rows, groups, own), a.TextVector(record.Pick(&a.Texts, texts, own)))
		}
	}
}

func (d *distinctCounts) Merge(groups []uint32, other States, otherIDs []uint32) {
	const worthACore = 4096 // members
	var all sync.WaitGroup
	for s := range d.shards {
		from := &other.(*distinctCounts).shards[s]
		if from.members.Len() < worthACore {
			d.shards[s].merge(groups, from, otherIDs)
		} else {
			all.Go(func() { d.shards[s].merge(groups, from, otherIDs) })
		}
	}
	all.Wait()
}

func (d *distinctCounts) Append(dst []byte, group uint32, whole bool) []byte {
	var unsaved [shardCount]uint32
	var total uint64
	for s := range d.shards {
		unsaved[s] = d.shards[s].sets[group].unsaved(whole)
		total += uint64(unsaved[s])
	}
	dst = binary.AppendUvarint(dst, total)
	for s, n := range unsaved {
		for shard, id := &d.shards[s], d.shards[s].sets[group].newest; n > 0; id, n = shard.previous[id], n-1 {
			dst = varint.AppendSized(dst, shard.member(id))
		}
	}
	return dst
}

func (d *distinctCounts) Read(r *varint.Reader, group uint32) {
	d.arena.Reset()
	texts := d.arena.Texts.Take(r.Count())
	for i := range texts {
		texts[i] = r.Text()
	}
	groups := d.arena.Rows.Take(len(texts))
	record.Fill(groups, group)
	d.insert(&d.arena, groups, texts)
	for s := range d.shards {
		d.shards[s].sets[group].saved = d.shards[s].sets[group].count
	}
}

// A distinctShard has one table for the values of all groups, each prefixed by its group's id.
type distinctShard struct {
	members keys.Table
	sets    []set
	// previous has, for each member, the one that was added to its group before it. This makes
	// a linked list of each group's members.
	previous []uint32
	arena    record.Arena
}

// A set is one group's members: the newest, their number, and how many are saved.
type set struct{ newest, count, saved uint32 }

// unsaved returns how many of the newest members must be saved, and counts those as saved.
func (s *set) unsaved(whole bool) uint32 {
	n := s.count
	if !whole {
		n -= s.saved
	}
	s.saved = s.count
	return n
}

func (d *distinctShard) insert(a *record.Arena, groups []uint32, values *record.Vector) {
	ids, inserted := d.members.Add(a, keys.WithPrefixes(a, groups, values))
	d.previous = keys.GrowLen(d.previous, d.members.Len())
	for _, i := range inserted {
		s := &d.sets[groups[i]]
		d.previous[ids[i]], s.newest = s.newest, ids[i]
		s.count++
	}
}

func (d *distinctShard) member(id uint32) string {
	_, value := keys.CutPrefix(d.members.Key(id))
	return value.Text()
}

// withoutEmpty returns the rows that are not null or empty cells, and their groups.
func withoutEmpty(a *record.Arena, groups []uint32, v *record.Vector) ([]uint32, *record.Vector) {
	if !v.AnyMisfit(record.Value.IsEmpty) && (v.Kind != record.Cell || !slices.Contains(v.Texts, "")) {
		return groups, v
	}
	filled := v.Filled(a)
	return record.Pick(&a.Rows, groups, filled), v.Pick(a, filled)
}

// merge walks the lists of all groups at once, so that their cache misses overlap.
func (d *distinctShard) merge(groups []uint32, from *distinctShard, otherIDs []uint32) {
	type walk struct{ group, id, left uint32 }
	walks, total := make([]walk, 0, len(groups)), 0
	for i, group := range groups {
		if s := from.sets[otherIDs[i]]; s.count > 0 {
			walks, total = append(walks, walk{group, s.newest, s.count}), total+int(s.count)
		}
	}
	d.members.Reserve(d.members.Len() + total)
	for len(walks) > 0 {
		d.arena.Reset()
		n := min(total, max(len(walks), 1024))
		into, texts := d.arena.Rows.Take(n), d.arena.Texts.Take(n)
		for i := 0; i < n; {
			kept := walks[:0]
			for _, w := range walks {
				if i < n {
					into[i], texts[i] = w.group, from.member(w.id)
					w.id, w.left, i = from.previous[w.id], w.left-1, i+1
				}
				if w.left > 0 {
					kept = append(kept, w)
				}
			}
			walks = kept
		}
		d.insert(&d.arena, into, d.arena.TextVector(texts))
		total -= n
	}
}
