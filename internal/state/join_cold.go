package state

import (
	"cmp"
	"context"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
)

// A bucket that is searched, but does not fit in memory, turns cold: its entries are copied to a table on
// disk, where the value of a key is its entries. A batch fetches those of its keys.

// makeCold makes all of a bucket's present entries cold, and evicts it.
func (c *pageCache) makeCold(ctx context.Context, b *bucket) error {
	table := c.tables[b.side]
	for ; b.cold < len(b.pages); b.cold++ {
		data, err := c.read(ctx, b, b.cold)
		if err := cmp.Or(err, table.Err(), ctx.Err()); err != nil {
			return err
		}
		for r := (varint.Reader{Rest: data}); len(r.Rest) > 0; {
			rest := r.Rest
			e, _ := readEntry(&r)
			if r.Damaged {
				return checkpoint.ErrDamaged
			}
			table.Append(b.number, unchecked.Bytes(e.Key), rest[:len(rest)-len(r.Rest)])
		}
	}
	b.open, b.index, b.wasRead = false, nil, false
	c.markDirty(b)
	return cmp.Or(table.Flush(), c.evict(b))
}

// fetch returns an index of a bucket's cold entries that have some keys, or nil if there are none.
func (c *pageCache) fetch(b *bucket, keys map[string]struct{}) (*keyIndex, error) {
	wanted := make([][]byte, 0, len(keys))
	for key := range keys {
		wanted = append(wanted, unchecked.Bytes(key))
	}
	var found []byte
	err := c.tables[b.side].Find(b.number, wanted, func(_ int, entries []byte) { found = append(found, entries...) })
	if err != nil || found == nil {
		return nil, err
	}
	x := newKeyIndex()
	return x, x.extend([]page{{data: found}})
}
