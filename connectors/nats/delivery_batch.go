package nats

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
)

// An atomic batch is also how a process that has lost the state is fenced.
//
// The sender opens a batch, hears that it is open, confirms that the state is
// still its own, and only then commits. A successor takes the state, and then
// has the server abandon the batch, whose id it can work out. So a commit either
// comes before that, and the successor reads it back, or finds no batch.
//
// Nothing here compares the stream's sequences, so other producers cannot make
// a sender start over, and no clock or duplicate window is involved.

// stageBatch sends all of a batch but its commit. That is its last message, or a
// marker if it has only one.
func (d *delivery) stageBatch(ctx context.Context, messages []message) error {
	id := d.writer.batchID(messages[0].position, d.epoch())
	d.flights = append(d.flights, flight{count: len(messages), batch: id})
	for i := range max(len(messages)-1, 1) {
		if err := d.wire.sendBatched(&messages[i], id, i+1, !d.blind); err != nil {
			return err
		}
		// A stream opens only so many batches. Senders that it turns away must not
		// flood it with the rest of theirs.
		if len(d.flights) == 1 {
			if err := d.awaitOpen(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *delivery) awaitOpen(ctx context.Context) error {
	if d.flights[0].open {
		return nil
	}
	_, err := d.wire.await(ctx, d.queue[0].position, true)
	d.flights[0].open = err == nil
	return d.batchFailed(err)
}

func (d *delivery) commitBatch(ctx context.Context) error {
	batch := d.flights[0]
	last := &d.queue[batch.count-1]
	if err := d.awaitOpen(ctx); err != nil {
		return err
	}
	if d.confirm != nil {
		if err := d.confirm(ctx); err != nil {
			return err
		}
	}
	if err := d.wire.sendCommit(last, batch.batch, batch.count); err != nil {
		return err
	}
	d.doubt = last.position + 1
	// If this fails the commit may still be answered, which saves a read-back.
	launchErr := d.launchNext(ctx)
	ack, err := d.wire.await(ctx, last.position, false)
	if err != nil {
		if (ack.Error != nil || errors.Is(err, nats.ErrNoResponders)) && !hasCode(err, codeBatchRepeated, codeIDInFlight) {
			d.doubt = 0
		}
		return d.batchFailed(err)
	}
	d.flights = d.flights[1:]
	d.stored.addThrough(last.position)
	if err := d.acknowledged(ack, last.position, true); err != nil {
		return err
	}
	return launchErr
}

func (d *delivery) batchFailed(err error) error {
	if hasCode(err, codeBatchTooLarge) {
		d.maxBatch = max(d.flights[0].count/2, 1)
	}
	if hasCode(err, codeBatchTooLarge, codeBatchDropped, codeBatchRepeated, codeIDInFlight, codeNotAtomic) {
		return temporary{err}
	}
	return err
}

// abandon returns a message that is never stored, and ends the batch with this id
// if it is open: a server drops a batch whose messages skip a number.
func abandon(subject []byte, batch string) *nats.Msg {
	return &nats.Msg{Subject: string(subject), Header: nats.Header{headerBatchID: {batch}, headerBatchSequence: {"0"}}}
}
