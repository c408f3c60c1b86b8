package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"

	natsgo "github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/filesink"
)

// drainedKey is set, in itemStateTable, once a replay's partition has committed all its results.
const drainedKey = "drained"

// partitionsOf returns the lanes of a shuffle's partitions.
func (w *Worker) partitionsOf(shuffle int) (lanes []int) {
	for i := range w.program.Shuffles()[shuffle].Partitions {
		lanes = append(lanes, firstPartitionLane+shuffle*job.MaxPartitions+i)
	}
	return lanes
}

// shuffleOf returns the shuffle of a partition's lane.
func shuffleOf(lane int) int { return (lane - firstPartitionLane) / job.MaxPartitions }

// partitions returns the lanes of all partitions.
func (w *Worker) partitions() (lanes []int) {
	for shuffle := range w.program.Shuffles() {
		lanes = append(lanes, w.partitionsOf(shuffle)...)
	}
	return lanes
}

// producersOf returns who sends to the partitions of a shuffle.
func (w *Worker) producersOf(shuffle int) (producers []int) {
	if shuffle == 0 || w.program.Shuffles()[shuffle].Joins {
		producers = []int{readers}
	}
	if shuffle > 0 {
		producers = append(producers, w.partitionsOf(shuffle-1)...)
	}
	return producers
}

// A hostedPartition is one that this worker runs, or has run.
type hostedPartition struct {
	stop  context.CancelFunc
	ended chan struct{}
	// drained is final once ended is closed.
	drained bool
}

func (h *hostedPartition) hasEnded() bool {
	select {
	case <-h.ended:
		return true
	default:
		return false
	}
}

// host runs the partitions that the leader places on this worker, until ctx ends.
func (w *Worker) host(ctx context.Context, placements <-chan *natsgo.Msg, end context.CancelCauseFunc) {
	partitions := map[int]*hostedPartition{}
	for ctx.Err() == nil {
		select {
		case message := <-placements:
			// A worker that was frozen has many, of which only the last counts.
			if placed, err := decode[placement](message.Data); err == nil && len(placements) == 0 {
				w.applyPlacement(ctx, partitions, placed, end)
			}
		case <-ctx.Done():
		}
	}
	for _, h := range partitions {
		<-h.ended
	}
}

// applyPlacement starts and stops partitions.
func (w *Worker) applyPlacement(ctx context.Context, partitions map[int]*hostedPartition, placed placement, end context.CancelCauseFunc) {
	for lane, h := range partitions {
		own := placed[lane] == w.id
		switch ended := h.hasEnded(); {
		case ended && h.drained && own:
			w.reportDrained(lane) // the first report was lost, or there is a new leader
		case ended:
			delete(partitions, lane)
		case !own:
			h.stop()
		}
	}
	var own []int
	perShuffle := map[int]int{}
	for _, lane := range slices.Sorted(maps.Keys(placed)) {
		if placed[lane] == w.id {
			own = append(own, lane)
			perShuffle[shuffleOf(lane)]++
		}
	}
	for _, lane := range own {
		if partitions[lane] == nil {
			partitions[lane] = w.startPartition(ctx, lane, perShuffle[shuffleOf(lane)], end)
		}
	}
	was := w.hosting.Swap(&own)
	if was == nil || !slices.Equal(*was, own) {
		w.log.Debug("the partitions have moved", zap.Ints("here", own))
	}
}

func (w *Worker) startPartition(ctx context.Context, lane, hosted int, end context.CancelCauseFunc) *hostedPartition {
	ctx, stop := context.WithCancel(ctx)
	h := &hostedPartition{stop: stop, ended: make(chan struct{})}
	go func() {
		defer close(h.ended)
		defer stop()
		switch err := flow.Guard(func() error { return w.runPartition(ctx, lane, hosted) }); {
		case ctx.Err() != nil: // the next owner finishes what is left
		case errors.Is(err, checkpoint.ErrFenced):
			w.log.Debug("another worker has taken a partition over", zap.Int("lane", lane))
		case err != nil:
			end(err)
		default:
			h.drained = true
			w.reportDrained(lane)
		}
	}()
	return h
}

func (w *Worker) reportDrained(lane int) {
	_ = w.conn.Publish(w.subject("report"), encode(report{Lane: lane}))
}

// runPartition takes a partition over, and runs it until ctx ends or a replay has drained it.
// hosted counts this worker's partitions of the same shuffle.
func (w *Worker) runPartition(ctx context.Context, lane, hosted int) error {
	if err := w.checkDefinition(ctx); err != nil {
		return err
	}
	store, err := w.openLane(ctx, lane, false)
	if err != nil {
		return err
	}
	defer store.Close()
	if drained, err := store.Get(ctx, itemStateTable, drainedKey); drained != nil || err != nil {
		return err
	}
	shuffle := shuffleOf(lane)
	x := &exchange{Worker: w, lane: lane, receiver: &receiver{Worker: w, lane: lane, store: store, producers: w.producersOf(shuffle)}}
	options := job.Options{Store: laneStore{store, w.cluster}, Partitions: hosted}
	j, err := w.build(w.program.Partition(shuffle, x), options, filesink.DeferredPublish{Phase: filesink.Hold})
	if err != nil {
		return err
	}
	if err := j.Run(ctx); err != nil || ctx.Err() != nil {
		return unlessFenced(ctx, store, err)
	}
	delta := checkpoint.Delta{}
	delta.Put(itemStateTable, drainedKey, []byte{format})
	return store.Save(ctx, delta)
}
