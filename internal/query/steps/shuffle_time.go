package steps

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
)

// newestTimes are the newest event times since the last barrier: of the records that are not dated
// in the future, and of all. It may be used concurrently.
type newestTimes struct {
	mu          sync.Mutex
	timely, all int64
}

func newNewestTimes() *newestTimes { return &newestTimes{timely: state.Never, all: state.Never} }

func (n *newestTimes) observe(a *record.Arena, locale record.Locale, values *record.Vector) {
	timely, all := newestOf(locale.TimeVector(a, values))
	if locale.Zone != nil && !values.IsText() {
		// Some windows take a date to be in UTC. Event time must not run ahead of either reading.
		timelyInUTC, allInUTC := newestOf(locale.TimeVector(a, datesInUTC(a, values)))
		timely, all = min(timely, timelyInUTC), min(all, allInUTC)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.timely, n.all = max(n.timely, timely), max(n.all, all)
}

func newestOf(times *record.Vector) (timely, all int64) {
	timely, all = state.Never, state.Never
	now := time.Now().UnixNano()
	for i := range times.Len {
		value := times.At(i)
		if t := state.FromMicros(value.Micros()); value.Kind() == record.Time && state.CheckTime(t) == nil {
			all = max(all, t)
			if t <= now {
				timely = max(timely, t)
			}
		}
	}
	return timely, all
}

// newSender returns a step that passes parcels on, and adds the times for each partition at a barrier.
func (n *newestTimes) newSender(side, partitions int) flow.Step[Parcel, Parcel] {
	return func(_ context.Context, in, out *flow.Batch[Parcel]) error {
		out.Items = append(out.Items, in.Items...)
		if in.Barrier == nil || n.all == state.Never {
			return nil
		}
		frame := appendFrame(nil, side, timesFrame, binary.AppendVarint(binary.AppendVarint(nil, n.timely), n.all))
		for p := range partitions {
			out.Items = append(out.Items, Parcel{p, frame})
		}
		n.timely, n.all = state.Never, state.Never
		return nil
	}
}

func readTimes(r *varint.Reader) (times []int64) {
	for len(r.Rest) > 0 {
		if t := r.Int(); t != state.Never {
			times = append(times, t)
		}
	}
	return times
}
