package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/parts"
	"github.com/streamer/streamer/internal/spool"
)

const (
	// hiddenPrefix starts the names of the empty objects that say whose an output is.
	hiddenPrefix = ".streamer-"

	parallelUploads = 8
	// memoryLimit is for the spools of all parts of an output.
	memoryLimit = 8 << 20
	// tidyTimeout bounds the clearing up that the next run could also do.
	tidyTimeout = 5 * time.Second
)

// staged is what a checkpoint holds of a part. The spool is the truth: the
// upload only saves time, and may be lost or aborted at any moment.
type staged struct {
	Token string          `json:",omitempty"`
	Spool []spool.Segment `json:",omitempty"`
	// Spent is the spool from which a seal made this one.
	Spent  []spool.Segment `json:",omitempty"`
	Upload string          `json:",omitempty"`
	ETags  []string        `json:",omitempty"`
	// Freed says that an atomic run has let go of some of the spool.
	Freed bool `json:",omitempty"`
}

// drafts is what all kinds of output do alike: they spool parts in the
// checkpoint store, upload them from there, and publish them.
type drafts struct {
	*session
	try             retrier
	log             *zap.Logger
	options         Output
	root            location
	owner           checkpoint.Owner
	atomic, durable bool
	spool           *spool.Spool

	held, inlined atomic.Int64 // bytes of memory in open parts, and in ended ones
	spooled       atomic.Int64 // bytes of all chunks so far
	slots         chan struct{}
	background    sync.WaitGroup
	failed        atomic.Pointer[error] // of an upload in the background
	// tidying covers the aborting of old uploads, which no new one may overlap.
	tidying sync.WaitGroup

	mu      sync.Mutex
	open    map[*draft]bool
	uploads map[string]string // unfinished ids by key; empty until the server has answered
}

func (d *drafts) Create(ctx context.Context, name string, seal parts.Seal) (parts.Draft[staged], error) {
	return d.newDraft(ctx, name, seal), nil
}

func (d *drafts) Resume(ctx context.Context, part parts.Part[staged], seal parts.Seal) (staged, error) {
	if seal == nil {
		seal = parts.Copy
	}
	return d.sealed(ctx, part.Name, part.Ref.Spool, seal)
}

// sealed makes a part from a spool.
func (d *drafts) sealed(ctx context.Context, name string, raw []spool.Segment, seal parts.Seal) (staged, error) {
	file, source := d.newDraft(ctx, name, nil), d.read(ctx, raw).open()
	defer source.Close()
	if err := seal(file, source); err != nil {
		return staged{}, err
	}
	part, err := file.End(ctx)
	if err != nil {
		return part, err
	}
	if !d.durable {
		return part, d.spool.Release(ctx, raw...)
	}
	part.Spent = slices.DeleteFunc(slices.Clone(raw), func(s spool.Segment) bool { return s.Blob == "" })
	return part, nil
}

func (d *drafts) Prepare(context.Context, parts.Commit[staged]) error {
	d.inlined.Store(0)
	return nil
}

func (d *drafts) begin(ctx context.Context, at location, token string) (string, error) {
	d.tidying.Wait()
	d.note(at, "")
	id, err := d.beginUpload(ctx, d.try, &s3.CreateMultipartUploadInput{Bucket: &at.bucket, Key: &at.key, Metadata: map[string]string{tokenField: token}})
	d.note(at, id)
	return id, err
}

func (d *drafts) note(at location, upload string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.uploads[at.key] = upload
}

// tidy aborts, in the background, the uploads of other runs that have chosen keys.
func (d *drafts) tidy(ctx context.Context, chosen func(key string) bool) {
	d.tidying.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 4*tidyTimeout)
		defer cancel()
		d.warnOfUploads(d.abortAll(ctx, d.session.try, d.root, chosen))
	})
}

func (d *drafts) warnOfUploads(err error) {
	if err != nil {
		d.log.Warn("unfinished uploads may be left; a lifecycle rule can abort them", zap.String("cause", err.Error()))
	}
}

// Close aborts even the uploads that a checkpoint names, for their spools remain.
func (d *drafts) Close() error {
	d.background.Wait()
	for draft := range d.open {
		draft.abandon()
	}
	ctx, cancel := context.WithTimeout(context.Background(), tidyTimeout+time.Duration(len(d.uploads))*time.Second/100)
	defer cancel()
	var aborts []func(context.Context) error
	for key, id := range d.uploads {
		aborts = append(aborts, func(ctx context.Context) error {
			if id == "" {
				return d.abortAll(ctx, d.session.try, location{d.root.bucket, key}, func(other string) bool { return other == key })
			}
			return d.abort(ctx, d.session.try, location{d.root.bucket, key}, id)
		})
	}
	d.warnOfUploads(forEach(ctx, aborts, func(ctx context.Context, abort func(context.Context) error) error { return abort(ctx) }))
	d.tidying.Wait()
	return nil
}

// read returns the bytes of segments, of which one at a time is open.
func (d *drafts) read(ctx context.Context, segments []spool.Segment) body {
	return body{sizeOf(segments), func() io.ReadCloser { return &spoolReader{ctx: ctx, spool: d.spool, rest: segments} }}
}

func sizeOf(segments []spool.Segment) (size int64) {
	for _, segment := range segments {
		size += segment.Size
	}
	return size
}

// A spoolReader may be closed during a Read, since the HTTP client can return
// while it is still sending.
type spoolReader struct {
	ctx   context.Context
	spool *spool.Spool

	mu      sync.Mutex
	rest    []spool.Segment
	current io.ReadCloser
}

func (r *spoolReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n == 0 && err == nil && len(p) > 0 {
		if r.current == nil {
			if len(r.rest) == 0 {
				return 0, io.EOF
			}
			if r.current, err = r.spool.Open(r.ctx, r.rest[0]); err != nil {
				return 0, fmt.Errorf("reading the spool: %w", err)
			}
			r.rest = r.rest[1:]
		}
		if n, err = r.current.Read(p); errors.Is(err, io.EOF) {
			err, r.current = r.current.Close(), nil
		}
	}
	return n, err
}

func (r *spoolReader) Close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		err = r.current.Close()
	}
	r.current, r.rest = nil, nil
	return err
}
