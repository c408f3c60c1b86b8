package s3

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesink/spool"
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

func (d *drafts) Create(ctx context.Context, name string, seal filesink.Seal) (filesink.Draft[staged], error) {
	return d.newDraft(ctx, name, seal), nil
}

func (d *drafts) Resume(ctx context.Context, part filesink.Part[staged], seal filesink.Seal) (staged, error) {
	if seal == nil {
		seal = filesink.Copy
	}
	return d.sealed(ctx, part.Name, part.Ref.Spool, seal)
}

// sealed makes a part from a spool.
func (d *drafts) sealed(ctx context.Context, name string, raw []spool.Segment, seal filesink.Seal) (staged, error) {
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

// Sweep has nothing to do for an atomic run, which leaves no state.
func (*drafts) Sweep(context.Context, []filesink.Part[staged]) error { return nil }

func (d *drafts) Prepare(context.Context, filesink.Commit[staged]) error {
	d.inlined.Store(0)
	return nil
}

func (d *drafts) begin(ctx context.Context, at location, token string) (string, error) {
	d.tidying.Wait()
	d.note(at, "")
	id, err := d.beginUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &at.bucket, Key: &at.key, Metadata: tokenOf(token)})
	d.note(at, id)
	return id, err
}

func (d *drafts) forget(at location) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.uploads, at.key)
}

func (d *drafts) note(at location, upload string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.uploads[at.key] = upload
}

// tidy aborts, in the background, the uploads of other runs that have chosen keys.
func (d *drafts) tidy(ctx context.Context, chosen func(key, id string) bool) {
	d.tidying.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 4*tidyTimeout)
		defer cancel()
		d.warnOfUploads(d.hasty().abortAll(ctx, d.root, chosen))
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
	d.warnOfUploads(forEach(ctx, slices.Collect(maps.Keys(d.uploads)), func(ctx context.Context, key string) error {
		at := location{d.root.bucket, key}
		if id := d.uploads[key]; id != "" {
			return d.hasty().abort(ctx, at, id)
		}
		return d.hasty().abortAll(ctx, at, only(at))
	}))
	d.tidying.Wait()
	return nil
}
