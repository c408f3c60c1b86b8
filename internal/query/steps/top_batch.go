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

// keepFirst removes the candidates that n others of their key in the same block sort before, so
// that they are not copied.
func (c *candidates) keepFirst(a *record.Arena, n int) {
	if len(c.ids) <= n {
		return
	}
	// A hash table has the first candidate of each key, plus 1, and next links its others in order.
	heads, next := a.Rows.Take(2<<bits.Len(uint(len(c.ids)))), a.Rows.Take(len(c.ids))
	clear(heads)
	for i, id := range slices.Backward(c.ids) {
		const spread = 0x9e3779b97f4a7c15
		slot := int(uint64(id)*spread>>32) & (len(heads) - 1)
		for heads[slot] != 0 && c.ids[heads[slot]-1] != id {
			slot = (slot + 1) & (len(heads) - 1)
		}
		next[i], heads[slot] = heads[slot], uint32(i+1)
	}
	wins, first := a.Bytes.Take(len(c.ids)), a.Rows.Take(n+1)
	clear(wins)
	for _, link := range heads {
		first = first[:0]
		for ; link != 0; link = next[link-1] {
			order := c.orderAt(link - 1)
			place := sort.Search(len(first), func(k int) bool { return bytes.Compare(order, c.orderAt(first[k])) < 0 })
			first = slices.Insert(first, place, link-1)
			first = first[:min(len(first), n)]
		}
		for _, i := range first {
			wins[i] = 1
		}
	}
	c.keep(func(i int, _ []byte) bool { return wins[i] == 1 })
}
