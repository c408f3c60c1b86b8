package filesource

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

type (
	// A Receipt says what has become of an input file.
	Receipt = ledger.Receipt
	// A Selection chooses receipts.
	Selection = ledger.Selection
)

// A Control reaches the running sources of a pipeline that have it in their Input. The zero
// value is ready to be put there.
type Control struct {
	mu      sync.Mutex
	sources []*source
	recent  []Receipt
}

// add is called while a pipeline is built. The sources of an earlier pipeline are forgotten.
func (c *Control) add(s *source) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.sources) > 0 && c.sources[0].stage.Pipeline() != s.stage.Pipeline() {
		c.sources = nil
	}
	c.sources = append(c.sources, s)
}

// started returns the sources, once they have all started.
func (c *Control) started() ([]*source, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sources == nil || slices.ContainsFunc(c.sources, func(s *source) bool { return !s.started.Load() }) {
		return nil, ErrNotRunning
	}
	return c.sources, nil
}

// Receipts visits each source's committed receipts in path order, and among them the files
// that wait to be read.
func (c *Control) Receipts(ctx context.Context, visit func(Receipt) error) error {
	sources, err := c.started()
	for i := 0; err == nil && i < len(sources); i++ {
		err = sources[i].receipts(ctx, visit)
	}
	return err
}

func (s *source) receipts(ctx context.Context, visit func(Receipt) error) error {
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

// Redo has watching sources read the chosen files again, and returns how many
// they are once that is committed. It waits for the files being read.
func (c *Control) Redo(ctx context.Context, selection Selection) (total int, err error) {
	sources, err := c.started()
	for _, s := range sources {
		if slices.Equal(s.Paths, []string{discover.Stdin}) {
			continue // it has no files, and takes no requests
		}
		count, err := s.redo(ctx, selection)
		if errors.Is(err, ErrNotRunning) && total > 0 { // a caller that tried again would have these read twice
			err = fmt.Errorf("the pipeline stopped when only %d of the files had been chosen", total)
		}
		if err != nil {
			return total, err
		}
		total += count
	}
	return total, err
}

func (s *source) redo(ctx context.Context, selection Selection) (int, error) {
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
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.recent)
}

// remember makes receipts, given oldest first, the recent ones once a barrier is committed.
func (c *Control) remember(barrier *flow.Barrier, receipts []Receipt) {
	if c == nil || len(receipts) == 0 {
		return
	}
	slices.Reverse(receipts)
	barrier.AfterCommit(func(context.Context) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.recent = MergeRecent(receipts, c.recent)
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

// ErrNotRunning reports that a Control's source has not started, or has ended.
var ErrNotRunning = errors.New("the file source is not running")

// Receipts visits the receipts in a store, those of each source in path order.
func Receipts(ctx context.Context, store checkpoint.Store, visit func(Receipt) error) error {
	tables, err := flow.SavedTables(ctx, store, stageID)
	for i := 0; err == nil && i < len(tables); i++ {
		err = ledger.Scan(ctx, store, tables[i], func(e *ledger.Entry) error { return visit(e.Receipt()) })
	}
	return err
}

// Redo has the next run read the chosen files again, and returns how many they are.
// Files that have gone are left out, unless After moved them. No pipeline may be
// running on the store.
func Redo(ctx context.Context, store checkpoint.Store, selection Selection) (total int, err error) {
	tables, err := flow.SavedTables(ctx, store, stageID)
	if err != nil {
		return 0, err
	}
	delta := checkpoint.Delta{}
	for _, table := range tables {
		l, err := ledger.Load(ctx, store, table)
		if err != nil {
			return 0, err
		}
		count, err := l.Redo(selection)
		if err != nil {
			return 0, err
		}
		total += count
		l.Save(func(key string, value []byte) { delta.Put(table, key, value) }, func(key string) { delta.Delete(table, key) })
	}
	if len(delta) == 0 {
		return total, nil
	}
	return total, store.Save(ctx, delta)
}
