package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesink/spool"
)

const (
	parallelRequests = 32
	// uploadTries bounds the uploads of one part, in case something keeps aborting them.
	uploadTries = 10
)

// errTaken reports that a key holds another writer's object.
var errTaken = errors.New("another writer has put an object there")

func forEach[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, item)
		})
	}
	return group.Wait()
}

// publish makes a part visible, in place of the object with a tag or of none.
func (d *drafts) publish(ctx context.Context, part filesink.Part[staged], replaces string) error {
	at, ref := d.root.plus(part.Name), part.Ref
	for tries := 1; ; tries++ {
		failed := d.write(ctx, at, &ref, replaces)
		err := d.settle(ctx, at, ref.Token, failed)
		// An upload that was not completed is of no more use, even if its twin was.
		if ref.Upload != "" && (failed == nil || d.hasty().abort(ctx, at, ref.Upload) == nil) {
			d.forget(at)
		}
		if !errors.Is(err, errUploadLost) || tries == uploadTries {
			return about(at, err)
		}
		ref.Upload = ""
	}
}

// settle finds out whether a write that seems to have failed was made after all:
// by an attempt whose reply was lost, or by an earlier run.
func (d *drafts) settle(ctx context.Context, at location, token string, failed error) error {
	if failed == nil || ctx.Err() != nil || errors.Is(failed, filestore.ErrUnavailable) {
		return failed
	}
	switch ours, err := d.holds(ctx, at, token); {
	case ours:
		return nil
	case disk.Ignore(err, fs.ErrNotExist) != nil:
		return fmt.Errorf("%w, and then %w", fail(nil, "%v", failed), err)
	case errors.Is(failed, filestore.ErrChanged), errors.Is(failed, fs.ErrNotExist):
		return errTaken
	}
	return failed
}

// write makes one attempt, and notes in ref the upload that it uses.
func (d *drafts) write(ctx context.Context, at location, ref *staged, replaces string) (err error) {
	if len(ref.ETags) == 0 {
		return d.put(ctx, at, d.read(ctx, ref.Spool), tokenOf(ref.Token), replaces)
	}
	if ref.Upload == "" {
		if err := d.uploadAgain(ctx, at, ref); err != nil {
			return err
		}
	}
	return d.completeUpload(ctx, at, ref.Upload, ref.ETags, replaces)
}

func (d *drafts) uploadAgain(ctx context.Context, at location, ref *staged) (err error) {
	if ref.Freed {
		return errors.New("the server dropped the upload of this part: run again, with --state if it takes longer than the server keeps uploads")
	}
	if ref.Upload, err = d.begin(ctx, at, ref.Token); err != nil {
		return err
	}
	// A chunk always ends where a segment does.
	chunks, indexes := [][]spool.Segment{nil}, []int{0}
	for _, segment := range ref.Spool {
		if last := len(chunks) - 1; sizeOf(chunks[last]) >= chunkSize(last) {
			chunks, indexes = append(chunks, nil), append(indexes, last+1)
		}
		chunks[len(chunks)-1] = append(chunks[len(chunks)-1], segment)
	}
	ref.ETags = make([]string, len(chunks))
	return forEach(ctx, indexes, func(ctx context.Context, i int) (err error) {
		ref.ETags[i], err = d.uploadChunk(ctx, at, ref.Upload, i, d.read(ctx, chunks[i]))
		return err
	})
}

// release frees the spools of parts that are visible.
func (d *drafts) release(ctx context.Context, published []filesink.Part[staged]) error {
	return forEach(ctx, published, func(ctx context.Context, part filesink.Part[staged]) error {
		return d.spool.Release(ctx, slices.Concat(part.Ref.Spool, part.Ref.Spent)...)
	})
}
