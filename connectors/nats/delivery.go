package nats

import (
	"bufio"
	"context"
	"io"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A delivery gets the messages of one intent into the stream, each exactly once.
//
// It goes from reconciling to sending to syncing. Usually only sending has anything to
// do. A temporary failure takes it back to attaching.
type delivery struct {
	publisher *publisher
	intent    intent
	phase     phase
	tracker   tracker

	spool    *bufio.Reader
	nextRead uint64    // the position of the spool's next message
	queue    []message // read from the spool, and not known to be stored

	// Only while sending.
	sender   *sender
	inFlight []group // at most two, which hold the first messages of the queue
}

type phase uint8

const (
	// attaching looks the stream up again, since it or the server may have changed.
	attaching phase = iota
	// reconciling finds out which unacknowledged messages the stream has stored.
	reconciling
	// sending publishes the messages that are missing.
	sending
	// syncing has the embedded server make them safe from a power cut.
	syncing
	finished
)

func newDelivery(p *publisher, in intent, spool io.Reader) *delivery {
	d := &delivery{
		publisher: p, intent: in, phase: reconciling, tracker: newTracker(in),
		spool: bufio.NewReader(spool), nextRead: in.First,
	}
	if in.Epoch != p.epoch() { // an earlier process may have sent any of the messages
		d.tracker.markSent(in.End - 1)
	}
	return d
}

// run returns once every message is stored, or on an error that waiting cannot cure.
func (d *delivery) run(ctx context.Context) error {
	defer d.stopSending()
	visible := &d.publisher.stage.Stats.Visible
	before := visible.Load()
	for d.phase != finished {
		err := d.publisher.client.Retry(ctx, func() error {
			err := d.advance(ctx)
			if err != nil {
				d.recoverFrom(err)
			}
			visible.Store(before + d.intent.recordsBefore(d.tracker.firstMissing))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// advance goes through the phases until one more group is stored, or the delivery is
// finished. Only that counts as progress, and so as the end of an outage.
func (d *delivery) advance(ctx context.Context) error {
	p := d.publisher
	if d.phase == reconciling && p.session != p.client.Session() {
		d.phase = attaching // the client has reconnected, perhaps to a restarted server
	}
	for {
		switch d.phase {
		case attaching:
			if err := p.attach(ctx); err != nil {
				return err
			}
			d.phase = reconciling
		case reconciling:
			if err := d.reconcile(ctx); err != nil {
				return err
			}
			d.phase = sending
		case sending:
			if d.tracker.firstMissing < d.intent.End {
				return d.sendGroup(ctx)
			}
			d.phase = syncing
		case syncing:
			if err := p.stream.Sync(ctx); err != nil {
				return err
			}
			d.phase = finished
		case finished:
			return nil
		}
	}
}

// recoverFrom chooses the phase that follows a failure.
func (d *delivery) recoverFrom(err error) {
	d.stopSending()
	d.phase = attaching
	if natsclient.HasCode(err, codeManyBatches) {
		d.phase = reconciling // the stream is only busy, and attaching would add to its load
	}
}
