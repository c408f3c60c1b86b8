package filesink

import (
	"context"
	"errors"
	"io/fs"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/base/option"
)

// A singleObject is the destination of an atomic pipeline that writes one object.
type singleObject struct {
	atomicBase
	// replaces is the tag of the object that was there at the start.
	replaces string
}

func (s *singleObject) Open(ctx context.Context, _ history) error {
	object, err := s.store.head(ctx, s.root)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// A store may say the same of a missing bucket, which a listing tells apart.
		// Writing one object needs no permission to list.
		return disk.Ignore(s.store.probe(ctx, s.root), fs.ErrPermission)
	case err != nil:
		return err
	case !s.Overwrite:
		return option.Error("it exists: use --overwrite, or name another output")
	}
	s.replaces = object.Tag
	return s.checkInputs(s.root)
}

func (s *singleObject) Publish(ctx context.Context, commit commit[spooledObject]) (err error) {
	if len(commit.Parts) > 0 {
		err = s.showPart(ctx, commit.Parts[0], s.replaces)
	} else if s.replaces != "" {
		err = s.store.deleteObject(ctx, s.root, s.replaces)
	}
	if errors.Is(err, errTaken) {
		return option.Errorf("%w since this run began: name another output, or run again with --overwrite", errTaken)
	}
	if err == nil {
		s.uploads.abortStrays(ctx, s.root, func(path string) bool { return path == s.root })
	}
	return err
}
