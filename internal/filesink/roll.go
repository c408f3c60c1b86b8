package filesink

import "github.com/streamer/streamer/flow"

// Roll has an output end its open parts at the next barrier that reaches it, so that they
// are visible once that is committed. It does nothing for the stage of another kind of sink.
func Roll(stage *flow.Stage) {
	for _, o := range *flow.Shared[pipelineOutputs](stage.Pipeline()) {
		if o.stage == stage {
			o.rollNow.Store(true)
		}
	}
}
