package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesink/spool"
)

const (
	// earlyUpload is the size from which an atomic run sends an ended part at once,
	// although that takes three requests and not one.
	earlyUpload = 1 << 20
	writeSize   = 256 << 10 // keeps the spool's buffer small
)

// keepLimit is how much an atomic run keeps in temporary files after uploading
// it. Beyond that a lost upload fails the run, which can be repeated.
var keepLimit int64 = 1 << 30

// chunkSize is the size of an upload's numbered piece. It doubles now and then,
// since an upload has at most 10,000.
func chunkSize(index int) int64 { return 8 << 20 << (index / 1000) }

// A cut is a segment that takes no more bytes. Calling it makes it durable.
type cut = func() (spool.Segment, error)

// A draft is a part being written. Each full chunk is uploaded in the background.
type draft struct {
	output *drafts
	ctx    context.Context
	name   string
	seal   filesink.Seal // if set, the draft is only spooled
	token  string

	writer  *spool.Writer
	held    int
	cuts    []cut
	unsent  int   // index of the first cut of the chunk being filled
	filled  int64 // bytes in that chunk
	chunks  []*chunk
	upload  func() (id string, err error)
	sending sync.WaitGroup
}

type chunk struct {
	etag  string
	freed bool
	err   error
}

func (d *drafts) newDraft(ctx context.Context, name string, seal filesink.Seal) *draft {
	token := digest(fmt.Sprint(d.owner, name))
	created := &draft{
		output: d, ctx: ctx, name: name, seal: seal, token: token, writer: d.spool.NewWriter(ctx),
		upload: sync.OnceValues(func() (string, error) { return d.begin(ctx, d.root.plus(name), token) }),
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[created] = true
	return created
}

func (d *draft) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		room := chunkSize(len(d.chunks)) - d.filled
		n := int(min(int64(len(p)-written), room, writeSize))
		if _, err := d.writer.Write(p[written : written+n]); err != nil {
			return written, err
		}
		written += n
		if d.seal != nil {
			continue
		}
		if d.filled += int64(n); int64(n) == room {
			err = d.send()
		}
	}
	if d.account(); err == nil && d.held > 0 && d.output.held.Load()+d.output.inlined.Load() > memoryLimit {
		err = d.writer.Spill()
		d.account()
	}
	return written, err
}

// account keeps the output's count of memory up to date.
func (d *draft) account() {
	d.output.held.Add(int64(d.writer.Held() - d.held))
	d.held = d.writer.Held()
}

func (d *draft) cut() {
	if d.writer.Size() > 0 {
		d.cuts = append(d.cuts, sync.OnceValues(d.writer.Seal))
		d.writer = d.output.spool.NewWriter(d.ctx)
		d.account()
	}
}

func segmentsOf(cuts []cut) (segments []spool.Segment, err error) {
	segments = make([]spool.Segment, len(cuts))
	for i := 0; i < len(cuts) && err == nil; i++ {
		segments[i], err = cuts[i]()
	}
	return segments, err
}

// Save leaves a small tail in the writer, so that a trickle makes no blobs.
func (d *draft) Save() func(context.Context) (staged, error) {
	tail, small := d.writer.Peek()
	if !small {
		d.cut()
	}
	cuts := d.cuts
	return func(context.Context) (staged, error) {
		segments, err := segmentsOf(cuts)
		if tail.Size > 0 {
			segments = append(segments, tail)
		}
		return staged{Spool: segments}, err
	}
}

// send starts the upload of the chunk being filled. It waits for a free slot,
// which is the backpressure.
func (d *draft) send() error {
	if d.writer.Size() > 0 {
		if err := d.writer.Spill(); err != nil {
			return err
		}
	}
	d.cut()
	cuts, index, result := d.cuts[d.unsent:], len(d.chunks), new(chunk)
	result.freed = d.output.atomic && d.output.spooled.Add(d.filled) > keepLimit
	d.chunks, d.unsent, d.filled = append(d.chunks, result), len(d.cuts), 0
	select {
	case d.output.slots <- struct{}{}:
	case <-d.ctx.Done():
		return d.ctx.Err()
	}
	d.sending.Add(1)
	d.output.background.Go(func() {
		defer d.sending.Done()
		defer func() { <-d.output.slots }()
		if result.err = flow.Guard(func() error { return d.sendChunk(cuts, index, result) }); disk.Ignore(result.err, errUploadLost) != nil {
			d.output.failed.CompareAndSwap(nil, &result.err)
		}
	})
	if failed := d.output.failed.Load(); failed != nil {
		return *failed
	}
	return nil
}

func (d *draft) sendChunk(cuts []cut, index int, result *chunk) error {
	segments, err := segmentsOf(cuts)
	if err != nil {
		return err
	}
	id, err := d.upload()
	if err != nil {
		return err
	}
	o := d.output
	if result.etag, err = o.uploadChunk(d.ctx, o.root.plus(d.name), id, index, o.read(d.ctx, segments)); err != nil || !result.freed {
		return err
	}
	return o.spool.Release(d.ctx, segments...)
}

func (d *draft) End(ctx context.Context) (staged, error) {
	o := d.output
	early := o.atomic && (d.filled >= earlyUpload || o.spooled.Load() > keepLimit)
	if d.filled > 0 && (len(d.chunks) > 0 || early) {
		if err := d.send(); err != nil {
			return staged{}, err
		}
	} else if o.atomic {
		o.spooled.Add(d.filled)
	}
	d.cut()
	segments, err := segmentsOf(d.cuts)
	if err != nil {
		return staged{}, err
	}
	o.mu.Lock()
	delete(o.open, d)
	o.mu.Unlock()
	if d.seal != nil {
		return o.sealed(ctx, d.name, segments, d.seal)
	}
	for _, segment := range segments {
		o.inlined.Add(int64(cap(segment.Inline)))
	}
	return d.describe(segments)
}

// describe waits for the chunks. If the upload is lost, Publish makes a new one.
func (d *draft) describe(segments []spool.Segment) (part staged, err error) {
	d.sending.Wait()
	part = staged{Token: d.token, Spool: segments}
	lost := false
	for _, chunk := range d.chunks {
		part.ETags, part.Freed = append(part.ETags, chunk.etag), part.Freed || chunk.freed
		lost = lost || errors.Is(chunk.err, errUploadLost)
		err = cmp.Or(err, disk.Ignore(chunk.err, errUploadLost))
	}
	if err == nil && len(d.chunks) > 0 && !lost {
		part.Upload, err = d.upload()
	}
	return part, err
}

// abandon closes the files of a draft that was never ended.
func (d *draft) abandon() {
	d.writer.Abandon()
	for _, cut := range d.cuts {
		_, _ = cut()
	}
}
