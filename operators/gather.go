package operators

import (
	"cmp"
	"context"
	"iter"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
)

// gather turns single items into batches without ever waiting to fill one: a
// batch is what has arrived while send was busy with the previous one.
func gather[T any](ctx context.Context, items func(context.Context) iter.Seq[T], send func(batch []T) error) error {
	var (
		mu      sync.Mutex
		pending []T
		begun   = make(chan struct{}, 1) // pending has its first item
		emptied = make(chan struct{}, 1) // pending was full and has been taken
	)
	sender, ctx := errgroup.WithContext(ctx)
	sender.Go(func() error {
		for range begun {
			mu.Lock()
			batch := pending
			pending = make([]T, 0, len(batch))
			mu.Unlock()
			if len(batch) == batchSize {
				emptied <- struct{}{}
			}
			if err := send(batch); err != nil {
				return err
			}
		}
		return nil
	})
	err := flow.Guard(func() error {
		defer close(begun)
		for item := range items(ctx) {
			mu.Lock()
			pending = append(pending, item)
			count := len(pending)
			mu.Unlock()
			switch count {
			case 1:
				begun <- struct{}{}
			case batchSize:
				select {
				case <-emptied:
				case <-ctx.Done():
				}
			}
			if ctx.Err() != nil {
				break
			}
		}
		return ctx.Err()
	})
	return cmp.Or(sender.Wait(), err)
}
