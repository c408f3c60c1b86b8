package discover

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/retry"
)

// A Store wraps a filestore.Volume, and repeats its calls while it is unavailable.
type Store struct {
	filestore.Volume
	filestore.Traits
	policy  retry.Policy
	latency latency
	// outside maps the paths given to rotated files outside the input to their real ones.
	outside outsidePaths
}

func newStore(store filestore.Volume, rules *Rules, outage *retry.Outage) *Store {
	policy := retry.Policy{
		Temporary:  func(err error) bool { return errors.Is(err, filestore.ErrUnavailable) },
		FirstPause: 20 * time.Millisecond, MaxPause: 5 * time.Second, Grace: 500 * time.Millisecond, Observer: outage,
	}
	if !rules.Watch {
		policy.Limit = rules.GiveUp
	}
	return &Store{Volume: store, Traits: store.Traits(), policy: policy}
}

// Remote reports whether each call is a request to a server.
func (s *Store) Remote() bool { return s.Ahead > 0 }

// pausePerFile keeps listings to about a hundredth of a core, or to a request every
// two seconds.
func (s *Store) pausePerFile() time.Duration {
	if s.Remote() {
		return 2 * time.Millisecond
	}
	return 300 * time.Microsecond
}

// Stat describes a file.
func (s *Store) Stat(ctx context.Context, path string) (filestore.Info, error) {
	if target, ok := s.outside.target(path); ok {
		return s.statOutside(ctx, path, target)
	}
	return retry.Get(ctx, s.policy, func(ctx context.Context) (filestore.Info, error) { return s.Volume.Stat(ctx, path) })
}

// list may visit a file more than once.
func (s *Store) list(ctx context.Context, options filestore.Listing, visit func(filestore.Info) error) error {
	return s.retryFromProgress(ctx, func(ctx context.Context) (progress bool, err error) {
		furthest := options.After
		err = s.List(ctx, options, func(info filestore.Info) error {
			options.After = info.Path
			return visit(info)
		})
		return options.After > furthest, err
	})
}

// retryFromProgress repeats a call that can go on from where it broke off. A try that
// makes progress starts the pauses and the time limit afresh.
func (s *Store) retryFromProgress(ctx context.Context, call func(context.Context) (progress bool, err error)) error {
	for again := true; again; {
		err := s.policy.Do(ctx, func(ctx context.Context) error {
			progress, err := call(ctx)
			again = progress && errors.Is(err, filestore.ErrUnavailable)
			if again {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Open returns a file's content. The reads of a remote file are repeated too.
func (s *Store) Open(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	if info.Err != nil {
		return nil, info.Err
	}
	return s.openWith(ctx, info, s.Volume.Open)
}

func (s *Store) openWith(ctx context.Context, info filestore.Info, open func(context.Context, filestore.Info) (filestore.Content, error)) (filestore.Content, error) {
	content, err := retry.Get(ctx, s.policy, func(ctx context.Context) (filestore.Content, error) { return open(ctx, info) })
	if err == nil && s.Remote() {
		content = retriedContent{content, s, ctx}
	}
	return content, err
}

type retriedContent struct {
	filestore.Content
	store *Store
	ctx   context.Context
}

func (r retriedContent) ReadAt(data []byte, offset int64) (done int, err error) {
	err = r.store.retryFromProgress(r.ctx, func(context.Context) (bool, error) {
		n, err := r.Content.ReadAt(data[done:], offset+int64(done))
		done += n
		if done == len(data) {
			return true, nil
		}
		return n > 0, err
	})
	return done, err
}

// Remove deletes a file or, if to is not empty, moves it there.
func (s *Store) Remove(ctx context.Context, info filestore.Info, to string) error {
	tried := false
	return s.policy.Do(ctx, func(ctx context.Context) (err error) {
		if to == "" {
			err = s.Volume.Remove(ctx, info)
		} else {
			err = s.Move(ctx, info, to)
		}
		if tried && errors.Is(err, fs.ErrNotExist) { // an earlier try worked, and its reply was lost
			return nil
		}
		tried = true
		return err
	})
}
