package operators

import (
	"context"
	"errors"

	"github.com/streamer/streamer/flow"
)

// Batch gathers items into slices of size. A checkpoint, like the end of the
// input, sends a shorter one on its way. Each has the origin of its last item.
func Batch[T any](in flow.Stream[T], size int) flow.Stream[[]T] {
	if size < 1 {
		refuse(in.Pipeline().Stage("batch"), errors.New("the size must be at least 1"))
	}
	var (
		group []T
		last  flow.Origin
	)
	return flow.Serial(in, func(_ context.Context, in *flow.Batch[T], out *flow.Batch[[]T]) error {
		send := func() {
			out.Items, out.Origins = append(out.Items, group), append(out.Origins, last)
			group = nil
		}
		for i, item := range in.Items {
			group, last = append(group, item), in.Origin(i)
			if len(group) == size {
				send()
			}
		}
		if in.Barrier != nil && group != nil {
			send()
		}
		if last == (flow.Origin{}) && len(in.Origins) == 0 {
			out.Origins = out.Origins[:0]
		}
		return nil
	})
}
