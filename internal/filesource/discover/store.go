package discover

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/retry"
)

// A RetryingStore wraps a filestore.Store, and repeats its calls while it is unavailable.
type RetryingStore struct {
	filestore.Store
	filestore.Traits
	policy  retry.Policy
	latency latency
	// outside maps the paths given to rotated files outside the input to their real ones.
	outside outsidePaths
}

func newRetryingStore(store filestore.Store, rules *Rules, outage *retry.Outage) *RetryingStore {
	policy := retry.Policy{
		Temporary:  func(err error) bool { return errors.Is(err, filestore.ErrUnavailable) },
		FirstPause: 20 * time.Millisecond, MaxPause: 5 * time.Second, Grace: 500 * time.Millisecond, Observer: outage,
	}
	if !rules.Watch {
		policy.Limit = rules.GiveUp
	}
	return &RetryingStore{Store: store, Traits: store.Traits(), policy: policy}
}

// Remote reports whether each call is a request to a server.
func (s *RetryingStore) Remote() bool { return s.Ahead > 0 }

// pausePerFile keeps listings to about a hundredth of a core, or to a request every
// two seconds.
func (s *RetryingStore) pausePerFile() time.Duration {
	if s.Remote() {
		return 2 * time.Millisecond
	}
	return 300 * time.Microsecond
}

// Stat describes a file.
func (s *RetryingStore) Stat(ctx context.Context, path string) (filestore.Info, error) {
	if target, ok := s.outside.target(path); ok {
		return s.statOutside(ctx, path, target)
	}
	return retry.Get(ctx, s.policy, func(ctx context.Context) (filestore.Info, error) { return s.Store.Stat(ctx, path) })
}

// list may visit a file more than once.
func (s *RetryingStore) list(ctx context.Context, options filestore.ListOptions, visit func(filestore.Info) error) error {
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
func (s *RetryingStore) retryFromProgress(ctx context.Context, call func(context.Context) (progress bool, err error)) error {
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
func (s *RetryingStore) Open(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	return s.openWith(ctx, info, s.Store.Open)
}

func (s *RetryingStore) openWith(ctx context.Context, info filestore.Info, open func(context.Context, filestore.Info) (filestore.Content, error)) (filestore.Content, error) {
	if info.Err != nil {
		return nil, info.Err
	}
	content, err := retry.Get(ctx, s.policy, func(ctx context.Context) (filestore.Content, error) { return open(ctx, info) })
	if err == nil && s.Remote() {
		content = retriedContent{content, s, ctx}
	}
	return content, err
}

type retriedContent struct {
	filestore.Content
	store *RetryingStore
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

// Sync makes the removals from a folder of a mutable store durable.
func (s *RetryingStore) Sync(ctx context.Context, folder string) error {
	return s.policy.Do(ctx, func(context.Context) error { return s.Mutable.Sync(folder) })
}

// Remove deletes a file or, if to is not empty, moves it there.
func (s *RetryingStore) Remove(ctx context.Context, info filestore.Info, to string) error {
	return s.takeAway(ctx, func(ctx context.Context) error {
		if to == "" {
			return s.Store.Remove(ctx, info)
		}
		return s.Move(ctx, info, to)
	})
}

// Rename gives a file of a mutable store another path, even while it is being written.
func (s *RetryingStore) Rename(ctx context.Context, info filestore.Info, to string) error {
	return s.takeAway(ctx, func(context.Context) error { return s.Mutable.Rename(info, to) })
}

// takeAway repeats a call that takes a file from its path.
func (s *RetryingStore) takeAway(ctx context.Context, call func(context.Context) error) error {
	tried := false
	return s.policy.Do(ctx, func(ctx context.Context) error {
		err := call(ctx)
		if tried && errors.Is(err, fs.ErrNotExist) { // an earlier try worked, and its reply was lost
			return nil
		}
		tried = true
		return err
	})
}
