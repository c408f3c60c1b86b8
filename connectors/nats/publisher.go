package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink/spool"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A publisher is an output's side of the server. It holds what lasts from one
// checkpoint to the next, and runs a delivery for each.
type publisher struct {
	options    Output
	address    natsclient.Address
	filter     string // matches every subject that the output can make
	stage      *flow.Stage
	allOutputs *outputFilters

	// Set by open.
	client   *natsclient.Client
	producer producerID
	// confirmOwner fails once another process has taken the state over. It is nil if no
	// fence is needed: a lock protects the state, or the output may repeat messages.
	confirmOwner func(context.Context) error

	// Set by attach.
	stream     *natsclient.OutputStream
	session    uint64 // of the connection on which the stream was found
	attachedAt time.Time
	maxMessage atomic.Int64 // in bytes with headers; the pagers read it on other goroutines

	// Updated by deliveries.
	progress  progress
	capacity  capacity // what the stream is known to have room for
	batchSize int      // lowered if the server takes fewer messages in a batch
}

// progress is the publisher's saved state. A message's position is its number, from 0,
// among all messages of the output. Its sequence is the number that the stream gives it.
type progress struct {
	// Next is the position of the first message that no finished commit has sent.
	Next uint64
	// The newest acknowledgement: Stream stored the message at Position with sequence
	// Seq. Seq is 0 before the first.
	Stream        string
	Seq, Position uint64
}

const progressKey = "progress"

// open loads the progress, connects, and attaches to the stream.
func (p *publisher) open(ctx context.Context) error {
	pipeline := p.stage.Pipeline()
	p.producer = newProducerID(pipeline.Options().Name, pipeline.Store().Owner(), p.stage.StateID())
	p.batchSize = maxGroup
	if !p.options.AtLeastOnce {
		p.confirmOwner = pipeline.Store().Capabilities().Confirm
	}
	saved, err := p.stage.Get(ctx, progressKey)
	if err == nil && saved != nil {
		err = json.Unmarshal(saved, &p.progress)
	}
	if err != nil {
		return err
	}
	dialer := natsclient.Dialer{
		Connection: natsclient.Connection(p.options.Connection), Address: p.address,
		Log: p.stage.Log(), Down: &p.stage.Stats.Down, Refused: &p.stage.Stats.Refused, Wait: !pipeline.Atomic(),
	}
	_, err = dialer.Dial(ctx, func(ctx context.Context, client *natsclient.Client) error {
		p.client = client
		return p.attach(ctx)
	})
	if err != nil {
		return err
	}
	if !p.stream.Batches() {
		p.stage.Log().Warn("the stream does not allow atomic batches, so a server failure can reorder the messages then in flight",
			zap.String("stream", p.stream.Config.Name), zap.String("to_allow_them", p.stream.ToAllowBatches))
	}
	return nil
}

// newIntent gives the next positions to the messages of a sealed spool.
func (p *publisher) newIntent(ctx context.Context, segment spool.Segment, messages uint64) (intent, error) {
	// After should be close to the stream's end. A recovery then has little to search,
	// and retention is unlikely to have removed any of it.
	if time.Since(p.attachedAt) > time.Second {
		if err := p.client.Retry(ctx, func() error { return p.attach(ctx) }); err != nil {
			return intent{}, err
		}
	}
	return intent{
		Spool: segment, First: p.progress.Next, End: p.progress.Next + messages,
		After: max(p.progress.Seq, p.stream.State.LastSeq), Epoch: p.epoch(),
	}, nil
}

// publish gets the messages of an intent into the stream, and records that they are there.
func (p *publisher) publish(ctx context.Context, in intent, pages io.Reader) error {
	if err := newDelivery(p, in, pages).run(ctx); err != nil {
		return p.explainTakeover(ctx, err)
	}
	p.progress.Next = in.End
	saved, err := json.Marshal(p.progress)
	p.stage.Put(progressKey, saved)
	return err
}

func (p *publisher) epoch() uint64 { return p.stage.Pipeline().Store().Owner().Epoch }

// fenced reports whether every message must go through the fence of delivery_batch.go.
func (p *publisher) fenced() bool { return p.confirmOwner != nil }

// explainTakeover returns checkpoint.ErrFenced in place of err if the state has been taken
// over. The new owner deletes spools and publishes more, which causes confusing errors here.
func (p *publisher) explainTakeover(ctx context.Context, err error) error {
	if err != nil && p.fenced() && errors.Is(p.confirmOwner(ctx), checkpoint.ErrFenced) {
		return checkpoint.ErrFenced
	}
	return err
}

// attach finds or creates the stream, and checks that it still has what it acknowledged.
// It is called again whenever the stream or the server may have changed.
func (p *publisher) attach(ctx context.Context) error {
	session := p.client.Session()
	stream, err := p.client.FindOutputStream(ctx, p.filter)
	if err != nil {
		return err
	}
	if err := p.checkLastAcknowledged(ctx, stream); err != nil {
		return err
	}
	if stream == nil {
		stream, err = p.client.CreateOutputStream(ctx, p.widestFilter(), p.options.Replicas)
		if err != nil {
			return err
		}
	}
	if p.fenced() {
		const purpose = "exactly-once output with state in NATS"
		if err := p.client.RequireServer(14, purpose); err != nil {
			return err
		}
		if !stream.Batches() {
			return option.Errorf("%s needs atomic batches, to fence a process that has lost the state: allow them (%s), or choose --delivery at-least-once",
				purpose, stream.ToAllowBatches)
		}
	}
	maxMessage, err := stream.MaxMessage()
	if err != nil {
		return err
	}
	p.maxMessage.Store(maxMessage)
	p.stream, p.session, p.attachedAt, p.capacity = stream, session, time.Now(), capacity{}
	return nil
}

// widestFilter returns the widest filter among the pipeline's outputs that covers this
// output's. A new stream is created for that one, because streams cannot overlap.
func (p *publisher) widestFilter() string {
	widest := p.filter
	for _, other := range p.allOutputs.filters {
		if natsclient.Covers(other, widest) {
			widest = other
		}
	}
	return widest
}

// checkLastAcknowledged detects a stream that was deleted, replaced or rolled back since
// its newest acknowledgement. stream is nil if there is none now.
func (p *publisher) checkLastAcknowledged(ctx context.Context, stream *natsclient.OutputStream) error {
	last := p.progress
	switch {
	case last.Seq == 0:
		return nil
	case stream == nil || stream.Config.Name != last.Stream:
		return p.handleLoss("no longer stores this subject")
	case stream.State.LastSeq < last.Seq:
		return p.handleLoss(fmt.Sprintf("now ends at sequence %d", stream.State.LastSeq))
	}
	message, err := stream.Get(ctx, natsclient.Query{Seq: last.Seq})
	if message == nil { // retention may have removed it, which is no loss
		return err
	}
	if id := parseMessageID(message.Header); !p.producer.sameOutput(id.producer) || id.position != last.Position {
		return p.handleLoss("now has another message there")
	}
	return nil
}

// recordAck makes an acknowledgement the newest one.
func (p *publisher) recordAck(seq, position uint64) {
	p.progress.Stream, p.progress.Seq, p.progress.Position = p.stream.Config.Name, seq, position
}

// handleLoss applies OnGap to a server that has lost acknowledged messages.
func (p *publisher) handleLoss(symptom string) error {
	what := fmt.Sprintf("the server has lost messages: stream %s acknowledged sequence %d and %s", p.progress.Stream, p.progress.Seq, symptom)
	if p.options.OnGap != Skip {
		return option.Errorf("%s; restore the stream, or go on with --on-gap skip and send files again with `streamer redo`", what)
	}
	p.stage.Log().Warn(option.Text("going on, as --on-gap skip says"), zap.String("after", what))
	p.progress.Seq = 0
	return nil
}
