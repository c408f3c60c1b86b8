package files

import (
	"context"
	"slices"

	"github.com/streamer/streamer/flow"
)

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
		receipts = Newest(receipts, c.Recent())
		c.recent.Store(&receipts)
		return nil
	})
}

// Newest joins two results of Recent.
func Newest(newer, older []Receipt) (joined []Receipt) {
	for _, receipt := range slices.Concat(newer, older) {
		if len(joined) < maxRecent && !slices.ContainsFunc(joined, func(r Receipt) bool { return r.Path == receipt.Path }) {
			joined = append(joined, receipt)
		}
	}
	return joined
}
