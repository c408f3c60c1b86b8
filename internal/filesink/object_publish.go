package filesink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink/spool"
)

const (
	parallelRequests = 32
	// uploadTries bounds the uploads of one part, in case something keeps aborting them.
	uploadTries = 10
	// tokenField is the metadata by which a writer knows its own object after a lost reply or a crash.
	tokenField = "streamer-token"
)

// errTaken reports that a path holds another writer's object.
var errTaken = errors.New("another writer has put an object there")

func withToken(token string) map[string]string { return map[string]string{tokenField: token} }

// hasToken reports whether there is an object with a token at a path.
func (o *objects) hasToken(ctx context.Context, path, token string) (bool, error) {
	object, err := o.store.head(ctx, path)
	return err == nil && object.Metadata[tokenField] == token, ignoreMissing(err)
}

// showPart makes a part visible, in place of the object with the tag replaces, or of none.
func (o *objects) showPart(ctx context.Context, part partRef[spooledObject], replaces string) error {
	path, ref := o.path(part.Name), part.Ref
	for tries := 1; ; tries++ {
		failure := o.write(ctx, path, &ref, replaces)
		err := o.confirm(ctx, path, ref.Token, failure)
		// An upload that was not completed is of no more use, even if the object is there.
		if ref.Upload != "" && (failure == nil || o.store.quick().abortUpload(ctx, filestore.Upload{Path: path, ID: ref.Upload}) == nil) {
			o.uploads.forget(path)
		}
		if err == nil {
			return nil
		}
		if !errors.Is(err, filestore.ErrUploadLost) || tries == uploadTries {
			return fmt.Errorf("%s: %w", path, err)
		}
		ref.Upload = ""
	}
}

// confirm finds out whether a write that seems to have failed was made after all:
// by a try whose reply was lost, or by an earlier run.
func (o *objects) confirm(ctx context.Context, path, token string, failure error) error {
	if failure == nil || ctx.Err() != nil || isUnavailable(failure) {
		return failure
	}
	switch ours, err := o.hasToken(ctx, path, token); {
	case ours:
		return nil
	case err != nil:
		// Only the text of failure is kept, as nothing can be concluded from its kind.
		return fmt.Errorf("%s, and then %w", failure.Error(), err)
	case errors.Is(failure, filestore.ErrChanged), errors.Is(failure, fs.ErrNotExist):
		return errTaken
	}
	return failure
}

// write makes one attempt, and notes in ref the upload that it uses.
func (o *objects) write(ctx context.Context, path string, ref *spooledObject, replaces string) error {
	options := filestore.PutOptions{Replaces: replaces, Metadata: withToken(ref.Token)}
	if len(ref.Receipts) == 0 || o.writer.Uploads == nil {
		return o.store.put(ctx, path, o.spools.body(ctx, ref.Spool), options)
	}
	if ref.Upload == "" {
		if err := o.uploadAgain(ctx, path, ref); err != nil {
			return err
		}
	}
	return o.store.completeUpload(ctx, filestore.Upload{Path: path, ID: ref.Upload}, ref.Receipts, options)
}

func (o *objects) uploadAgain(ctx context.Context, path string, ref *spooledObject) error {
	if ref.Freed {
		return option.Error("the server dropped the upload of this part: run again, with --state if it takes longer than the server keeps uploads")
	}
	upload, err := o.uploads.begin(ctx, path, ref.Token)
	ref.Upload = upload.ID
	if err != nil {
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
	ref.Receipts = make([]string, len(chunks))
	return forEach(ctx, parallelRequests, indexes, func(ctx context.Context, i int) (err error) {
		ref.Receipts[i], err = o.store.uploadChunk(ctx, upload, i, o.spools.body(ctx, chunks[i]))
		return err
	})
}
