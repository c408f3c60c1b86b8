package operators

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/state"
)

// Distinct passes on each item the first time that it occurs.
func Distinct[T comparable](in flow.Stream[T], options ...Option) flow.Stream[T] {
	return DistinctBy(in, identity[T], options...)
}

// DistinctBy passes on the first item with each key.
func DistinctBy[T any, K comparable](in flow.Stream[T], key func(T) K, options ...Option) flow.Stream[T] {
	seen, in := newTable[K, struct{}](in, "distinct", "", options)
	return withState(in, seen, func(in, out *flow.Batch[T]) error {
		for i, at := range addKeys(seen, in.Items, key) {
			if at.isNew {
				seen.updateAt(at)
				out.Items = append(out.Items, in.Items[i])
				inheritOrigin(in, i, out)
			}
		}
		return nil
	})
}

// DistinctWithin is DistinctBy in event time: it drops an item if it has passed on one with the same
// key whose time is less than within away, before or after. Keys are forgotten as event time passes, and
// an item that is more than 7 days behind is rejected with ErrLate.
func DistinctWithin[T any, K comparable](in flow.Stream[T], within time.Duration, at func(T) time.Time, key func(T) K, options ...Option) flow.Stream[T] {
	stage := newStage(in.Pipeline(), flow.Identity{Kind: "distinct within", Shape: fmt.Sprint(reflect.TypeFor[K](), within)}, options)
	in = in.Through(stage)
	newChainLink(stage)
	seen, err := state.NewJoin(stage, state.JoinRules{Timed: true, From: 1 - within, To: within - 1})
	if within <= 0 {
		err = errors.New("its duration must be more than zero")
	}
	stage.OnOpen(func(ctx context.Context) error { return inStep(stage, cmp.Or(err, checkKeyType[K](ctx, stage))) })
	var entries []state.Entry
	return flow.Serial(in, func(ctx context.Context, in, out *flow.Batch[T]) error {
		var data []byte
		var indexes []int
		entries = entries[:0]
		for i, item := range in.Items {
			e, err := newEntry(seen, &data, key(item), at, item)
			if err != nil {
				out.Rejects = append(out.Rejects, flow.Reject{Origin: in.Origin(i), Cause: err})
				continue
			}
			entries, indexes = append(entries, e), append(indexes, i)
		}
		firsts, err := seen.AddFirsts(ctx, entries, nil)
		if err != nil {
			return err
		}
		for _, first := range firsts {
			out.Items = append(out.Items, in.Items[indexes[first]])
			inheritOrigin(in, indexes[first], out)
		}
		stage.Stats.Records.Add(int64(len(firsts)))
		if in.Barrier != nil {
			return seen.Checkpoint(ctx, in.Barrier, nil)
		}
		return seen.EndBatch()
	})
}
