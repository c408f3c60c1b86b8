package state

import (
	"context"

	"github.com/streamer/streamer/flow"
)

// OnTable has load called when a stage's pipeline starts, with a pipeline of its own for reading
// the table of a lookup. That one keeps no state, so each run reads all of the table again.
func OnTable(stage *flow.Stage, load func(context.Context, *flow.Pipeline) error) {
	stage.OnOpen(func(ctx context.Context) error {
		options := stage.Pipeline().Options()
		return load(ctx, flow.New(flow.Options{Workers: options.Workers, Log: options.Log}))
	})
}
