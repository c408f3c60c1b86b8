package state

import (
	"maps"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
)

// inputs is what the sources of a pipeline tell its clocks.
type inputs struct {
	// These are final once the pipeline is built. idle is the longest of any clock, or 0.
	settle, idle time.Duration
	clocks       []*Clock

	mu  sync.Mutex
	all []*Input
}

// An Input is a source whose own delays must not make records late.
type Input struct {
	stage   *flow.Stage
	inputs  *inputs
	waiting map[string]time.Time
}

// NewInput declares, while a pipeline is built, a source whose files come in bursts. Event time
// then trails what has been read by settle, so that a burst counts as one delivery.
func NewInput(source *flow.Stage, settle time.Duration) *Input {
	all := flow.Shared[inputs](source.Pipeline())
	in := &Input{stage: source, inputs: all}
	all.settle, all.all = max(all.settle, settle), append(all.all, in)
	return in
}

// Used reports whether the pipeline has a clock.
func (in *Input) Used() bool { return in.inputs.idle > 0 }

// Hold says since when each of the source's unread files has been waiting. Each holds event
// time where it was then, for at most the idle time.
func (in *Input) Hold(waiting map[string]time.Time) {
	in.inputs.mu.Lock()
	defer in.inputs.mu.Unlock()
	if len(in.waiting) > 0 && !maps.EqualFunc(in.waiting, waiting, time.Time.Equal) {
		// A file may have stopped holding event time, with no more input to bring a barrier.
		in.stage.CheckpointBy(time.Now().Add(in.inputs.settle / 2))
	}
	in.waiting = waiting
}

// Holder returns the file that holds event time furthest back, or "".
func (in *Input) Holder() string {
	in.inputs.mu.Lock()
	defer in.inputs.mu.Unlock()
	name, _ := in.oldest(time.Now().UnixNano(), in.inputs.idle)
	return name
}

// oldest returns the file that has waited longest, but for less than idle, and since when. If
// there is none it returns "" and now.
func (in *Input) oldest(now int64, idle time.Duration) (name string, since int64) {
	since = now
	for file, t := range in.waiting {
		if at := t.UnixNano(); at <= since && now < at+int64(idle) {
			name, since = file, at
		}
	}
	return name, since
}

// settled returns the time on the wall clock up to which the input is complete. If a file
// holds that back, it also returns when that file will stop doing so.
func (all *inputs) settled(now int64, idle time.Duration) (settled, held int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	complete := now
	for _, in := range all.all {
		if name, since := in.oldest(now, idle); name != "" && since <= complete {
			complete, held = since, since+int64(idle)
		}
	}
	return complete - int64(all.settle), held
}
