package nats

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

// A gap is the part of a read-back from which the stream has removed messages.
type gap struct{ first, last uint64 }

// settle finds out which of the messages in doubt were stored.
func (d *delivery) settle(ctx context.Context) error {
	if d.AtLeastOnce {
		d.doubt, d.blind = 0, true
		return nil
	}
	if err := d.fill(); err != nil {
		return err
	}
	subject := d.queue[0].subject
	var removed gap
	after := d.after
	// An earlier sender may yet commit the batch that comes next. Once that is
	// abandoned and has still not appeared, none can.
	for abandoned := uint64(endless); d.stored.next != abandoned && d.stored.next < d.doubt; {
		abandoned = d.stored.next
		if err := d.abandonBatches(ctx, subject); err != nil {
			return err
		}
		end, err := d.stream.drain(ctx, subject)
		if err != nil {
			return err
		}
		if err := d.readBack(ctx, after, end, &removed); err != nil {
			return err
		}
		after = end
	}
	if removed.last != 0 && d.stored.next < d.doubt {
		if err := d.bridge(removed); err != nil {
			return err
		}
	}
	d.doubt, d.after = 0, after
	return nil
}

// abandonBatches ends the batch that starts at the first missing message, for
// every process that may have opened it.
func (d *delivery) abandonBatches(ctx context.Context, subject []byte) error {
	for epoch := d.intent.Epoch; epoch <= d.epoch() && d.stream.Config.AllowAtomicPublish; epoch++ {
		_, err := d.link.request(ctx, abandon(subject, d.writer.batchID(d.stored.next, epoch)))
		if !hasCode(err, codeBatchDropped, codeNotAtomic) {
			return unexpected(err)
		}
	}
	return nil
}

// drain returns the stream's last sequence once all that it has accepted so far
// can be read. It asks by a message that is certain to be refused: that queues up
// behind the others, and the refusal counts those still being replicated.
func (s *stream) drain(ctx context.Context, subject []byte) (end uint64, err error) {
	impossible := nats.Header{jetstream.ExpectedLastSeqHeader: {"999999999999999999"}}
	refusal, err := s.request(ctx, &nats.Msg{Subject: string(subject), Header: impossible})
	if !hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
		return 0, unexpected(err)
	}
	if _, err := fmt.Sscanf(refusal.Error.Description, "wrong last sequence: %d", &end); err != nil {
		return 0, fmt.Errorf("cannot make sense of the server's answer %q", refusal.Error.Description)
	}
	// With other producers about, some are always being replicated.
	for range 100 {
		if err := s.refresh(ctx); err != nil || s.State.LastSeq >= end {
			return s.State.LastSeq, err
		}
	}
	return 0, temporary{fmt.Errorf("stream %s is not replicating", s.Config.Name)}
}

func unexpected(err error) error {
	if err == nil {
		return errors.New("the server accepted a message that it should have refused")
	}
	return err
}

// readBack notes this writer's messages in (after, end], and widens removed by
// the missing sequences that may have held more of them.
func (d *delivery) readBack(ctx context.Context, after, end uint64, removed *gap) error {
	expected := after + 1
	reach := func(seq uint64) {
		if seq > expected {
			if removed.last == 0 {
				removed.first = expected
			}
			removed.last = seq - 1
		}
		expected = seq + 1
	}
	err := d.stream.scan(ctx, &cursor{filter: ">", after: after, end: end, headersOnly: true, visit: func(m *stored, _ uint64) error {
		reach(m.seq)
		id := identify(m.header)
		if id.writer != string(d.writer) || id.position < d.intent.First || id.position >= d.intent.End {
			return nil
		}
		if id.batched { // batches are stored strictly in order
			d.stored.addThrough(id.position)
			*removed = gap{}
		} else {
			d.stored.add(id.position)
		}
		if m.seq > d.progress.Seq {
			d.note(m.seq, id.position)
		}
		return nil
	}})
	reach(end + 1)
	return err
}

// bridge decides about messages that may have been stored and removed since.
func (d *delivery) bridge(removed gap) error {
	what := fmt.Sprintf("cannot tell whether this output's messages %d to %d were delivered: stream %s has removed sequences between %d and %d, where they would be",
		d.stored.next+1, d.doubt, d.stream.Config.Name, removed.first, removed.last)
	switch d.OnGap {
	case Resend:
		d.stage.Log().Warn("sending again, as --on-gap resend says", zap.String("after", what))
		d.blind = true
	case Skip:
		d.stage.Log().Warn("going on, as --on-gap skip says", zap.String("after", what))
		d.stored.addThrough(d.doubt - 1)
	default:
		return fmt.Errorf("%s; run with --on-gap resend, which may repeat them, or --on-gap skip, which may lose them", what)
	}
	return nil
}
