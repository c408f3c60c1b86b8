package cluster

import (
	"context"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/streamer/streamer/flow"
)

const (
	// receiptKey has a partition's receipt. Each other key of its table is the number of a lane.
	receiptKey = "receipt"
	// purgeEntries is about how many small deliveries a log keeps after they have been taken.
	purgeEntries = 64
)

// A pieceID is a piece's epoch, checkpoint and index. It grows from each piece of a lane to the next.
type pieceID [3]uint64

func (id pieceID) after(other pieceID) bool { return slices.Compare(id[:], other[:]) > 0 }

// A receipt is what a partition's checkpoint says of the shuffle. It is saved with gob.
type receipt struct {
	Progress progress
	// Spent has, by lane, the sequence up to which this checkpoint has taken pieces.
	Spent map[int]uint64
}

// receipts is the flow.Sink that saves which deliveries a partition has taken, and then purges them.
type receipts struct {
	shuffles  *shuffleStream
	partition int
	stage     *flow.Stage

	progress
	// saved has the last piece of each lane when the run began, and changed those since the last barrier.
	saved, changed map[int]pieceID
	spent          map[int]uint64
	// unsaved and unpurged count deliveries.
	unsaved, unpurged int
}

func (r *receipts) Open(ctx context.Context) error {
	r.saved, r.changed, r.spent = map[int]pieceID{}, map[int]pieceID{}, map[int]uint64{}
	var last receipt
	err := r.stage.Scan(ctx, func(key string, value []byte) (err error) {
		if key == receiptKey {
			last, err = decode[receipt](value)
			return err
		}
		var id pieceID
		lane, err := strconv.Atoi(key)
		if _, idErr := binary.Decode(value, binary.LittleEndian, &id); err != nil || idErr != nil {
			return errDamagedState
		}
		r.saved[lane] = id
		return nil
	})
	r.progress = last.Progress
	if r.Completed == nil {
		r.Completed = map[int]uint64{}
	}
	if err != nil || len(last.Spent) == 0 {
		return err
	}
	return r.purge(ctx, last) // the last run may have ended before it did
}

func (r *receipts) Write(_ context.Context, deliveries []delivery) error {
	for _, d := range deliveries {
		r.progress, r.unsaved, r.unpurged = d.progress, r.unsaved+1, r.unpurged+1
		if d.frames != nil {
			r.changed[d.lane] = d.id
			r.stage.Stats.Bytes.Add(int64(len(d.frames)))
		}
		if d.seq != 0 {
			r.spent[d.lane] = d.seq
		}
	}
	return nil
}

func (r *receipts) Prepare(_ context.Context, barrier *flow.Barrier) (flow.Flush, error) {
	if r.unsaved == 0 {
		return nil, nil
	}
	taken := receipt{r.progress, r.spent}
	r.stage.Put(receiptKey, encode(taken))
	for lane, id := range r.changed {
		value, _ := binary.Append(nil, binary.LittleEndian, id) // numbers cannot fail
		r.stage.Put(strconv.Itoa(lane), value)
	}
	clear(r.changed)
	r.spent, r.unsaved = map[int]uint64{}, 0
	if len(taken.Spent) > 0 || r.unpurged >= purgeEntries {
		r.unpurged = 0
		barrier.AfterCommit(func(ctx context.Context) error { return r.purge(ctx, taken) })
	}
	return nil, nil
}

// purge also removes what a lane stored and never committed, since that came before its next pieces.
func (r *receipts) purge(ctx context.Context, taken receipt) error {
	for lane, seq := range taken.Spent {
		if err := r.shuffles.purge(ctx, r.shuffles.dataOf(r.partition, lane), seq); err != nil {
			return err
		}
	}
	if taken.Progress.After == 0 {
		return nil
	}
	return r.shuffles.purge(ctx, r.shuffles.logOf(r.partition), taken.Progress.After)
}

func (r *receipts) Commit(context.Context, []byte) error { return nil }
func (r *receipts) Close() error                         { return nil }
