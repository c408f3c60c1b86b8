package nats

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// reconcile decides for each unconfirmed message whether it is stored or has to be sent,
// by searching the stream for its id.
func (d *delivery) reconcile(ctx context.Context) error {
	p, tracker := d.publisher, &d.tracker
	if p.progress.Seq == 0 && tracker.searchAfter > p.stream.State.LastSeq {
		tracker.searchAfter = 0 // the stream has been replaced, and its sequences have started again
	}
	if !tracker.hasUnconfirmed() {
		return nil
	}
	if p.options.AtLeastOnce {
		tracker.resendUnconfirmed()
		return nil
	}
	if err := d.fillQueue(); err != nil {
		return err
	}
	subject, searched := d.queue[0].subject, tracker.searchAfter
	var removed seqRange
	// An earlier process may still be committing batches. Each round abandons the batch
	// that would come next and then searches. A round that finds nothing new proves that
	// nothing more can appear.
	for tracker.hasUnconfirmed() {
		missing := tracker.firstMissing
		if err := d.abandonNextBatch(ctx, subject); err != nil {
			return err
		}
		end, err := stableEnd(ctx, p.stream.Stream, subject)
		if err != nil {
			return err
		}
		if err := d.search(ctx, searched, end, &removed); err != nil {
			return err
		}
		searched = end
		if tracker.firstMissing == missing {
			break
		}
	}
	if !removed.empty() && tracker.hasUnconfirmed() {
		if err := d.applyGapPolicy(removed); err != nil {
			return err
		}
	}
	tracker.markUnconfirmedAbsent()
	tracker.searchAfter = searched
	return nil
}

// abandonNextBatch has the server drop the batch that starts at the first missing message.
// Each process that may have opened one used its own epoch in the id.
func (d *delivery) abandonNextBatch(ctx context.Context, subject []byte) error {
	p := d.publisher
	if !p.stream.Config.AllowAtomicPublish {
		return nil
	}
	for epoch := d.intent.Epoch; epoch <= p.epoch(); epoch++ {
		_, err := p.client.Request(ctx, abandonRequest(subject, p.producer.batchID(d.tracker.firstMissing, epoch)))
		if !natsclient.HasCode(err, codeBatchDropped, codeNoBatches) {
			return notRefused(err)
		}
	}
	return nil
}

// stableEnd returns the stream's last sequence, once every message that the server has
// received so far can be read.
//
// It publishes a message that expects an impossible sequence. That message queues behind
// the earlier ones, and its refusal names the true last sequence, counting the messages
// that are still being replicated.
func stableEnd(ctx context.Context, s *natsclient.Stream, subject []byte) (end uint64, err error) {
	impossible := nats.Header{jetstream.ExpectedLastSeqHeader: {"999999999999999999"}}
	refusal, err := s.Request(ctx, &nats.Msg{Subject: string(subject), Header: impossible})
	if !natsclient.HasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
		return 0, notRefused(err)
	}
	if _, err := fmt.Sscanf(refusal.Error.Description, "wrong last sequence: %d", &end); err != nil {
		return 0, fmt.Errorf("cannot make sense of the server's answer %q", refusal.Error.Description)
	}
	// Replication is quick, so this polls without a pause. Publishing the question again
	// would not do: other producers keep moving the end.
	for range 100 {
		if err := s.Refresh(ctx); err != nil || s.State.LastSeq >= end {
			return s.State.LastSeq, err
		}
	}
	return 0, natsclient.Temporary(fmt.Errorf("stream %s is not replicating", s.Config.Name))
}

// notRefused returns the error for a request that did not get the refusal it was meant to.
func notRefused(err error) error {
	if err == nil {
		return errors.New("the server accepted a message that it should have refused")
	}
	return err
}

// A seqRange is the stream sequences from first to last. The zero value is empty.
type seqRange struct{ first, last uint64 }

func (r seqRange) empty() bool { return r.last == 0 }

// extend grows the range to include the later sequences from first to last, if there are any.
func (r *seqRange) extend(first, last uint64) {
	if first > last {
		return
	}
	if r.empty() {
		r.first = first
	}
	r.last = last
}

// search reads the headers of the sequences in (after, end], and marks this delivery's
// messages among them as stored. It extends removed by the sequences that the stream no
// longer holds, since those may have been more of them.
func (d *delivery) search(ctx context.Context, after, end uint64, removed *seqRange) error {
	p := d.publisher
	cursor := &natsclient.Cursor{Filter: ">", After: after, End: end, HeadersOnly: true}
	previous := after
	cursor.Visit = func(message *natsclient.Message, _ uint64) error {
		removed.extend(previous+1, message.Seq-1)
		previous = message.Seq
		id := parseMessageID(message.Header)
		if id.producer != p.producer || id.position < d.intent.First || id.position >= d.intent.End {
			return nil
		}
		if id.batched {
			// Batches are stored in order, so this proves all earlier messages, even removed ones.
			d.tracker.markStoredThrough(id.position)
			*removed = seqRange{}
		} else {
			d.tracker.markStored(id.position)
		}
		if message.Seq > p.progress.Seq {
			p.recordAck(message.Seq, id.position)
		}
		return nil
	}
	err := p.stream.Scan(ctx, cursor)
	removed.extend(previous+1, end)
	return err
}

// applyGapPolicy applies OnGap to unconfirmed messages that the search did not find, but
// that may have been stored and removed since.
func (d *delivery) applyGapPolicy(removed seqRange) error {
	p := d.publisher
	what := fmt.Sprintf("cannot tell whether this output's messages %d to %d were delivered: stream %s has removed sequences between %d and %d, where they would be",
		d.tracker.firstMissing+1, d.tracker.sentEnd, p.stream.Config.Name, removed.first, removed.last)
	switch p.options.OnGap {
	case Resend:
		p.stage.Log().Warn(option.Text("sending again, as --on-gap resend says"), zap.String("after", what))
		d.tracker.resendUnconfirmed()
	case Skip:
		p.stage.Log().Warn(option.Text("going on, as --on-gap skip says"), zap.String("after", what))
		d.tracker.skipUnconfirmed()
	default:
		return option.Errorf("%s; run with --on-gap resend, which may repeat them, or --on-gap skip, which may lose them", what)
	}
	return nil
}
