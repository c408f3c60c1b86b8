package steps

import "github.com/streamer/streamer/flow"

// A memoryAccount reports the size of one part of a stage's state, which counts against
// the pipeline's memory limit.
type memoryAccount struct {
	stage *flow.Stage
	bytes int
}

// set records the current size. It fails if growing passes the limit.
func (h *memoryAccount) set(bytes int) error {
	grown := bytes - h.bytes
	h.bytes = bytes
	return h.stage.Hold(int64(grown))
}
