package operators

import (
	"context"
	"errors"
	"fmt"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/operators/internal/exact"
)

var (
	errEndlessTable = errors.New("its table must end: read it instead of watching it, or use Join")
	errRepeatedKey  = errors.New("an earlier row has the same key")
)

// Lookup pairs each item with the row of a table that has its key, or with none. table starts
// a stream that ends, on the pipeline that it is given. That is read into memory whenever a run
// starts, and a bad record or a repeated key in it fails the run. key runs on several goroutines
// at once, and the pairs share the rows, so those must not be changed.
func Lookup[T, R any, K comparable](in flow.Stream[T], key func(T) K, table func(*flow.Pipeline) flow.Stream[R], rowKey func(R) K) flow.Stream[Pair[T, R]] {
	stage, rows := in.Pipeline().Stage("lookup"), map[K]R{}
	detachKey, detachRow := exact.Detacher[K](), exact.Detacher[R]()
	add := func(_ context.Context, in *flow.Batch[R], _ *flow.Batch[single]) error {
		var grown int64
		for i, row := range in.Items {
			k := rowKey(row)
			if _, repeated := rows[k]; repeated {
				return flow.Reject{Origin: in.Origin(i), Cause: errRepeatedKey}
			}
			detachKey(&k)
			detachRow(&row)
			rows[k] = row
			grown += int64(2*(unchecked.SizeOf[K]()+unchecked.SizeOf[R]())) + exact.Size(&k) + exact.Size(&row)
		}
		return stage.Hold(grown)
	}
	state.OnTable(stage, func(ctx context.Context, p *flow.Pipeline) error {
		added := flow.Serial(table(p), add)
		if p.Endless() {
			return inStep(stage, errEndlessTable)
		}
		if _, err := Count(ctx, added); err != nil {
			return inStep(stage, fmt.Errorf("reading its table: %w", err))
		}
		return nil
	})
	return stateless(in, func(in *flow.Batch[T], out *flow.Batch[Pair[T, R]]) {
		for _, item := range in.Items {
			row, matched := rows[key(item)]
			out.Items = append(out.Items, Pair[T, R]{item, row, matched})
		}
		out.Origins = in.Origins
		stage.Stats.Records.Add(int64(len(in.Items)))
	})
}
