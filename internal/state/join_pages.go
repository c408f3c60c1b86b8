package state

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
)

const (
	// A bucket's last page is saved again at each checkpoint until it has smallPage bytes.
	// No page grows much beyond fullPage.
	smallPage, fullPage = 4 << 10, 256 << 10
	// cacheBytes is how much of its entries a join keeps in memory, unless it reads them again and again.
	cacheBytes = 64 << 20

	entriesPrefix = "entries "
)

// A bucket holds the entries of one side in one span of time, in the order of arrival.
type bucket struct {
	bucketID
	pages []page
	// open says that the last page takes more entries.
	open bool
	// saved is the number of pages that need no more saving.
	saved int

	// index is nil until the bucket is searched.
	index *keyIndex
	// waiting has the entries up to scanned that may yet turn out to be unmatched.
	waiting []Entry
	scanned cursor
	// lateIn is one more than the last round in which it was listed as late.
	lateIn uint64

	size     int    // the bytes that it has in memory
	lastUse  uint64 // a value of pageCache.uses
	dirty    bool   // it has changed since the last barrier
	unloaded bool   // some pages are not in memory
	wasRead  bool   // it was evicted after it had been read
}

type bucketID struct {
	side   Side
	number int64
}

func (id bucketID) compare(other bucketID) int {
	return cmp.Or(cmp.Compare(id.side, other.side), cmp.Compare(id.number, other.number))
}

// pageKey returns the key of a page in the store. Keys sort by time.
func (id bucketID) pageKey(page int) string {
	return fmt.Sprintf("%s%d %016x %08x", entriesPrefix, id.side, uint64(id.number)^1<<63, page)
}

// A page is a run of entries.
type page struct {
	data []byte // nil if it is not in memory
	// checkpoint is the number of the checkpoint that saves it.
	checkpoint uint64
	// offset and length are its place in the spill file, if length is not 0.
	offset, length int64
}

// A pageCache holds the buckets of a join. Those that were not used lately are only on disk:
// in the store, or in a temporary file if the pipeline commits only once.
type pageCache struct {
	stage    *flow.Stage
	buckets  map[bucketID]*bucket
	resident map[*bucket]bool
	dirty    []*bucket

	size, held, budget, maxBudget int
	// uses counts the batches. A bucket that the present one uses is not evicted.
	uses uint64

	checkpoints uint64
	committed   atomic.Uint64

	spill     *os.File
	spillSize int64
}

func newPageCache(stage *flow.Stage) *pageCache {
	c := &pageCache{stage: stage, buckets: map[bucketID]*bucket{}, resident: map[*bucket]bool{}}
	c.maxBudget = int(cmp.Or(stage.Pipeline().Options().MaxMemory, 1<<62) / 2)
	c.budget = min(cacheBytes, c.maxBudget/4)
	stage.OnClose(c.close)
	return c
}

func (c *pageCache) close() error {
	if c.spill == nil {
		return nil
	}
	defer func() { _ = os.Remove(c.spill.Name()) }()
	return c.spill.Close()
}

// restore finds the saved pages, and loads none.
func (c *pageCache) restore(ctx context.Context) error {
	return c.stage.Scan(ctx, func(key string, _ []byte) error {
		place, ok := strings.CutPrefix(key, entriesPrefix)
		if !ok {
			return nil
		}
		var side Side
		var number uint64
		var nth int
		_, err := fmt.Sscanf(place, "%d %x %x", &side, &number, &nth)
		b := c.bucket(bucketID{side, int64(number ^ 1<<63)})
		if err != nil || nth != len(b.pages) {
			return checkpoint.ErrDamaged
		}
		b.pages, b.saved, b.unloaded = append(b.pages, page{}), nth+1, true
		return nil
	})
}

// bucket returns a bucket, to which the caller must add a page if it is new.
func (c *pageCache) bucket(id bucketID) *bucket {
	b := c.buckets[id]
	if b == nil {
		b = &bucket{bucketID: id}
		c.buckets[id] = b
	}
	return b
}

func (c *pageCache) grown(b *bucket, bytes int) {
	if b.size == 0 {
		c.resident[b] = true
	}
	b.size += bytes
	c.size += bytes
}

func (c *pageCache) add(b *bucket, e *Entry, round uint64) {
	need := len(e.Key) + len(e.Data) + 40 // the rest of an entry is shorter
	if !b.open || len(b.pages[len(b.pages)-1].data)+need > fullPage {
		var data []byte
		if b.open { // it fills its pages
			data = make([]byte, 0, fullPage)
			c.grown(b, fullPage)
		}
		b.pages, b.open = append(b.pages, page{data: data}), true
	}
	p := &b.pages[len(b.pages)-1]
	before := cap(p.data)
	if before-len(p.data) < need {
		p.data = slices.Grow(p.data, max(need, min(before, fullPage-before)))
		c.grown(b, cap(p.data)-before)
	}
	p.data, p.checkpoint = appendEntry(p.data, e, round), c.checkpoints+1
	if !b.dirty {
		b.dirty, c.dirty = true, append(c.dirty, b)
	}
	b.lastUse = c.uses
}

// load brings all of a bucket's pages into memory.
func (c *pageCache) load(ctx context.Context, b *bucket) (err error) {
	b.lastUse = c.uses
	if !b.unloaded {
		return nil
	}
	for i := range b.pages {
		p := &b.pages[i]
		switch {
		case p.data != nil:
			continue
		case p.length > 0:
			p.data = make([]byte, p.length)
			_, err = c.spill.ReadAt(p.data, p.offset)
		default:
			p.data, err = c.stage.Get(ctx, b.pageKey(i))
		}
		if err != nil || p.data == nil {
			return cmp.Or(err, checkpoint.ErrDamaged)
		}
		c.grown(b, cap(p.data))
	}
	if b.wasRead { // the cache is too small for this input's disorder
		c.budget = min(c.budget+2*b.size, c.maxBudget)
	}
	b.unloaded = false
	return nil
}

// indexOf returns the index of all of a bucket's entries.
func (c *pageCache) indexOf(ctx context.Context, b *bucket) (*keyIndex, error) {
	if err := c.load(ctx, b); err != nil {
		return nil, err
	}
	before := 0
	if b.index == nil {
		b.index = newKeyIndex()
	} else {
		before = b.index.size()
	}
	err := b.index.extend(b.pages)
	c.grown(b, b.index.size()-before)
	return b.index, err
}

// endUse evicts buckets if the cache has outgrown its budget, and declares the rest.
func (c *pageCache) endUse() error {
	if p := c.stage.Pipeline(); c.size > c.budget && (p.Durable() || p.Atomic()) {
		byUse := func(a, b *bucket) int { return cmp.Compare(a.lastUse, b.lastUse) }
		unsaved := 0
		for _, b := range slices.SortedFunc(maps.Keys(c.resident), byUse) {
			if c.size <= c.budget/4*3 {
				break
			}
			if b.lastUse == c.uses && (b.index != nil || b.scanned != cursor{}) {
				continue
			}
			if err := c.evict(b); err != nil {
				return err
			}
			if b.dirty {
				unsaved += b.size
			}
		}
		if unsaved > c.budget/2 {
			c.stage.CheckpointBy(time.Now())
		}
	}
	c.uses++
	grown := c.size - c.held
	c.held = c.size
	return c.stage.Hold(int64(grown))
}

// evict frees a bucket's memory, except for the pages that the store does not have yet.
// Those who still read its index keep that alive.
func (c *pageCache) evict(b *bucket) error {
	kept := 0
	for i := range b.pages {
		p := &b.pages[i]
		switch {
		case p.data == nil:
			continue
		case c.stage.Pipeline().Durable() && p.checkpoint > c.committed.Load():
			kept += cap(p.data)
			continue
		case !c.stage.Pipeline().Durable() && p.length == 0:
			if err := c.spillPage(p); err != nil {
				return fmt.Errorf("writing to a temporary file: %w", err)
			}
		}
		p.data, b.unloaded, b.saved = nil, true, max(b.saved, i+1)
		b.open = b.open && i < len(b.pages)-1
	}
	b.wasRead = b.wasRead || b.index != nil || b.scanned != cursor{}
	b.index, b.waiting, b.scanned = nil, nil, cursor{}
	c.size, b.size = c.size-b.size+kept, kept
	if kept == 0 {
		delete(c.resident, b)
	}
	return nil
}

func (c *pageCache) spillPage(p *page) (err error) {
	if c.spill == nil {
		c.spill, err = os.CreateTemp("", "streamer-")
		if err != nil {
			return err
		}
		// Unlinked at once, so that a kill leaves nothing. Windows refuses; close removes it there.
		_ = os.Remove(c.spill.Name())
	}
	p.offset, p.length = c.spillSize, int64(len(p.data))
	c.spillSize += p.length
	_, err = c.spill.Write(p.data)
	return err
}

// save adds the changed pages to a barrier's checkpoint.
func (c *pageCache) save(barrier *flow.Barrier) {
	for _, b := range c.dirty {
		for i := b.saved; i < len(b.pages) && c.stage.Pipeline().Durable(); i++ {
			c.stage.Put(b.pageKey(i), b.pages[i].data)
		}
		b.dirty, b.saved = false, len(b.pages)
		b.open = b.open && len(b.pages[b.saved-1].data) < smallPage
		if b.open {
			b.saved--
		}
	}
	c.dirty = nil
	c.checkpoints++
	number := c.checkpoints
	barrier.AfterCommit(func(context.Context) error {
		c.committed.Store(number)
		return nil
	})
}

// expire forgets a side's buckets before the one with a number. Call it after save.
func (c *pageCache) expire(side Side, number int64) {
	for id, b := range c.buckets {
		if id.side != side || id.number >= number {
			continue
		}
		for i := range b.pages {
			c.stage.Delete(b.pageKey(i))
		}
		c.size -= b.size
		delete(c.buckets, id)
		delete(c.resident, b)
	}
}
