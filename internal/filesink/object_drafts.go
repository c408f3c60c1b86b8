package filesink

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink/spool"
)

const (
	parallelChunks = 8
	// earlyUpload is the size from which an atomic run sends an ended part at once,
	// although that takes three requests and not one.
	earlyUpload = 1 << 20
)

// AtomicSpoolLimit is how much an atomic run keeps in temporary files after uploading
// it. Beyond that a lost upload fails the run, which can be repeated. Tests lower it.
var AtomicSpoolLimit int64 = 1 << 30

// FirstChunkSize is the size of an upload's first chunks. Tests lower it.
var FirstChunkSize int64 = 8 << 20

// chunkSize is the size of an upload's chunk. It doubles now and then, since an
// upload has at most 10,000.
func chunkSize(index int) int64 { return FirstChunkSize << (index / 1000) }

// objectDestination returns the destination for a store that shows files by a conditional write.
func objectDestination(r *run) destination[spooledObject] {
	objects := &objects{run: r, spools: newStagedSpools(r, objectStaging(r)), uploads: newUploads(r), slots: make(chan struct{}, parallelChunks)}
	switch {
	case r.single():
		return &singleObject{atomicBase: atomicBase{objects}}
	case r.atomic:
		return &atomicObjects{atomicBase: atomicBase{objects}}
	}
	return newRolling(r, newLaneObject(r), objectPublisher{objects})
}

// A spooledObject is what a checkpoint holds of a part that is to become an object.
// The spool is the truth: the upload only saves time, and may be lost at any moment.
type spooledObject struct {
	// Token goes into the object's metadata, and tells this writing of it from any other.
	Token string          `json:",omitempty"`
	Spool []spool.Segment `json:",omitempty"`
	// Spent is the spool from which a seal made this one.
	Spent []spool.Segment `json:",omitempty"`
	// Upload is empty if the part is too small for one, or if it was lost.
	Upload   string   `json:",omitempty"`
	Receipts []string `json:"ETags,omitempty"`
	// Freed says that an atomic run has let go of some of the spool.
	Freed bool `json:",omitempty"`
}

// objects is what all destinations of objects do alike: they spool parts in the
// state, upload them from there, and publish them.
type objects struct {
	*run
	spools  *spools
	uploads *uploads

	spooled atomic.Int64 // bytes that an atomic run has put into its spools so far
	slots   chan struct{}
	sending sync.WaitGroup
	failed  atomic.Pointer[error] // the first failure of a chunk
}

func (o *objects) Create(ctx context.Context, name string, seal sealFunc) (draft[spooledObject], error) {
	return o.newDraft(ctx, name, seal), nil
}

func (o *objects) Resume(ctx context.Context, part partRef[spooledObject], seal sealFunc) (spooledObject, error) {
	return o.sealed(ctx, part.Name, part.Ref.Spool, seal)
}

// sealed makes a part from a spool.
func (o *objects) sealed(ctx context.Context, name string, raw []spool.Segment, seal sealFunc) (spooledObject, error) {
	file := o.newDraft(ctx, name, nil)
	if err := o.spools.sealTo(ctx, file, seal, raw); err != nil {
		return spooledObject{}, err
	}
	part, err := file.End(ctx)
	if err != nil {
		return part, err
	}
	if !o.durable {
		return part, o.spools.Release(ctx, raw...)
	}
	part.Spent = blobsOf(raw)
	return part, nil
}

func (o *objects) Prepare(context.Context, commit[spooledObject]) error {
	o.spools.endedMemory.Store(0)
	return nil
}

// cleanUp aborts even the uploads that a checkpoint names, for their spools remain.
// It returns the context in which any other cleaning up must be done.
func (o *objects) cleanUp() (context.Context, context.CancelFunc) {
	o.sending.Wait()
	o.spools.close()
	return o.uploads.abortUnfinished()
}

// atomicBase completes objects for an atomic run, which leaves no state to sweep.
type atomicBase struct{ *objects }

func (atomicBase) Sweep(context.Context, []partRef[spooledObject]) error { return nil }

func (a atomicBase) Close() error {
	_, cancel := a.cleanUp()
	cancel()
	return nil
}

// An objectDraft is a part being spooled. Each full chunk is uploaded in the background.
type objectDraft struct {
	objects *objects
	ctx     context.Context
	name    string
	token   string
	seal    sealFunc
	spool   *partSpool

	// chunked says that the spool is the file, and that the store takes it in chunks.
	chunked bool
	unsent  int   // the index of the first cut of the chunk being filled
	filled  int64 // the bytes in that chunk
	chunks  []*chunk
	upload  func() (filestore.Upload, error) // begins it when first called
	sending sync.WaitGroup
}

// A chunk is the outcome of sending one.
type chunk struct {
	receipt string
	freed   bool
	err     error
}

func (o *objects) newDraft(ctx context.Context, name string, seal sealFunc) *objectDraft {
	sum := sha256.Sum256(fmt.Append(nil, o.owner, name))
	token := fmt.Sprintf("%x", sum[:12])
	return &objectDraft{
		objects: o, ctx: ctx, name: name, token: token, seal: seal, spool: o.spools.begin(ctx),
		chunked: seal == nil && o.writer.Uploads != nil,
		upload:  sync.OnceValues(func() (filestore.Upload, error) { return o.uploads.begin(ctx, o.path(name), token) }),
	}
}

func (d *objectDraft) Write(p []byte) (written int, err error) {
	if !d.chunked {
		return d.spool.Write(p)
	}
	for written < len(p) && err == nil {
		room := chunkSize(len(d.chunks)) - d.filled
		var n int
		n, err = d.spool.Write(p[written:][:min(int64(len(p)-written), room)])
		written += n
		d.filled += int64(n)
		if err == nil && int64(n) == room {
			err = d.send()
		}
	}
	return written, err
}

func (d *objectDraft) Save() func(context.Context) (spooledObject, error) {
	save := d.spool.save()
	return func(context.Context) (spooledObject, error) {
		segments, err := save()
		return spooledObject{Spool: segments}, err
	}
}

// send starts the upload of the chunk being filled. It waits for a free slot,
// which is the backpressure.
func (d *objectDraft) send() error {
	o := d.objects
	if err := d.spool.spill(); err != nil {
		return err
	}
	d.spool.cut()
	cuts, index, result := d.spool.cuts[d.unsent:], len(d.chunks), new(chunk)
	result.freed = o.atomic && o.spooled.Add(d.filled) > AtomicSpoolLimit
	d.chunks, d.unsent, d.filled = append(d.chunks, result), len(d.spool.cuts), 0
	select {
	case o.slots <- struct{}{}:
	case <-d.ctx.Done():
		return d.ctx.Err()
	}
	d.sending.Add(1)
	o.sending.Go(func() {
		defer d.sending.Done()
		defer func() { <-o.slots }()
		result.err = flow.Guard(func() error { return d.sendChunk(cuts, index, result) })
		if disk.Ignore(result.err, filestore.ErrUploadLost) != nil {
			o.failed.CompareAndSwap(nil, &result.err)
		}
	})
	if failed := o.failed.Load(); failed != nil {
		return *failed
	}
	return nil
}

func (d *objectDraft) sendChunk(cuts []cut, index int, result *chunk) error {
	o := d.objects
	segments, err := segmentsOf(cuts)
	if err != nil {
		return err
	}
	upload, err := d.upload()
	if err != nil {
		return err
	}
	result.receipt, err = o.store.uploadChunk(d.ctx, upload, index, o.spools.body(d.ctx, segments))
	if err != nil || !result.freed {
		return err
	}
	return o.spools.Release(d.ctx, segments...)
}

func (d *objectDraft) End(ctx context.Context) (spooledObject, error) {
	o := d.objects
	early := o.atomic && (d.filled >= earlyUpload || o.spooled.Load() > AtomicSpoolLimit)
	if d.filled > 0 && (len(d.chunks) > 0 || early) {
		if err := d.send(); err != nil {
			return spooledObject{}, err
		}
	} else if o.atomic {
		o.spooled.Add(d.filled)
	}
	segments, err := d.spool.end()
	if err != nil {
		return spooledObject{}, err
	}
	if d.seal != nil {
		return o.sealed(ctx, d.name, segments, d.seal)
	}
	for _, segment := range segments {
		o.spools.endedMemory.Add(int64(cap(segment.Inline)))
	}
	return d.describe(segments)
}

// describe waits for the chunks. If the upload is lost, publishing makes a new one.
func (d *objectDraft) describe(segments []spool.Segment) (part spooledObject, err error) {
	d.sending.Wait()
	part = spooledObject{Token: d.token, Spool: segments}
	for _, chunk := range d.chunks {
		part.Receipts = append(part.Receipts, chunk.receipt)
		part.Freed = part.Freed || chunk.freed
		err = cmp.Or(err, disk.Ignore(chunk.err, filestore.ErrUploadLost))
	}
	lost := slices.ContainsFunc(d.chunks, func(c *chunk) bool { return errors.Is(c.err, filestore.ErrUploadLost) })
	if err != nil || len(d.chunks) == 0 || lost {
		return part, err
	}
	upload, err := d.upload()
	part.Upload = upload.ID
	return part, err
}
