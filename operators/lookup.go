package operators

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/state/spill"
	"github.com/streamer/streamer/operators/internal/exact"
)

var (
	errEndlessTable = errors.New("its table must end: read it instead of watching it, or use Join")
	errRepeatedKey  = errors.New("an earlier row has the same key")
)

// Lookup pairs each item with the row of a table that has its key, or with none. table starts
// a stream that ends, on the pipeline that it is given. That is read whenever a run starts, and
// a bad record or a repeated key in it fails the run. key runs on several goroutines at once, and
// the pairs may share the rows, so those must not be changed.
func Lookup[T, R any, K comparable](in flow.Stream[T], key func(T) K, table func(*flow.Pipeline) flow.Stream[R], rowKey func(R) K) flow.Stream[Pair[T, R]] {
	return ReloadingLookup(in, key, table, rowKey, nil)
}

// ReloadingLookup is a Lookup that, in an endless pipeline, goes on with each new version of its table
// that watch finds, such as fs.Versions. A bad version is logged, and the earlier one stays.
func ReloadingLookup[T, R any, K comparable](in flow.Stream[T], key func(T) K, table func(*flow.Pipeline) flow.Stream[R], rowKey func(R) K,
	watch func(ctx context.Context, read func(unchanged func() bool) error) error,
) flow.Stream[Pair[T, R]] {
	stage := in.Pipeline().Stage("lookup")
	versions := &state.Table[lookupTable[K, R]]{Watch: watch, Close: (*lookupTable[K, R]).close}
	versions.Load = func(ctx context.Context, p *flow.Pipeline, _ *lookupTable[K, R]) (*lookupTable[K, R], error) {
		rows := newLookupTable(stage, rowKey)
		added := flow.Serial(table(p), rows.add)
		if p.Endless() {
			return nil, errors.Join(inStep(stage, errEndlessTable), rows.close())
		}
		if _, err := Count(ctx, added); err != nil {
			return nil, errors.Join(inStep(stage, fmt.Errorf("reading its table: %w", err)), rows.close())
		}
		return rows, nil
	}
	return flow.Apply(state.WithTable(in, stage, versions), func() flow.Step[T, Pair[T, R]] {
		var keys []K
		return func(_ context.Context, in *flow.Batch[T], out *flow.Batch[Pair[T, R]]) error {
			rows := versions.Current()
			keys = keys[:0]
			for _, item := range in.Items {
				k := key(item)
				row, matched := rows.rows[k]
				out.Items = append(out.Items, Pair[T, R]{item, row, matched})
				if rows.spilled {
					keys = append(keys, k)
				}
			}
			out.Origins = in.Origins
			stage.Stats.Records.Add(int64(len(in.Items)))
			return rows.findSpilled(keys, func(i int, stored []byte) (err error) {
				out.Items[i].Matched = true
				_, err = exact.Read(stored, &out.Items[i].Right)
				return err
			})
		}
	})
}

// A lookupTable holds the rows of a Lookup. Whenever they outgrow memory, the rows so far move to disk.
type lookupTable[K comparable, R any] struct {
	stage     *flow.Stage
	key       func(R) K
	detachKey func(*K)
	detachRow func(*R)

	rows   map[K]R
	memory spill.Account
	// held is the size of the rows, if they cannot go to disk.
	held int64
	disk *spill.Table
	// storable says that rows can go to disk, and spilled that some have.
	storable, spilled bool
}

func newLookupTable[K comparable, R any](stage *flow.Stage, key func(R) K) *lookupTable[K, R] {
	return &lookupTable[K, R]{
		stage: stage, key: key, detachKey: exact.Detacher[K](), detachRow: exact.Detacher[R](), rows: map[K]R{},
		memory: spill.Account{Stage: stage}, disk: spill.OpenTemporaryTable(stage), storable: canGoToDisk[K, R](),
	}
}

func (t *lookupTable[K, R]) close() error {
	t.memory.Set(0)
	return cmp.Or(t.stage.Hold(-t.held), t.disk.Close())
}

func (t *lookupTable[K, R]) add(_ context.Context, in *flow.Batch[R], _ *flow.Batch[single]) error {
	var grown int64
	keys, repeated := make([]K, len(in.Items)), len(in.Items)
	for i, row := range in.Items {
		keys[i] = t.key(row)
		if _, known := t.rows[keys[i]]; known {
			repeated = min(repeated, i)
		}
		t.detachKey(&keys[i])
		t.detachRow(&row)
		t.rows[keys[i]] = row
		grown += int64(2*(unchecked.SizeOf[K]()+unchecked.SizeOf[R]())) + exact.Size(&keys[i]) + exact.Size(&row)
	}
	err := t.findSpilled(keys, func(i int, _ []byte) error {
		repeated = min(repeated, i)
		return nil
	})
	switch {
	case err != nil:
		return err
	case repeated < len(in.Items):
		return flow.Reject{Origin: in.Origin(repeated), Cause: errRepeatedKey}
	case !t.storable:
		t.held += grown
		return t.stage.Hold(grown)
	}
	t.memory.Add(int(grown))
	if !t.memory.Crowded() {
		return nil
	}
	return t.spill()
}

func (t *lookupTable[K, R]) spill() (err error) {
	var key, stored []byte
	appendKey := exact.NewKeyAppender[K]()
	for k, row := range t.rows {
		key, err = appendKey(key[:0], &k)
		if err == nil {
			stored, err = exact.Append(stored[:0], &row)
		}
		if err != nil {
			return fmt.Errorf("it does not fit in memory, and cannot go to disk: %w", err)
		}
		t.disk.Put(0, key, stored)
	}
	t.rows, t.spilled = map[K]R{}, true
	t.memory.Set(0)
	return t.disk.Flush()
}

// findSpilled calls found with the index and stored row of each of the keys that is on disk.
func (t *lookupTable[K, R]) findSpilled(keys []K, found func(i int, stored []byte) error) (err error) {
	if !t.spilled {
		return nil
	}
	encoded := make([][]byte, len(keys))
	for i := range keys {
		encoded[i], _ = exact.AppendKey(nil, &keys[i]) // one that cannot be encoded is not there
	}
	findErr := t.disk.Find(0, encoded, func(i int, stored []byte) { err = cmp.Or(err, found(i, stored)) })
	return cmp.Or(findErr, inStep(t.stage, err))
}
