package state

import (
	"time"

	"github.com/streamer/streamer/flow"
)

// ObserveElsewhere tells a stage's clock the times of records that went to other partitions of
// the same step, so that a partition with quiet keys writes its results when the others do.
// These times move the watermark, and never the horizon.
func ObserveElsewhere(stage *flow.Stage, times []int64) {
	for _, c := range flow.Shared[inputs](stage.Pipeline()).clocks {
		if c.stage == stage {
			c.mu.Lock()
			c.lastSeen = time.Now().UnixNano()
			c.observeAhead(times, c.lastSeen)
			c.mu.Unlock()
		}
	}
}
