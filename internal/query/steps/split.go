package steps

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
)

const (
	// pieceBytes is about how much text the records of one batch from Split have.
	pieceBytes = 1 << 20
	// sampleStride is how many rows Split takes to be of one size. The rows that repeat a
	// large record are consecutive, so it cannot miss many.
	sampleStride = 8
)

// Split cuts batches into pieces of bounded size. Rows that repeat a record share its memory,
// but an output writes each in full, so it must not get too many at once. Workers read the
// pieces concurrently, so the blocks must not have columns that were left unread.
func Split(in record.Stream) record.Stream {
	cut := flow.Apply(in, func() flow.Step[record.Block, lentBlocks] {
		var a record.Arena
		return func(ctx context.Context, in *flow.Batch[record.Block], out *flow.Batch[lentBlocks]) error {
			l := new(loan)
			for _, blocks := range splitBlocks(&a, in.Items) {
				out.Items = append(out.Items, lentBlocks{blocks, l})
			}
			l.returned = make(chan none, len(out.Items))
			out.Defer(func() { l.await(ctx) })
			return nil
		}
	})
	lent := flow.Pipe(cut, func(_ context.Context, in *flow.Batch[lentBlocks], emit func(flow.Batch[lentBlocks]) error) error {
		for _, piece := range in.Items {
			batch := flow.Batch[lentBlocks]{Items: []lentBlocks{piece}}
			if last := piece.blocks[len(piece.blocks)-1]; len(last.Rows) > 0 {
				batch.Origins = []flow.Origin{last.Origin(last.Rows[len(last.Rows)-1])} // which places the rejects
			}
			if err := emit(batch); err != nil {
				return err
			}
		}
		return nil
	})
	return flow.Apply(lent, func() flow.Step[lentBlocks, record.Block] {
		return func(ctx context.Context, in *flow.Batch[lentBlocks], out *flow.Batch[record.Block]) error {
			for _, piece := range in.Items {
				if !piece.loan.borrow() {
					return ctx.Err()
				}
				out.Items = append(out.Items, piece.blocks...)
				out.Defer(piece.loan.giveBack)
			}
			return nil
		}
	})
}

// splitBlocks divides the rows of some blocks into pieces, in order.
func splitBlocks(a *record.Arena, blocks []record.Block) (pieces [][]record.Block) {
	var piece []record.Block
	size := 0
	for _, block := range blocks {
		rows, start := block.Rows, 0
		for i, sampled := range sampleSizes(a, &block) {
			size += sampled * sampleStride
			if end := (i + 1) * sampleStride; size >= pieceBytes && end < len(rows) {
				block.Rows = rows[start:end]
				pieces, piece, size, start = append(pieces, append(piece, block)), nil, 0, end
			}
		}
		block.Rows = rows[start:]
		piece = append(piece, block)
		if size >= pieceBytes {
			pieces, piece, size = append(pieces, piece), nil, 0
		}
	}
	if piece == nil {
		return pieces
	}
	return append(pieces, piece)
}

// sampleSizes estimates the bytes of the first row of each stride.
func sampleSizes(a *record.Arena, block *record.Block) []int {
	const valueBytes = 16
	a.Reset()
	rows := a.Rows.Take((len(block.Rows) + sampleStride - 1) / sampleStride)
	sizes := make([]int, len(rows))
	for i := range rows {
		rows[i] = block.Rows[i*sampleStride]
		if block.Objects != nil {
			sizes[i] = visibleSize(block, &block.Objects[rows[i]])
		}
	}
	for _, column := range block.Columns {
		for i, value := range column.Gather(a, rows) {
			if value.Kind() == record.List {
				sizes[i] += len(value.List()) * valueBytes
			} else {
				sizes[i] += len(value.Text()) + valueBytes
			}
		}
	}
	return sizes
}

// visibleSize returns the size of an object, less its large members that are dropped or that a column hides.
func visibleSize(block *record.Block, object *jsonscan.Node) int {
	const large = 1 << 10
	size := len(object.Text)
	for i := 0; i < len(object.Members) && size > large; i++ {
		if length := len(object.Value(object.Members[i])); length > large {
			name := object.Name(object.Members[i])
			if _, hidden := block.Index(name); hidden || slices.Contains(block.Dropped, name) {
				size -= length
			}
		}
	}
	return size
}

// lentBlocks point into the batch of another worker, which waits until they are given back.
type lentBlocks struct {
	blocks []record.Block
	loan   *loan
}

// A loan tracks the pieces of one batch.
type loan struct {
	returned chan none // has room for each piece
	// inUse is read-locked by each borrower, and locked for good once the batch is gone.
	inUse sync.RWMutex
}

// borrow reports false if the pipeline has failed, and the batch is gone.
func (l *loan) borrow() bool { return l.inUse.TryRLock() }

func (l *loan) giveBack() {
	l.inUse.RUnlock()
	l.returned <- none{}
}

// await waits until no piece is in use, and none will be.
func (l *loan) await(ctx context.Context) {
	for range cap(l.returned) {
		select {
		case <-l.returned:
		case <-ctx.Done():
			l.revoke()
			return
		}
	}
}

// revoke turns new borrowers away, and waits for the present ones. It does not wait for ever,
// since one that has panicked gives nothing back.
func (l *loan) revoke() {
	idle := make(chan none)
	go func() {
		l.inUse.Lock()
		close(idle)
	}()
	select {
	case <-idle:
	case <-time.After(5 * time.Second):
	}
}
