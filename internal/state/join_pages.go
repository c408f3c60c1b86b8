package state

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/stored"
	"github.com/streamer/streamer/internal/filesink/spool"
	"github.com/streamer/streamer/internal/state/spill"
)

const (
	// smallPage and blobPage are the openBelow and blobFrom of a pageCache with a local store, where a
	// large blob is much faster than a value.
	smallPage, blobPage = 4 << 10, 1 << 20
	// remotePage is both for any other store. The one in NATS keeps all its values in memory, so only
	// the last page of a bucket may be a value.
	remotePage = 32 << 10
	// A temporary file takes no more pages once it has fileBytes, so that expiry frees the disk.
	fileBytes = 256 << 20

	// In the store, a bucket's keys start with entriesPrefix and its id. They go on with the number of
	// a page and perhaps blobSuffix, or with coldSuffix.
	entriesPrefix, blobSuffix, coldSuffix = "entries ", " blob", "cold"
)

// A page is a run of entries.
type page struct {
	data []byte // nil if it is not in memory
	size int
	// checkpoint is the number of the checkpoint that saves it.
	checkpoint uint64
	// blob is set if it is saved as one.
	blob *savedBlob
	// file, unless nil, has it at offset.
	file   *pageFile
	offset int64
}

type savedBlob struct {
	spool.Segment
	Checksum uint32

	// written says that it can be read, although no checkpoint may have it yet.
	written atomic.Bool
	// done is closed when err is set, unless it comes from an earlier run.
	done chan struct{}
	err  error
}

// A pageFile is a temporary file with the pages of a pipeline that has no store.
type pageFile struct {
	*spill.File
	size  int64
	pages int // that have not expired
}

// keyPrefix returns the start of a bucket's keys in the store, which sort by time.
func (id bucketID) keyPrefix() string {
	return fmt.Sprintf("%s%d %016x ", entriesPrefix, id.side, uint64(id.number)^1<<63)
}

func (id bucketID) pageKey(page int) string { return fmt.Sprintf("%s%08x", id.keyPrefix(), page) }

// restore finds the saved pages, and loads none.
func (c *pageCache) restore(ctx context.Context) error {
	var blobs []spool.Segment
	c.running, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.spool = spill.NewSpool(c.stage)
	err := c.stage.Scan(ctx, func(key string, value []byte) error {
		place, ok := strings.CutPrefix(key, entriesPrefix)
		if !ok {
			return nil
		}
		var side Side
		var number uint64
		_, err := fmt.Sscanf(place, "%d %x", &side, &number)
		b, p := c.bucket(bucketID{side, int64(number ^ 1<<63)}), page{size: len(value)}
		switch next := b.pageKey(len(b.pages)); {
		case key == b.keyPrefix()+coldSuffix:
			b.cold, err = strconv.Atoi(string(value))
			b.savedCold = b.cold
		case key == next+blobSuffix && json.Unmarshal(value, &p.blob) == nil:
			p.size, blobs = int(p.blob.Size), append(blobs, p.blob.Segment)
			fallthrough
		case key == next:
			b.pages, b.saved = append(b.pages, p), len(b.pages)+1
		default:
			return checkpoint.ErrDamaged
		}
		if err != nil || b.cold > len(b.pages) {
			return checkpoint.ErrDamaged
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.spool.Sweep(ctx, blobs...)
}

// read returns a page's data, from wherever it is.
func (c *pageCache) read(ctx context.Context, b *bucket, i int) (data []byte, err error) {
	switch p := &b.pages[i]; {
	case p.data != nil:
		return p.data, nil
	case p.file != nil:
		data = hugepage.Grow(data, p.size)[:p.size]
		_, err = p.file.ReadAt(data, p.offset)
	case p.blob != nil:
		data, err = c.readBlob(ctx, p.blob)
	default:
		data, err = c.stage.Get(ctx, b.pageKey(i))
	}
	if err == nil && len(data) != b.pages[i].size {
		err = checkpoint.ErrDamaged
	}
	return data, err
}

func (c *pageCache) readBlob(ctx context.Context, saved *savedBlob) ([]byte, error) {
	blob, err := c.spool.Open(ctx, saved.Segment)
	if err != nil {
		return nil, err
	}
	defer func() { _ = blob.Close() }()
	data := hugepage.Grow([]byte(nil), int(saved.Size))[:saved.Size]
	if _, err = io.ReadFull(blob, data); err == nil && stored.Checksum(data) != saved.Checksum {
		err = checkpoint.ErrDamaged
	}
	return data, err
}

// writeTemporary copies a page to a temporary file.
func (c *pageCache) writeTemporary(p *page) error {
	if len(c.files) == 0 || c.files[len(c.files)-1].size >= fileBytes {
		file, err := spill.TempFile(c.stage)
		if err != nil {
			return err
		}
		c.files = append(c.files, &pageFile{File: file})
	}
	f := c.files[len(c.files)-1]
	p.file, p.offset = f, f.size
	f.size, f.pages = f.size+int64(p.size), f.pages+1
	_, err := f.Write(p.data)
	return err
}

// closeFiles closes the temporary files: all, or those whose pages have expired.
func (c *pageCache) closeFiles(all bool) (err error) {
	c.files = slices.DeleteFunc(c.files, func(f *pageFile) bool {
		if all || f.pages == 0 {
			err = cmp.Or(err, f.Close())
		}
		return all || f.pages == 0
	})
	return err
}

// save adds the changed pages to a barrier's checkpoint.
func (c *pageCache) save(barrier *flow.Barrier) error {
	for _, b := range c.dirty {
		if c.stage.Pipeline().Durable() && c.buckets[b.bucketID] == b {
			c.saveBucket(barrier, b)
		}
		b.dirty, b.saved = false, len(b.pages)
		b.open = b.open && b.pages[b.saved-1].size < c.openBelow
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
	return cmp.Or(c.tables[Left].Checkpoint(barrier), c.tables[Right].Checkpoint(barrier))
}

func (c *pageCache) saveBucket(barrier *flow.Barrier, b *bucket) {
	if b.cold != b.savedCold {
		b.savedCold = b.cold
		c.stage.Put(b.keyPrefix()+coldSuffix, strconv.AppendInt(nil, int64(b.cold), 10))
	}
	for i := b.saved; i < len(b.pages); i++ {
		key, data := b.pageKey(i), b.pages[i].data
		if b.pages[i].size < c.blobFrom {
			c.stage.Put(key, data)
			continue
		}
		blob := c.startBlob(&b.pages[i])
		c.stage.Delete(key) // it may have been saved while it was small
		barrier.BeforeSave(func(context.Context) error {
			<-blob.done
			encoded, _ := json.Marshal(blob) // these types cannot fail
			c.stage.Put(key+blobSuffix, encoded)
			return c.inStep(blob.err)
		})
	}
}

// startBlob has a page that takes no more entries written as a blob, unless that has begun. The page
// can then leave memory before its checkpoint, which also has less to wait for.
func (c *pageCache) startBlob(p *page) *savedBlob {
	if p.blob == nil {
		blob, data := &savedBlob{done: make(chan struct{})}, p.data
		p.blob = blob
		c.writers.Go(func() error {
			defer close(blob.done)
			blob.err = blob.write(c.spool.NewWriter(c.running), data)
			blob.written.Store(blob.err == nil)
			return nil
		})
	}
	return p.blob
}

func (s *savedBlob) write(w *spool.Writer, data []byte) (err error) {
	for piece := range slices.Chunk(data, firstPage) { // the writer copies each, within the processor's cache
		s.Checksum = stored.ExtendChecksum(s.Checksum, piece)
		if _, err := w.Write(piece); err != nil {
			w.Abandon()
			return disk.Advise(err)
		}
	}
	if err := w.Spill(); err != nil { // or else a small page would be part of its value
		w.Abandon()
		return disk.Advise(err)
	}
	s.Segment, err = w.Seal()
	return disk.Advise(err)
}

// expire forgets a side's buckets before the one with a number. Call it before save.
func (c *pageCache) expire(barrier *flow.Barrier, side Side, number int64) error {
	c.tables[side].DropBefore(number)
	for id, b := range c.buckets {
		if id.side != side || id.number >= number {
			continue
		}
		for i, p := range b.pages {
			key := b.pageKey(i)
			if p.blob != nil {
				key += blobSuffix
				barrier.AfterCommit(func(ctx context.Context) error {
					if p.blob.done != nil {
						<-p.blob.done
					}
					return c.spool.Release(ctx, p.blob.Segment)
				})
			} else if p.file != nil {
				p.file.pages--
			}
			c.stage.Delete(key)
		}
		if b.savedCold > 0 {
			c.stage.Delete(b.keyPrefix() + coldSuffix)
		}
		c.size -= b.size
		delete(c.buckets, id)
		delete(c.resident, b)
	}
	return c.closeFiles(false)
}
