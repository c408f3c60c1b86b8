package aggregate

import (
	"encoding/binary"
	"slices"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// distinctCounts implements count_distinct. One table holds the values of all groups, each
// prefixed by its group's id.
type distinctCounts struct {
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

func (d *distinctCounts) Grow(n int) { d.sets = keys.GrowLen(d.sets, n) }
func (d *distinctCounts) Size() int  { return d.members.Size() + cap(d.sets)*12 + cap(d.previous)*4 }

func (d *distinctCounts) Result(group uint32) record.Value {
	return record.NewInt(int64(d.sets[group].count))
}

func (d *distinctCounts) insert(a *record.Arena, groups []uint32, values *record.Vector) {
	ids, inserted := d.members.AddVector(a, keys.WithPrefixes(a, groups, values))
	d.previous = keys.GrowLen(d.previous, d.members.Len())
	for _, i := range inserted {
		s := &d.sets[groups[i]]
		d.previous[ids[i]], s.newest = s.newest, ids[i]
		s.count++
	}
}

func (d *distinctCounts) member(id uint32) string {
	_, value := keys.CutPrefix(d.members.Key(id))
	return value.Text()
}

func (d *distinctCounts) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	groups, values := withoutEmpty(a, groups, arguments[0])
	d.insert(a, groups, values)
}

// withoutEmpty returns the rows that are not null or empty cells, and their groups.
func withoutEmpty(a *record.Arena, groups []uint32, v *record.Vector) ([]uint32, *record.Vector) {
	if !v.AnyMisfit(record.Value.IsEmpty) && (v.Kind != record.Cell || !slices.Contains(v.Texts, "")) {
		return groups, v
	}
	filled := slices.DeleteFunc(a.Sequence(v.Len), func(i uint32) bool { return v.At(int(i)).IsEmpty() })
	return record.Pick(&a.Rows, groups, filled), v.Pick(a, filled)
}

// Merge walks the lists of all groups at once, so that their cache misses overlap.
func (d *distinctCounts) Merge(groups []uint32, other States, otherIDs []uint32) {
	type walk struct{ group, id, left uint32 }
	from, walks, total := other.(*distinctCounts), make([]walk, 0, len(groups)), 0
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

func (d *distinctCounts) Append(dst []byte, group uint32, whole bool) []byte {
	n := d.sets[group].unsaved(whole)
	dst = binary.AppendUvarint(dst, uint64(n))
	for id := d.sets[group].newest; n > 0; id, n = d.previous[id], n-1 {
		dst = varint.AppendSized(dst, d.member(id))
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
	d.insert(&d.arena, groups, d.arena.TextVector(texts))
	d.sets[group].saved = d.sets[group].count
}
