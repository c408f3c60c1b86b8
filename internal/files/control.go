package files

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
)

// A Control reaches a running source. The zero value is ready to be put in an Input.
type Control struct {
	running atomic.Pointer[attachment]
	recent  atomic.Pointer[[]Receipt]
}

type attachment struct {
	*source
	ended chan struct{}
}

func (c *Control) attach(s *source) (detach func()) {
	if c == nil {
		return func() {}
	}
	a := &attachment{s, make(chan struct{})}
	c.running.Store(a)
	return func() { close(a.ended) }
}

// Receipts visits the committed receipts in path order, and among them the files
// that wait to be read.
func (c *Control) Receipts(ctx context.Context, visit func(Receipt) error) error {
	s := c.running.Load()
	if s == nil {
		return ErrNotRunning
	}
	sizes := map[string]int64{}
	s.mu.Lock()
	for path, w := range s.waits {
		sizes[path] = w.size
	}
	for i := range s.queued {
		if j := &s.queued[i]; j.refusal == nil && (j.entry == nil || !j.entry.retired()) {
			sizes[j.Path] = j.Size
		}
	}
	s.mu.Unlock()
	pending := slices.Sorted(maps.Keys(sizes))
	visitBefore := func(key string) error {
		for ; len(pending) > 0 && (key == "" || pending[0] <= key); pending = pending[1:] {
			if path := pending[0]; path != key {
				if err := visit(Receipt{Path: path, Status: waiting, Size: sizes[path]}); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err := scanEntries(ctx, s.stage.Pipeline().Store(), s.stage.Table(), func(e *entry) error {
		if err := visitBefore(e.key); err != nil {
			return err
		}
		receipt := e.receipt()
		if size, pending := sizes[e.key]; pending && size != e.size {
			receipt.Status, receipt.Size = waiting, size
		}
		return visit(receipt)
	})
	if err != nil {
		return err
	}
	return visitBefore("")
}

// Redo has a watching source read the chosen files again, and returns how many
// they are once that is on record. It waits for the files being read.
func (c *Control) Redo(ctx context.Context, selection Selection) (int, error) {
	s := c.running.Load()
	if s == nil {
		return 0, ErrNotRunning
	}
	var count int
	result := make(chan error, 1)
	request := func(ctx context.Context) {
		var err error
		if count, err = s.ledger.redo(selection); err == nil {
			s.redos, err = s.ledger.pendingRedos(), s.commit(ctx)
		}
		result <- err
	}
	select {
	case s.requests <- request:
		err := <-result
		return count, err
	case <-s.ended:
		return 0, ErrNotRunning
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}
