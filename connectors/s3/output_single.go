package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

// A singleOutput is one object, written by an atomic pipeline.
type singleOutput struct {
	*drafts
	// replaces is the tag of the object that was there at the start.
	replaces string
}

func (s *singleOutput) Open(ctx context.Context, _ filesink.Past) error {
	head, err := s.head(ctx, s.root)
	switch {
	case errors.Is(err, fs.ErrNotExist): // which is also what HEAD says of a missing bucket
		_, err := s.hasKeys(ctx, s.root.folder())
		return disk.Ignore(err, errDenied)
	case err != nil:
		return err
	case !s.options.Overwrite:
		return errors.New("it exists: use --overwrite, or name another output")
	}
	s.replaces = tagOf(head.ETag)
	return s.checkInputs()
}

// checkInputs refuses to overwrite an output that is an input, or holds one.
func (d *drafts) checkInputs() error {
	for _, list := range d.options.Inputs {
		for _, input := range append(strings.Split(list, ","), list) {
			at, err := locate(strings.TrimSpace(input))
			if err == nil && at.bucket == d.root.bucket && strings.HasPrefix(at.folder().key, d.root.folder().key) {
				return fmt.Errorf("--overwrite would remove the input %s: name another output", at)
			}
		}
	}
	return nil
}

func (s *singleOutput) Publish(ctx context.Context, commit filesink.Commit[staged]) (err error) {
	if len(commit.Parts) > 0 {
		err = s.publish(ctx, commit.Parts[0], s.replaces)
	} else if s.replaces != "" {
		err = s.remove(ctx, s.root, s.replaces)
	}
	if errors.Is(err, errTaken) {
		return fmt.Errorf("%w since this run began: name another output, or run again with --overwrite", errTaken)
	}
	if err == nil {
		s.tidy(ctx, only(s.root))
	}
	return err
}
