package steps

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
)

// In a cluster, a shuffle brings all records of a key to one partition. ScatterRows or
// ScatterGroups turns a stream into frames for each partition, and Gather turns them back.

// A Parcel is whole frames for one partition. Parcels may be joined end to end.
type Parcel struct {
	Partition int
	Frames    []byte
}

// A frame is its side, its kind and then its content, prefixed by its length. Frames wait in
// JetStream, so these numbers and the contents must not change.
const (
	rowsFrame = iota
	groupsFrame
	timesFrame
)

var errDamagedFrame = fmt.Errorf("a shuffle in the cluster's state: %w", checkpoint.ErrDamaged)

func appendFrame(dst []byte, side int, kind byte, content []byte) []byte {
	return varint.AppendSized(append(binary.AppendUvarint(dst, uint64(side)), kind), content)
}

// partitionOf returns the partition of a key's hash. States depend on it, so it must not change.
func partitionOf(hash uint64, partitions int) int { return int(hash >> 32 * uint64(partitions) >> 32) }

// Gather returns the records of one side of a shuffle. step returns the stage that they are for,
// once the pipeline runs.
func Gather(in flow.Stream[[]byte], side int, step func() *flow.Stage) record.Stream {
	headers := new(headerSet)
	return flow.Apply(in, func() flow.Step[[]byte, record.Block] {
		g := &gatherer{side: uint64(side), step: step(), rows: rowGatherer{headers: headers}}
		return func(_ context.Context, in *flow.Batch[[]byte], out *flow.Batch[record.Block]) (err error) {
			g.rows.reset()
			for i := 0; i < len(in.Items) && err == nil; i++ {
				out.Items, err = g.appendBlocks(out.Items, in.Items[i])
			}
			return err
		}
	})
}

// A gatherer is one worker's state for reading frames.
type gatherer struct {
	side uint64
	step *flow.Stage
	rows rowGatherer
}

func (g *gatherer) appendBlocks(blocks []record.Block, frames []byte) ([]record.Block, error) {
	for r := (varint.Reader{Rest: frames}); len(r.Rest) > 0; {
		side, kind, content := r.Uint(), r.Uint(), varint.Reader{Rest: r.Bytes()}
		switch {
		case side != g.side:
		case kind == rowsFrame:
			blocks = g.rows.add(blocks, &content)
		case kind == groupsFrame:
			blocks = append(blocks, record.Block{Schema: noFields, Input: packedGroups(content.Rest)})
		case kind == timesFrame:
			state.ObserveElsewhere(g.step, readTimes(&content))
		default:
			content.Fail()
		}
		if r.Damaged || content.Damaged {
			return nil, errDamagedFrame
		}
	}
	return g.rows.flush(blocks), nil
}

var noFields = record.NewSchema()

// WithoutRecords returns a stream that has only the rejects and barriers of parcels.
func WithoutRecords(parcels flow.Stream[Parcel]) record.Stream {
	drop := func(context.Context, *flow.Batch[Parcel], *flow.Batch[record.Block]) error { return nil }
	return flow.Apply(parcels, func() flow.Step[Parcel, record.Block] { return drop })
}
