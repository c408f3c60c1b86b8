package table

import (
	"context"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// ToValues is To for structs, whose fields are those that codec.Parquet writes.
// deleteWhen, unless nil, tells which of them are deletes.
func ToValues[T any](in flow.Stream[T], options Options, deleteWhen func(T) bool) {
	structs := codec.Parquet[T]()
	options.Deletes = deleteWhen != nil
	blocks := flow.Apply(in, func() flow.Step[T, record.Block] {
		write := structs.(blockWriters[T]).NewBlockWriter()
		var arena record.Arena
		mark := record.Setter{Name: DeletedField}
		return func(ctx context.Context, in *flow.Batch[T], out *flow.Batch[record.Block]) error {
			if err := write(ctx, in, out); err != nil || deleteWhen == nil {
				return err
			}
			arena.Reset()
			for i, block := range out.Items {
				deleted := arena.Values.Take(len(block.Rows))
				for j, row := range block.Rows {
					deleted[j] = record.NewBool(deleteWhen(in.Items[row]))
				}
				out.Items[i] = mark.Apply(&arena, block, &record.Computed{Rows: block.Rows, Values: deleted})
			}
			return nil
		}
	})
	To(blocks, options).OnOpen(func(context.Context) error { return structs.Validate() })
}

// blockWriters is what the codecs of structs have beyond their public interface.
type blockWriters[T any] interface {
	NewBlockWriter() flow.Step[T, record.Block]
}
