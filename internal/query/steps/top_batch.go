package steps

import (
	"bytes"
	"math/bits"
	"slices"
	"sort"

	"github.com/streamer/streamer/internal/query/record"
)

// orderAt returns the order key of a candidate.
func (c *candidates) orderAt(i uint32) []byte {
	if i == 0 {
		return c.order[:c.ends[0]]
	}
	return c.order[c.ends[i-1]:c.ends[i]]
}

// keep removes the candidates that fail a test, which gets the index and order key of each.
func (c *candidates) keep(test func(i int, order []byte) bool) {
	kept, size, start := 0, 0, 0
	for i, end := range c.ends {
		if order := c.order[start:end]; test(i, order) {
			if size < start {
				copy(c.order[size:], order)
			}
			size += len(order)
			c.block.Rows[kept], c.ids[kept], c.kept[kept], c.ends[kept] = c.block.Rows[i], c.ids[i], c.kept[i], size
			kept++
		}
		start = end
	}
	c.block.Rows, c.ids, c.kept, c.ends = c.block.Rows[:kept], c.ids[:kept], c.kept[:kept], c.ends[:kept]
}

// sort sets c.sorted. It removes the candidates that n others of their key sort before, so that they
// are not copied.
func (c *candidates) sort(a *record.Arena, n int) {
	next, follows := c.linkByKey(a)
	sorted := a.Rows.Take(len(c.ids) + 1)[:0]
	for head := range uint32(len(c.ids)) {
		if follows[head] == 1 {
			continue
		}
		start := len(sorted)
		sorted = append(sorted, head)
		for i := next[head]; i != 0; i = next[i] {
			order, first := c.orderAt(i), sorted[start:]
			if len(first) == n && bytes.Compare(order, c.orderAt(first[n-1])) >= 0 {
				continue
			}
			place := sort.Search(len(first), func(k int) bool { return bytes.Compare(order, c.orderAt(first[k])) < 0 })
			sorted = slices.Insert(sorted, start+place, i)[:start+min(len(first)+1, n)]
		}
	}
	c.sorted = sorted
	if len(sorted) == len(c.ids) {
		return
	}
	// newIndex is 0 for a candidate that goes, and for the others one more than where they will be.
	newIndex, kept := a.Rows.Take(len(c.ids)), uint32(0)
	clear(newIndex)
	for _, i := range sorted {
		newIndex[i] = 1
	}
	c.keep(func(i int, _ []byte) bool {
		kept += newIndex[i]
		newIndex[i] *= kept
		return newIndex[i] != 0
	})
	for k, i := range sorted {
		sorted[k] = newIndex[i] - 1
	}
}

// linkByKey returns, for each candidate, the next one with its key or 0, and 1 if an earlier one has its key.
func (c *candidates) linkByKey(a *record.Arena) (next []uint32, follows []byte) {
	// A slot of this hash table has a key's earliest candidate so far, plus 1.
	slots := a.Rows.Take(2 << bits.Len(uint(len(c.ids))))
	next, follows = a.Rows.Take(len(c.ids)), a.Bytes.Take(len(c.ids))
	clear(slots)
	clear(next)
	clear(follows)
	for i, id := range slices.Backward(c.ids) {
		const spread = 0x9e3779b97f4a7c15
		at := int(uint64(id)*spread>>32) & (len(slots) - 1)
		for slots[at] != 0 && c.ids[slots[at]-1] != id {
			at = (at + 1) & (len(slots) - 1)
		}
		if later := slots[at]; later != 0 {
			next[i], follows[later-1] = later-1, 1
		}
		slots[at] = uint32(i + 1)
	}
	return next, follows
}
