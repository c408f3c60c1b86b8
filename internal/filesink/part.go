package filesink

import (
	"context"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
)

var errLayoutChanged = option.Error("the records' fields changed, and one file has one header: fix them with --select, or name a directory")

// savedPart is what the state holds of an open part.
type savedPart[R any] struct {
	partRef[R]
	Recipe recipe
}

// A part is a file from its first record until it is in an intent.
type part[R any] struct {
	savedPart[R]
	folder string
	layout flow.Layout
	sealed bool // it is made from a spool when it ends
	draft  draft[R]
	finish func(context.Context) (R, error) // ends the draft, or resumes an earlier run's

	buffer  []byte // not yet given to the draft
	size    int64
	changed bool          // since the last barrier
	waiting bool          // it has ended, and is saved until the open parts have too
	saved   chan struct{} // closed when the latest save is done; nil if the state lacks the part

	ending sync.Once
	err    error
}

// flush gives the buffer to the draft.
func (p *part[R]) flush() error {
	if len(p.buffer) == 0 {
		return nil
	}
	_, err := p.draft.Write(p.buffer)
	p.buffer = p.buffer[:0]
	return err
}

// end makes the part ready to publish, or waits for the call that does.
// sealing has a slot for each seal that may run, since one needs a core and much memory.
func (p *part[R]) end(ctx context.Context, sealing chan struct{}) error {
	p.ending.Do(func() {
		if p.saved != nil {
			select {
			case <-p.saved:
			case <-ctx.Done():
				p.err = ctx.Err()
				return
			}
		}
		if p.sealed {
			sealing <- struct{}{}
			defer func() { <-sealing }()
		}
		p.err = flow.Guard(func() (err error) {
			err = p.flush()
			if err == nil {
				p.Ref, err = p.finish(ctx)
			}
			return err
		})
		p.buffer, p.draft, p.finish = nil, nil, nil
	})
	return p.err
}
