package operators

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/state"
)

// A Pair is an item with its match. Unless Matched is set, it has none, and Right is zero.
type Pair[L, R any] struct {
	Left    L
	Right   R
	Matched bool
}

// Keep says which pairs a Join emits.
type Keep uint8

// The kinds of join: inner, left and anti.
const (
	KeepMatched Keep = iota
	KeepAll
	KeepUnmatched
)

// On says which items of a Join match.
type On[L, R any, K comparable] struct {
	LeftKey  func(L) K
	RightKey func(R) K
	Keep     Keep

	// With both times, a right item matches only if it is From to To after the left one, both
	// included. Without them, every item is kept for ever.
	LeftTime  func(L) time.Time
	RightTime func(R) time.Time
	From, To  time.Duration

	// Lateness is how much longer, in event time, a left item waits before it counts as unmatched.
	Lateness time.Duration
	// Idle is how long the streams must be quiet before event time moves on by itself. The
	// default is a minute, or Lateness if that is longer.
	Idle time.Duration
	// Retention is how far behind event time an item may come. The default is 7 days.
	Retention time.Duration
}

// Join pairs each left item with each right one that matches it. A pair is emitted when the second
// of its items comes, so the pairs do not depend on how the streams interleave, but their order does.
//
// A left item is unmatched once event time has passed the end of its range, or the input has
// ended. An item is rejected with ErrLate if it is older than On.Retention allows, or if it matches one
// that was emitted as unmatched. Items are kept in encoded form, on disk if they are many, so
// their types and that of the key must be ones that a Store can hold.
func Join[L, R any, K comparable](left flow.Stream[L], right flow.Stream[R], on On[L, R, K], options ...Option) flow.Stream[Pair[L, R]] {
	shape := fmt.Sprintf("%v and %v by %v", reflect.TypeFor[L](), reflect.TypeFor[R](), reflect.TypeFor[K]())
	stage := newStage(left.Pipeline(), flow.Identity{Kind: "join", Shape: shape}, options)
	j := &joiner[L, R]{stage: stage, keep: on.Keep}
	var err error
	j.state, err = state.NewJoin(stage, state.JoinRules{
		Timed: on.LeftTime != nil, From: on.From, To: on.To, Outer: on.Keep != KeepMatched,
		Timing: state.Timing{Lateness: on.Lateness, Idle: on.Idle, Keep: on.Retention},
	})
	if err != nil {
		refuse(stage, err)
	}
	both := flow.Merge(
		entriesOf(left, j.state, &j.left, on.LeftKey, on.LeftTime, func(items []L) joinBatch[L, R] { return joinBatch[L, R]{side: state.Left, left: items} }),
		entriesOf(right, j.state, &j.right, on.RightKey, on.RightTime, func(items []R) joinBatch[L, R] { return joinBatch[L, R]{side: state.Right, right: items} }),
	).Through(stage)
	link := newChainLink(stage)
	stage.OnOpen(func(ctx context.Context) error {
		return inStep(stage, cmp.Or(on.check(link), checkKeyType[K](ctx, stage), j.left.open(ctx, stage, "left"), j.right.open(ctx, stage, "right")))
	})
	return flow.Apply(flow.Pipe(both, j.step), func() flow.Step[joinBatch[L, R], Pair[L, R]] { return j.makePairs })
}

func (on On[L, R, K]) check(link *chainLink) error {
	switch p, timed := link.stage.Pipeline(), on.LeftTime != nil; {
	case on.LeftKey == nil || on.RightKey == nil:
		return errors.New("a join needs both LeftKey and RightKey")
	case timed != (on.RightTime != nil) || !timed && (on.From != 0 || on.To != 0):
		return errors.New("a join in time needs both LeftTime and RightTime")
	case !timed && on.Keep != KeepMatched && p.Endless():
		return errors.New("on endless input, it must know how long a match can take: give it times, From and To")
	case link.takesTotals() && !p.Atomic():
		return errors.New("the fold before it emits a key again whenever that changes, so it would be joined twice: " +
			"put the Join first, or run without a Store on input that ends")
	}
	return nil
}

// A joinBatch is some items of one side, with an entry for each. It owns its memory.
type joinBatch[L, R any] struct {
	side    state.Side
	left    []L
	right   []R
	origins []flow.Origin
	entries []state.Entry

	// matches are those of some of the entries. If unmatched is set, the entries have none.
	matches   []state.Match
	unmatched bool
}

// entriesOf encodes the items of one side, on all workers at once.
func entriesOf[T, L, R any, K comparable](in flow.Stream[T], join *state.Join, stored *storedType[T],
	key func(T) K, at func(T) time.Time, newBatch func([]T) joinBatch[L, R],
) flow.Stream[joinBatch[L, R]] {
	return stateless(in, func(in *flow.Batch[T], out *flow.Batch[joinBatch[L, R]]) {
		var data []byte
		var origins []flow.Origin
		items, entries := make([]T, 0, len(in.Items)), make([]state.Entry, 0, len(in.Items))
		for i := range in.Items {
			e, err := newEntry(join, &data, key(in.Items[i]), at, in.Items[i])
			if err == nil {
				e.Data, err = store(&data, stored.prefix, &in.Items[i])
			}
			if err != nil {
				out.Rejects = append(out.Rejects, flow.Reject{Origin: in.Origin(i), Cause: err})
				continue
			}
			items, entries, origins = append(items, in.Items[i]), append(entries, e), append(origins, in.Origin(i))
		}
		batch := newBatch(items)
		batch.entries, batch.origins = entries, origins
		out.Items = append(out.Items, batch)
	})
}

type joiner[L, R any] struct {
	stage *flow.Stage
	keep  Keep
	state *state.Join
	left  storedType[L]
	right storedType[R]
}

// step adds the entries to the state, and emits their matches in batches of bounded size.
func (j *joiner[L, R]) step(ctx context.Context, in *flow.Batch[joinBatch[L, R]], emit func(flow.Batch[joinBatch[L, R]]) error) error {
	for _, b := range in.Items {
		rejects, err := j.add(ctx, &b)
		if err == nil && rejects != nil {
			err = emit(flow.Batch[joinBatch[L, R]]{Rejects: rejects})
		}
		if err == nil && j.keep != KeepUnmatched {
			err = j.emitMatches(ctx, b, emit)
		}
		if err != nil {
			return err
		}
	}
	if in.Barrier == nil {
		return j.state.EndBatch()
	}
	return j.state.Checkpoint(ctx, in.Barrier, func(unmatched []state.Entry) error {
		return emit(flow.Batch[joinBatch[L, R]]{Items: []joinBatch[L, R]{{entries: unmatched, unmatched: true}}})
	})
}

// add removes the items that come too late from a batch, and adds the others to the state.
func (j *joiner[L, R]) add(ctx context.Context, b *joinBatch[L, R]) (rejects []flow.Reject, err error) {
	j.state.Observe(b.entries)
	if b.side == state.Right && slices.ContainsFunc(b.entries, j.state.MayOverturn) {
		kept := 0
		for i, e := range b.entries {
			overturned, err := j.state.Overturns(ctx, e)
			if err != nil {
				return nil, err
			}
			if len(overturned) > 0 {
				rejects = append(rejects, flow.Reject{Origin: b.origins[i], Cause: state.TooLate(e)})
				continue
			}
			b.right[kept], b.origins[kept], b.entries[kept] = b.right[i], b.origins[i], e
			kept++
		}
		b.entries = b.entries[:kept]
	}
	j.state.Add(b.side, b.entries)
	return rejects, nil
}

func (j *joiner[L, R]) emitMatches(ctx context.Context, b joinBatch[L, R], emit func(flow.Batch[joinBatch[L, R]]) error) error {
	probe, err := j.state.Probe(ctx, b.side, b.entries)
	for done := 0; err == nil && done < len(b.entries); {
		b.matches, done = probe.All(nil, done)
		if len(b.matches) > 0 {
			err = emit(flow.Batch[joinBatch[L, R]]{Items: []joinBatch[L, R]{b}})
		}
	}
	return err
}

// makePairs decodes the items that come from the state, on all workers at once.
func (j *joiner[L, R]) makePairs(_ context.Context, in *flow.Batch[joinBatch[L, R]], out *flow.Batch[Pair[L, R]]) (err error) {
	add := func(origin flow.Origin) *Pair[L, R] {
		out.Items, out.Origins = append(out.Items, Pair[L, R]{}), append(out.Origins, origin)
		return &out.Items[len(out.Items)-1]
	}
	for _, b := range in.Items {
		for i := 0; b.unmatched && i < len(b.entries) && err == nil; i++ {
			err = j.left.read(b.entries[i].Data, &add(flow.Origin{}).Left)
		}
		for i := 0; i < len(b.matches) && err == nil; i++ {
			match := b.matches[i]
			pair := add(b.origins[match.Entry])
			pair.Matched = true
			if b.side == state.Left {
				pair.Left = b.left[match.Entry]
				err = j.right.read(match.Data, &pair.Right)
			} else {
				pair.Right = b.right[match.Entry]
				err = j.left.read(match.Data, &pair.Left)
			}
		}
	}
	j.stage.Stats.Records.Add(int64(len(out.Items)))
	return inStep(j.stage, err)
}
