package state

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/filesink/spool"
	"github.com/streamer/streamer/internal/state/spill"
)

const (
	// A page grows up to firstPage bytes. While a bucket fills its pages, each is twice as large as
	// the last, up to largestPage.
	firstPage, largestPage = 256 << 10, 8 << 20
	// cacheBytes is how much of its entries a join keeps in memory, unless it reads them again and again.
	cacheBytes = 64 << 20
	// blobWriters is how many pages are written at once. A join that has more waits for the disk.
	blobWriters = 6
)

// A bucket holds the entries of one side in one span of time, in the order of arrival.
type bucket struct {
	bucketID
	pages []page
	// open says that the last page takes more entries.
	open bool
	// saved is the number of pages that need no more saving.
	saved int
	// cold is the number of pages whose entries are found through the side's table on disk.
	cold, savedCold int

	// index has the entries of the other pages. It is nil until the bucket is searched.
	index *keyIndex
	// waiting has the entries up to scanned that may yet turn out to be unmatched.
	waiting     []Entry
	waitingSize int
	scanned     cursor
	// lateIn is one more than the last round in which it was listed as late.
	lateIn uint64

	size    int    // the bytes that it has in memory
	lastUse uint64 // a value of pageCache.uses
	dirty   bool   // it has changed since the last barrier
	wasRead bool   // it was evicted after it had been searched
}

// end returns the place after the last entry.
func (b *bucket) end() cursor {
	last := len(b.pages) - 1
	return cursor{uint32(last), uint32(b.pages[last].size)}
}

type bucketID struct {
	side   Side
	number int64
}

func (id bucketID) compare(other bucketID) int {
	return cmp.Or(cmp.Compare(id.side, other.side), cmp.Compare(id.number, other.number))
}

// A pageCache holds the buckets of a join. Those that were not used lately are only on disk:
// in the store, or in a temporary file if there is none.
type pageCache struct {
	stage    *flow.Stage
	buckets  map[bucketID]*bucket
	resident map[*bucket]bool
	dirty    []*bucket

	memory                spill.Account
	size, budget, maxPage int
	// A bucket's last page is saved again at each checkpoint until it has openBelow bytes. A page
	// of at least blobFrom bytes is saved as a blob.
	openBelow, blobFrom int
	// uses counts the batches that have had entries. A bucket that the last of them searches is not evicted.
	uses     uint64
	useEnded bool
	// The last eviction left this size, when this checkpoint was the last committed one.
	evictedTo int
	evictedIn uint64

	checkpoints uint64
	committed   atomic.Uint64

	// running lasts until stop ends it, with the pipeline's run.
	running context.Context
	stop    func()
	spool   *spool.Spool
	writers errgroup.Group
	files   []*pageFile
	// tables have each side's cold entries, by their bucket and key.
	tables [2]*spill.Table
}

func newPageCache(stage *flow.Stage) *pageCache {
	limit := int(cmp.Or(stage.Pipeline().Memory().Limit(), math.MaxInt64))
	c := &pageCache{
		stage: stage, buckets: map[bucketID]*bucket{}, resident: map[*bucket]bool{}, memory: spill.Account{Stage: stage},
		budget: min(cacheBytes, limit/8), maxPage: min(max(stage.Pipeline().Memory().Share()/64, smallPage), largestPage),
		tables: [2]*spill.Table{Left: spill.NewTable(stage, "left"), Right: spill.NewTable(stage, "right")},
	}
	c.openBelow, c.blobFrom = smallPage, blobPage
	if p := stage.Pipeline(); p.Durable() && p.Store().Capabilities().Dir == "" {
		c.openBelow, c.blobFrom, c.maxPage = remotePage, remotePage, max(c.maxPage, 2*remotePage)
	}
	c.writers.SetLimit(blobWriters)
	stage.OnClose(func() error {
		if c.stop != nil {
			c.stop()
		}
		return cmp.Or(c.writers.Wait(), c.closeFiles(true))
	})
	return c
}

func (c *pageCache) inStep(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the state of step %q: %w", c.stage.ID(), err)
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
	if b.size == 0 && bytes > 0 {
		c.resident[b] = true
	}
	b.size += bytes
	c.size += bytes
}

func (c *pageCache) markDirty(b *bucket) {
	if !b.dirty {
		b.dirty, c.dirty = true, append(c.dirty, b)
	}
}

func (c *pageCache) add(b *bucket, e *Entry, round uint64) {
	need := len(e.Key) + len(e.Data) + 40 // the rest of an entry is shorter
	if !b.open || cap(b.pages[len(b.pages)-1].data)-b.pages[len(b.pages)-1].size < need {
		c.makeRoom(b, need)
	}
	p := &b.pages[len(b.pages)-1]
	p.data, p.checkpoint = appendEntry(p.data, e, round), c.checkpoints+1
	p.size, b.lastUse = len(p.data), c.use()
	c.markDirty(b)
}

// makeRoom leaves a bucket with an open page that has room for some bytes.
func (c *pageCache) makeRoom(b *bucket, need int) {
	if !b.open {
		b.pages, b.open = append(b.pages, page{}), true
	} else if full := b.pages[len(b.pages)-1].size; 2*full > min(firstPage, c.maxPage) {
		if full >= c.blobFrom && c.stage.Pipeline().Durable() {
			c.startBlob(&b.pages[len(b.pages)-1])
			c.releaseUnsearched(b)
		}
		b.pages, need = append(b.pages, page{}), max(need, min(2*(full+need), c.maxPage))
	}
	p := &b.pages[len(b.pages)-1]
	before := cap(p.data)
	p.data = hugepage.Grow(p.data, need)
	c.grown(b, cap(p.data)-before)
}

// releaseUnsearched frees the pages of a bucket that are on disk, if most of it has come since it was
// last searched. A side with a backlog then uses the same few pages of memory again and again. If it is
// searched after all, loading it costs at most twice as much as indexing the new entries.
func (c *pageCache) releaseUnsearched(b *bucket) {
	if x := b.index; x != nil {
		balance := 0
		for i, p := range b.pages[b.cold:] {
			if i <= int(x.end.page) {
				balance += p.size
			} else {
				balance -= p.size
			}
		}
		if balance >= 0 {
			return
		}
		b.index = nil
		c.grown(b, -x.size())
	}
	for i := range b.pages {
		if p := &b.pages[i]; p.blob != nil && p.blob.written.Load() {
			c.grown(b, -cap(p.data))
			p.data = nil
		}
	}
}

// indexOf returns the index of a bucket's entries that are not cold, or nil if there are none. It
// makes them cold if they are on disk, and too many to load.
func (c *pageCache) indexOf(ctx context.Context, b *bucket) (*keyIndex, error) {
	b.lastUse = c.use()
	if b.index == nil && b.cold < len(b.pages) {
		if err := c.load(ctx, b); err != nil {
			return nil, err
		}
	}
	if b.index == nil {
		return nil, nil
	}
	before := b.index.size()
	err := b.index.extend(b.pages[b.cold:])
	c.grown(b, b.index.size()-before)
	return b.index, err
}

func (c *pageCache) load(ctx context.Context, b *bucket) (err error) {
	need := -b.size
	for _, p := range b.pages[b.cold:] {
		need += 2 * p.size // half of it for the index
	}
	if b.wasRead { // the cache is too small for this input's disorder
		c.budget += 2 * (need + b.size)
	}
	if room := c.room(); c.size+need > room {
		if need < room {
			err = c.evictUnused(room - need)
		}
		if err == nil && c.indexed()+b.size+need > room {
			return c.makeCold(ctx, b)
		}
	}
	for i := b.cold; i < len(b.pages) && err == nil; i++ {
		if p := &b.pages[i]; p.data == nil {
			p.data, err = c.read(ctx, b, i)
			c.grown(b, cap(p.data))
		}
	}
	b.index = newKeyIndex()
	c.grown(b, b.index.size())
	return err
}

// indexed returns the size of the buckets that have an index. The others leave memory at the next checkpoint.
func (c *pageCache) indexed() (size int) {
	for b := range c.resident {
		if b.index != nil {
			size += b.size
		}
	}
	return size
}

// room returns how much memory the cache may have.
func (c *pageCache) room() int {
	c.memory.Set(c.size)
	return c.memory.Room()
}

// use returns the number of the present batch. One that uses no bucket, such as a barrier, gets
// none, since it would make the buckets that every other batch searches look unused.
func (c *pageCache) use() uint64 {
	if c.useEnded {
		c.uses, c.useEnded = c.uses+1, false
	}
	return c.uses
}

// endUse ends a batch. It evicts buckets if the cache has outgrown its budget.
func (c *pageCache) endUse() error {
	c.useEnded = true
	p, room := c.stage.Pipeline(), c.room()
	budget := min(c.budget, room)
	if !p.Durable() && !p.Atomic() {
		budget = room // it goes on for ever, and need not touch the disk
	}
	// Unsaved pages stay, so it is no use trying again at once.
	if c.size <= budget || c.size <= c.evictedTo+budget/8 && c.evictedIn == c.committed.Load() {
		return nil
	}
	c.evictedIn = c.committed.Load()
	err := c.evictUnused(budget / 4 * 3)
	if c.indexed() > room {
		for b := range c.resident {
			if err == nil && b.index != nil {
				err = c.makeCold(c.running, b)
			}
		}
	}
	if c.size-c.indexed() > room/2 && len(c.dirty) > 0 && p.Durable() {
		c.stage.CheckpointBy(time.Now())
	}
	c.evictedTo = c.size
	c.memory.Set(c.size)
	return err
}

// evictUnused evicts the buckets that were used least lately, until the cache has a size.
func (c *pageCache) evictUnused(size int) error {
	byUse := func(a, b *bucket) int { return cmp.Compare(a.lastUse, b.lastUse) }
	for _, b := range slices.SortedFunc(maps.Keys(c.resident), byUse) {
		if c.size <= size {
			break
		}
		if b.lastUse == c.uses && (b.index != nil || b.waiting != nil) {
			continue
		}
		if err := c.evict(b); err != nil {
			return err
		}
	}
	return nil
}

// evict frees a bucket's memory, except for the pages that the store does not have yet.
// Those who still read its index keep that alive.
func (c *pageCache) evict(b *bucket) error {
	kept, durable := 0, c.stage.Pipeline().Durable()
	for i := range b.pages {
		p := &b.pages[i]
		switch {
		case p.data == nil:
			continue
		case p.blob != nil && p.blob.written.Load():
			p.data = nil
			continue
		case durable && p.checkpoint > c.committed.Load():
			kept += cap(p.data)
			continue
		case !durable && p.file == nil:
			if err := c.writeTemporary(p); err != nil {
				return err
			}
		}
		p.data, b.saved = nil, max(b.saved, i+1)
		b.open = b.open && i < len(b.pages)-1
	}
	b.wasRead = b.wasRead || b.index != nil
	b.index, b.waiting, b.waitingSize, b.scanned = nil, nil, 0, cursor{}
	c.size, b.size = c.size-b.size+kept, kept
	if kept == 0 {
		delete(c.resident, b)
	}
	return nil
}
