package cluster

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/nats/natsstore"
	"github.com/streamer/streamer/internal/state"
)

var errPieceLost = fmt.Errorf("records on their way to a partition are missing from the cluster's state, so %w", checkpoint.ErrDamaged)

// A receiver is the flow.Source of a partition.
type receiver struct {
	*Worker
	lane      int
	store     *natsstore.Store
	producers []int
	// taken is what has passed into the steps, which is what a checkpoint saves.
	taken *receipts

	// The rest is what has been emitted, and belongs to Read.
	progress
	last map[int]pieceID // by lane
	// after is the sequence of the last entry that has been fetched.
	after uint64
	// waiting are the entries of later rounds, oldest first, and those that follow them from
	// the same producer.
	waiting []loggedEntry
	// fresh says that something has been emitted since the source last caught up.
	fresh bool
}

type loggedEntry struct {
	entry
	seq uint64
}

// progress is how far a partition has read. It is saved with gob.
type progress struct {
	// After is the sequence up to which its log needs no reading.
	After uint64
	// Round is the latest that has begun. Completed has the last complete one of each producer.
	Round     uint64
	Completed map[int]uint64
}

// A delivery is an item of a receiver: a piece, or only progress.
type delivery struct {
	progress
	frames []byte
	lane   int
	id     pieceID
	// seq is that of the piece's last message, or 0.
	seq uint64
}

// Receive implements job.Exchange.
func (x *exchange) Receive(p *flow.Pipeline) flow.Stream[[]byte] {
	r, stage := x.receiver, p.Stage("shuffle in")
	if x.program.FollowsEventTime() {
		stage.UseEventTime() // so that a barrier follows each round, even if only a later step has a clock
		state.NewInput(stage, x.program.Assigners()[0].Settle())
	}
	r.taken = &receipts{shuffles: x.shuffles, partition: x.lane, stage: stage}
	deliveries := flow.From(stage, r)
	flow.To(deliveries, stage, r.taken)
	return flow.Apply(deliveries, func() flow.Step[delivery, []byte] {
		return func(_ context.Context, in *flow.Batch[delivery], out *flow.Batch[[]byte]) error {
			for _, d := range in.Items {
				out.Items = append(out.Items, d.frames)
			}
			return nil
		}
	})
}

// completed returns the last round of which every producer has sent all.
func (r *receiver) completed(p progress) uint64 {
	round := uint64(ended)
	for _, producer := range r.producers {
		round = min(round, p.Completed[producer])
	}
	return round
}

func (r *receiver) Endless() bool { return r.mode == job.Run }

func (r *receiver) Read(ctx context.Context, _ []byte, out *flow.Emitter[delivery]) error {
	r.progress, r.last, r.after, r.fresh = r.taken.progress, r.taken.saved, r.taken.After, true
	woken := make(chan struct{}, 1)
	subscription, err := r.conn.Subscribe(r.shuffles.wakeOf(r.lane), func(*natsgo.Msg) {
		select {
		case woken <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }() // it fails only with the connection
	inRounds := r.program.FollowsEventTime()
	for r.completed(r.progress) != ended {
		if inRounds && r.Round <= r.completed(r.progress) {
			if err := r.catchUp(out); err != nil {
				return err
			}
		}
		e, err := r.next(ctx)
		switch {
		case err != nil:
		case e != nil:
			err = r.deliver(ctx, e, out)
		case r.Endless() && !inRounds && r.fresh:
			err = r.catchUp(out)
		default:
			err = r.await(ctx, woken)
		}
		if err != nil {
			return err
		}
	}
	return r.emit(out, delivery{})
}

// catchUp lets event time advance. It emits first, so that a barrier comes before it returns.
func (r *receiver) catchUp(out *flow.Emitter[delivery]) error {
	if !r.fresh {
		return nil
	}
	if err := r.emit(out, delivery{}); err != nil {
		return err
	}
	r.fresh = false
	return out.CaughtUp()
}

// await waits for an entry to come. A partition that has lost its lane would not learn so from a
// save while it is idle, so it looks.
func (r *receiver) await(ctx context.Context, woken <-chan struct{}) error {
	select {
	case <-woken:
		return nil
	case <-time.After(2 * heartbeatPeriod):
		return r.store.CheckOwner(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// next returns the next entry that belongs to the present round or an earlier one, or nil.
func (r *receiver) next(ctx context.Context) (*entry, error) {
	completed, held := r.completed(r.progress), map[int]bool{}
	for i := 0; ; i++ {
		if i == len(r.waiting) {
			message, err := r.shuffles.get(ctx, natsclient.Query{Seq: r.after + 1, NextUnder: r.shuffles.logOf(r.lane)})
			if message == nil {
				return nil, err
			}
			e, err := decode[entry](message.Data)
			if err != nil {
				return nil, err
			}
			r.after, r.waiting = message.Seq, append(r.waiting, loggedEntry{e, message.Seq})
		}
		e := r.waiting[i]
		held[e.Producer] = held[e.Producer] || e.Round > completed+1
		if !held[e.Producer] {
			r.After = r.waiting[0].seq - 1
			r.waiting = slices.Delete(r.waiting, i, i+1)
			return &e.entry, nil
		}
	}
}

// deliver emits the pieces of an entry that have not been taken, and then its progress.
func (r *receiver) deliver(ctx context.Context, e *entry, out *flow.Emitter[delivery]) error {
	completed, begun := r.completed(r.progress), e.Round > r.Round
	r.Round = max(r.Round, e.Round)
	for index := range len(e.Pieces) + min(len(e.Inline), 1) {
		d := delivery{lane: e.Lane, id: pieceID{e.Epoch, e.Number, uint64(index)}}
		if !d.id.after(r.last[e.Lane]) {
			continue
		}
		piece, err := e.Inline, error(nil)
		if index < len(e.Pieces) {
			piece, err = r.fetch(ctx, e.Pieces[index])
			d.seq = slices.Max(e.Pieces[index])
		}
		if err != nil {
			return err
		}
		d.frames, err = s2.Decode(nil, piece)
		if err != nil {
			return errPieceLost
		}
		r.last[e.Lane] = d.id
		if err := r.emit(out, d); err != nil {
			return err
		}
	}
	if len(r.waiting) == 0 {
		r.After = r.after
	}
	if e.Completed > r.progress.Completed[e.Producer] {
		r.progress.Completed = maps.Clone(r.progress.Completed) // deliveries share the map
		r.progress.Completed[e.Producer] = e.Completed
	}
	// Anything emitted holds event time back until the source catches up again.
	if begun || r.completed(r.progress) > completed {
		return r.emit(out, delivery{})
	}
	return nil
}

func (r *receiver) emit(out *flow.Emitter[delivery], d delivery) error {
	d.progress, r.fresh = r.progress, true
	return out.Emit(flow.Batch[delivery]{Items: []delivery{d}}, nil)
}

// fetch returns a piece. Any replica that has a message may answer, and otherwise the leader does.
func (r *receiver) fetch(ctx context.Context, sequences []uint64) ([]byte, error) {
	var messages [][]byte
	for _, seq := range sequences {
		direct, err := natsclient.Call(ctx, r.shuffles.Client, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return r.shuffles.API.GetMsg(ctx, seq)
		})
		if err == nil {
			messages = append(messages, direct.Data)
			continue
		}
		message, err := r.shuffles.get(ctx, natsclient.Query{Seq: seq})
		if message == nil {
			return nil, cmp.Or(err, errPieceLost)
		}
		messages = append(messages, message.Data)
	}
	return bytes.Join(messages, nil), nil
}
