package filesource

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

type (
	// A Receipt says what has become of an input file.
	Receipt = ledger.Receipt
	// A Selection chooses receipts.
	Selection = ledger.Selection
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
	sizes := s.waiting.sizes()
	if queued := s.queued.Load(); queued != nil {
		for i := range *queued {
			if j := &(*queued)[i]; j.refusal == nil && (j.entry == nil || !j.entry.Retired()) {
				sizes[j.Path] = j.Size
			}
		}
	}
	pending := slices.Sorted(maps.Keys(sizes))
	visitBefore := func(key string) error {
		for ; len(pending) > 0 && (key == "" || pending[0] <= key); pending = pending[1:] {
			if path := pending[0]; path != key {
				if err := visit(Receipt{Path: path, Status: ledger.Waiting, Size: sizes[path]}); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err := ledger.Scan(ctx, s.stage.Pipeline().Store(), s.stage.Table(), func(e *ledger.Entry) error {
		if err := visitBefore(e.Key); err != nil {
			return err
		}
		receipt := e.Receipt()
		if size, pending := sizes[e.Key]; pending && size != e.Size {
			receipt.Status, receipt.Size = ledger.Waiting, size
		}
		return visit(receipt)
	})
	if err != nil {
		return err
	}
	return visitBefore("")
}

// Redo has a watching source read the chosen files again, and returns how many
// they are once that is committed. It waits for the files being read.
func (c *Control) Redo(ctx context.Context, selection Selection) (int, error) {
	s := c.running.Load()
	if s == nil {
		return 0, ErrNotRunning
	}
	var count int
	result := make(chan error, 1)
	request := func(running context.Context) {
		if ctx.Err() != nil { // the caller has given up
			return
		}
		var err error
		if count, err = s.ledger.Redo(selection); err == nil {
			s.redos, err = s.ledger.PendingRedos(), s.commit(running)
		}
		result <- err
	}
	select {
	case s.requests <- request:
		s.watcher.Wake()
	case <-s.ended:
		return 0, ErrNotRunning
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	select {
	case err := <-result:
		return count, err
	case <-s.ended:
		return 0, ErrNotRunning
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// maxRecent is how many receipts a Control keeps at hand.
const maxRecent = 8

// Recent returns the receipts of the last few files that were committed, the
// newest first. Its cost does not grow with the number of files that are known.
func (c *Control) Recent() []Receipt {
	if recent := c.recent.Load(); recent != nil {
		return slices.Clone(*recent)
	}
	return nil
}

// remember makes receipts, given oldest first, the recent ones once a barrier is committed.
func (c *Control) remember(barrier *flow.Barrier, receipts []Receipt) {
	if c == nil || len(receipts) == 0 {
		return
	}
	slices.Reverse(receipts)
	barrier.AfterCommit(func(context.Context) error {
		receipts = MergeRecent(receipts, c.Recent())
		c.recent.Store(&receipts)
		return nil
	})
}

// MergeRecent joins two results of Recent.
func MergeRecent(newer, older []Receipt) (joined []Receipt) {
	for _, receipt := range slices.Concat(newer, older) {
		if len(joined) < maxRecent && !slices.ContainsFunc(joined, func(r Receipt) bool { return r.Path == receipt.Path }) {
			joined = append(joined, receipt)
		}
	}
	return joined
}

// table is where the ledger of a pipeline's first file source is kept.
const table = "stage/" + stageID

// ErrNotRunning reports that a Control's source has not started, or has ended.
var ErrNotRunning = errors.New("the file source is not running")

// Receipts visits the receipts in a store, in path order.
func Receipts(ctx context.Context, store checkpoint.Store, visit func(Receipt) error) error {
	return ledger.Scan(ctx, store, table, func(e *ledger.Entry) error { return visit(e.Receipt()) })
}

// Redo has the next run read the chosen files again, and returns how many they are.
// Files that have gone are left out, unless After moved them. No pipeline may be
// running on the store.
func Redo(ctx context.Context, store checkpoint.Store, selection Selection) (int, error) {
	l, err := ledger.Load(ctx, store, table)
	if err != nil {
		return 0, err
	}
	count, err := l.Redo(selection)
	if err != nil {
		return 0, err
	}
	return count, l.SaveTo(ctx, store, table)
}
