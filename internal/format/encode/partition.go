package encode

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/streamer/streamer/internal/query/record"
)

// A partitioner groups a block's rows by the values of their keys.
type partitioner struct {
	ids   map[string]int
	byKey [][]uint32
}

// groups yields the row indexes 0 to n-1, in groups that have equal keys. If alone is set,
// each row is a group of its own.
func (r *partitioner) groups(a *record.Arena, n int, keys [][]record.Value, alone bool) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		all := a.Sequence(n)
		switch {
		case alone:
			slices.Chunk(all, 1)(yield)
		case len(keys) == 0:
			yield(all)
		default:
			for _, group := range r.groupByKey(a, n, keys) {
				if !yield(group) {
					return
				}
			}
		}
	}
}

func (r *partitioner) groupByKey(a *record.Arena, n int, keys [][]record.Value) [][]uint32 {
	if r.ids == nil {
		r.ids = map[string]int{}
	}
	clear(r.ids)
	for i := range n {
		key := a.Buffer()
		for _, values := range keys {
			start := len(key)
			key = values[i].AppendText(key)
			key = binary.LittleEndian.AppendUint32(key, uint32(len(key)-start))
		}
		id, known := r.ids[string(key)]
		if !known {
			id = len(r.ids)
			r.ids[a.Keep(key)] = id
			if id == len(r.byKey) {
				r.byKey = append(r.byKey, nil)
			}
			r.byKey[id] = r.byKey[id][:0]
		}
		r.byKey[id] = append(r.byKey[id], uint32(i))
	}
	return r.byKey[:len(r.ids)]
}
