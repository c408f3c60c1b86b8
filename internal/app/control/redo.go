package control

import (
	"context"
	"errors"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/app/redo"
)

// RedoRejects has the rejected records sent through the pipeline again. It returns what a
// running process has made of them, or nil if that is left to the next run.
func (s State) RedoRejects(ctx context.Context) (*redo.Result, error) {
	last, err := s.reach(ctx, request{RedoRejects: true}, nil, func(store checkpoint.Store) error { return redo.Request(ctx, store) })
	if err == nil && last.Live != nil && last.Rejects == nil {
		err = errTooOld
	}
	return last.Rejects, err
}

var errTooOld = errors.New("the running process is an earlier version of streamer, which cannot redo rejects: restart it")
