package table

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"strconv"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// changeField is the column by which a file of changes differs from a data file. It is
// twice the number of the record in the stream, plus one for a delete.
const changeField = "#change"

// The keys in the stage's table.
const (
	numberedKey = "changes"
	deletesKey  = "deletes"
	// deletedPrefix starts the key of the order that a deleted row had.
	deletedPrefix = "deleted/"
)

// A changeLog is what the state knows of the changes so far.
type changeLog struct {
	numbered int64
	unsaved  bool
	// hasDeletes says that the order of some deleted key is remembered.
	hasDeletes bool
	// deleted has those orders, in a pipeline without state.
	deleted map[string][]byte
}

func (l *changeLog) load(ctx context.Context, stage *flow.Stage) error {
	numbered, err := stage.Get(ctx, numberedKey)
	if err != nil || numbered == nil {
		return err
	}
	deletes, err := stage.Get(ctx, deletesKey)
	if err != nil {
		return err
	}
	l.hasDeletes = deletes != nil
	l.numbered, err = strconv.ParseInt(string(numbered), 10, 64)
	return err
}

// A numberedBlock is a block with the number of its first record.
type numberedBlock struct {
	record.Block
	first int64
}

// number runs in stream order. The records of one key may go to several partitions, and
// only their numbers then tell which was last.
func (w *writer) number(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[numberedBlock]) error {
	for _, block := range in.Items {
		out.Items = append(out.Items, numberedBlock{block, w.changes.numbered})
		w.changes.numbered += int64(len(block.Rows))
		w.changes.unsaved = true
	}
	if in.Barrier != nil && w.changes.unsaved {
		w.stage.Put(numberedKey, strconv.AppendInt(nil, w.changes.numbered, 10))
		w.changes.unsaved = false
	}
	return nil
}

// newMarker returns one worker's step that puts changeField in the place of DeletedField.
func (w *writer) newMarker() flow.Step[numberedBlock, record.Block] {
	var arena record.Arena
	set, drop := record.Setter{Name: changeField}, record.Dropper{Names: []string{DeletedField}}
	return func(_ context.Context, in *flow.Batch[numberedBlock], out *flow.Batch[record.Block]) error {
		arena.Reset()
		for _, block := range in.Items {
			deleted, marks := w.deletes(&arena, &block.Block), arena.Values.Take(len(block.Rows))
			for i := range marks {
				mark := 2 * (block.first + int64(i))
				if deleted != nil && deleted[i].IsTrue() {
					mark++
				}
				marks[i] = record.NewInt(mark)
			}
			column := record.WithType(&record.Computed{Rows: block.Rows, Values: marks}, types.Of(types.Int64))
			out.Items = append(out.Items, set.Apply(&arena, drop.Apply(&arena, block.Block), column))
		}
		return nil
	}
}

// deletes returns, for each row of a block, whether it is a delete. It is nil if none is.
func (w *writer) deletes(a *record.Arena, block *record.Block) []record.Value {
	if i, ok := block.Schema.Exact(DeletedField); ok && w.Deletes {
		return block.Columns[i].Gather(a, block.Rows)
	}
	return nil
}

// Prepare implements filesink.Table. It saves the order of each delete with the checkpoint,
// so that an older change that comes later cannot bring the row back.
func (w *writer) Prepare(ctx context.Context, files []dataFile) error {
	if !w.Deletes || w.OrderBy == "" || w.stage.Pipeline().Atomic() {
		return nil
	}
	highest := map[string][]byte{}
	for _, file := range files {
		err := w.scanKeys(ctx, w.latest.Load(), file.File, true, func(rows *keyedRows) error {
			for i, mark := range rows.marks {
				if !isDelete(mark.Digits()) {
					continue
				}
				if key, order := deletedKey(rows.keys[i]), rows.appendOrder(nil, i); bytes.Compare(order, highest[key]) > 0 {
					highest[key] = order
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for key, order := range highest {
		if known, err := w.deletedOrder(ctx, key); err != nil {
			return err
		} else if bytes.Compare(order, known) > 0 {
			w.rememberDelete(key, order)
		}
	}
	return nil
}

func isDelete(mark int64) bool { return mark%2 == 1 }

// deletedKey hashes a key, because some checkpoint stores restrict the characters of theirs.
func deletedKey(key record.Value) string {
	sum := sha256.Sum256([]byte(key.Text()))
	return deletedPrefix + base64.RawURLEncoding.EncodeToString(sum[:16])
}

// deletedOrder returns the highest order at which a key was deleted, or nil.
func (w *writer) deletedOrder(ctx context.Context, key string) ([]byte, error) {
	if !w.stage.Pipeline().Durable() {
		return w.changes.deleted[key], nil
	}
	return w.stage.Get(ctx, key)
}

func (w *writer) rememberDelete(key string, order []byte) {
	if !w.changes.hasDeletes {
		w.changes.hasDeletes, w.changes.deleted = true, map[string][]byte{}
		w.stage.Put(deletesKey, []byte("yes"))
	}
	if w.stage.Pipeline().Durable() {
		w.stage.Put(key, order)
	} else {
		w.changes.deleted[key] = order
	}
}
