package cluster

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/steps"
)

const (
	// A piece is sent once it has a size between these.
	minPieceBytes, maxPieceBytes = 16 << 10, 512 << 10
	// pendingBytes bounds the pieces that a sender fills for all partitions together.
	pendingBytes = 32 << 20
	// A partition needs about pieceOverhead times a piece's size to work on its records.
	pieceOverhead = 128
	// inlineBytes is the size up to which a checkpoint's last piece goes into its entry.
	inlineBytes = 4 << 10
)

// An exchange connects the job of one lane to the shuffles.
type exchange struct {
	*Worker
	lane int
	// round is that of the files of a reader. A partition has a receiver instead.
	round    uint64
	receiver *receiver
}

// Send implements job.Exchange.
func (x *exchange) Send(parcels flow.Stream[steps.Parcel], shuffle int) {
	s := &sender{exchange: x, stage: parcels.Pipeline().Stage("shuffle out")}
	for _, partition := range x.partitionsOf(shuffle) {
		s.outboxes = append(s.outboxes, outbox{partition: partition})
	}
	// One worker may run all partitions, and its memory is likely to be the same as this one's.
	all := min(pendingBytes, int(cmp.Or(parcels.Pipeline().Memory().Limit(), math.MaxInt))/pieceOverhead)
	s.pieceBytes = min(max(all/len(s.outboxes), minPieceBytes), maxPieceBytes)
	flow.To(parcels, s.stage, s)
}

// A sender is the flow.Sink of a shuffle.
type sender struct {
	*exchange
	stage      *flow.Stage
	outboxes   []outbox
	pieceBytes int
	// last is the latest entry, without its pieces.
	last entry
}

// An outbox is what one partition gets from the next checkpoint.
type outbox struct {
	partition int
	pieces    [][]uint64
	frames    []byte
	inline    []byte
}

func (s *sender) Open(context.Context) error {
	s.last = entry{Producer: readers, Lane: s.lane, Epoch: s.stage.Pipeline().Store().Owner().Epoch, Round: s.round}
	if s.receiver != nil {
		s.last.Producer = s.lane
	}
	return nil
}

func (s *sender) Write(ctx context.Context, parcels []steps.Parcel) error {
	for _, parcel := range parcels {
		o := &s.outboxes[parcel.Partition]
		o.frames = append(o.frames, parcel.Frames...)
		if len(o.frames) < s.pieceBytes {
			continue
		}
		if err := s.cut(ctx, o, 0); err != nil {
			return err
		}
	}
	return nil
}

// cut makes a piece of an outbox's frames, and stores it unless it has at most keep bytes.
func (s *sender) cut(ctx context.Context, o *outbox, keep int) error {
	piece := s2.Encode(nil, o.frames) //nolint:staticcheck // its successor would be one more module
	o.frames = o.frames[:0]
	s.stage.Stats.Bytes.Add(int64(len(piece)))
	if len(piece) <= keep {
		o.inline = piece
		return nil
	}
	var sequences []uint64
	for message := range slices.Chunk(piece, s.shuffles.messageSize) {
		seq, err := s.shuffles.put(ctx, s.shuffles.dataOf(o.partition, s.lane), message)
		if err != nil {
			return err
		}
		sequences = append(sequences, seq)
	}
	o.pieces = append(o.pieces, sequences)
	return nil
}

// Prepare stores the last pieces itself. A partition purges a lane's pieces up to a sequence, so
// none of the next checkpoint may come before them.
func (s *sender) Prepare(ctx context.Context, barrier *flow.Barrier) (flow.Flush, error) {
	group, cutting := errgroup.WithContext(ctx)
	group.SetLimit(lanesAtOnce)
	for i := range s.outboxes {
		if o := &s.outboxes[i]; len(o.frames) > 0 {
			group.Go(func() error { return s.cut(cutting, o, min(inlineBytes, s.shuffles.messageSize/2)) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	progressed, entries := s.advance(barrier), map[int]entry{}
	for i := range s.outboxes {
		o, e := &s.outboxes[i], s.last
		e.Pieces, e.Inline, o.pieces, o.inline = o.pieces, o.inline, nil, nil
		if progressed || e.hasData() {
			entries[o.partition] = e
		}
	}
	if len(entries) == 0 {
		return nil, nil
	}
	return func(ctx context.Context) ([]byte, error) { return encode(entries), s.shuffles.sync(ctx) }, nil
}

// advance moves on to a barrier's entry. It reports whether all partitions must get it, even without data.
func (s *sender) advance(barrier *flow.Barrier) bool {
	s.last.Number++
	if s.receiver == nil {
		return false // the leader reports the readers' progress
	}
	was, taken := s.last, s.receiver.taken.progress
	s.last.Round = taken.Round
	if barrier.CaughtUp {
		s.last.Completed = s.receiver.completed(taken)
	}
	return s.last.Round != was.Round || s.last.Completed != was.Completed
}

func (e *entry) hasData() bool { return len(e.Pieces) > 0 || len(e.Inline) > 0 }

func (s *sender) Commit(ctx context.Context, intent []byte) error {
	entries, err := decode[map[int]entry](intent)
	if err != nil {
		return err
	}
	return s.shuffles.append(ctx, entries)
}

func (s *sender) Close() error { return nil }
