package nats

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// An atomic batch is sent in two steps. stageBatch sends its messages, which the server
// holds back. commitBatch sends the commit, on which the server stores all or none.
//
// Batches also fence a process that has lost the state. That process opens a batch, waits
// until it is open, confirms that the state is still its own, and only then commits. The
// new owner first takes the state, then has the server abandon the batch, whose id it
// can work out, and then searches the stream. So the old owner's commit either comes
// before the abandonment, and the search finds it, or after, and is refused.
//
// The fence uses no clock, duplicate window or expected sequence, so other producers
// on the same subject do not disturb it.

// JetStream's error codes for refused messages and batches.
const (
	codeIDInFlight    jetstream.ErrorCode = 10158 // a message with this id is still being replicated
	codeNoBatches     jetstream.ErrorCode = 10174 // the stream does not allow batches
	codeBatchDropped  jetstream.ErrorCode = 10176 // the batch is unknown or incomplete
	codeBatchTooLarge jetstream.ErrorCode = 10199
	codeBatchRepeated jetstream.ErrorCode = 10201 // the batch holds a message id that is stored
	codeManyBatches   jetstream.ErrorCode = 10210 // too many batches are open
)

// stageBatch sends all of a batch but its commit, which is its last message. A batch of
// one message sends that message here, and commits with an empty marker.
func (d *delivery) stageBatch(ctx context.Context, messages []message) error {
	first := &messages[0]
	batchID := d.publisher.producer.batchID(first.position, d.publisher.epoch())
	d.inFlight = append(d.inFlight, group{count: len(messages), batchID: batchID})
	// A message id that the server knows would make it refuse the whole batch.
	withMessageID := !d.tracker.mayRepeat(first.position)
	if err := d.sender.openBatch(first, batchID, withMessageID); err != nil {
		return err
	}
	// A busy stream may refuse to open the batch, and should then not get the rest of it.
	// A second group does not wait, because the first has shown that there is room.
	if len(d.inFlight) == 1 {
		if err := d.awaitOpened(ctx); err != nil {
			return err
		}
	}
	for i := 1; i < len(messages)-1; i++ {
		if err := d.sender.addToBatch(&messages[i], batchID, i+1); err != nil {
			return err
		}
	}
	return nil
}

// awaitOpened waits until the server has opened the first group's batch.
func (d *delivery) awaitOpened(ctx context.Context) error {
	if d.inFlight[0].opened {
		return nil
	}
	if _, err := d.sender.await(ctx, d.queue[0].position, batchOpened); err != nil {
		return d.handleBatchError(err)
	}
	d.inFlight[0].opened = true
	return nil
}

// commitBatch commits the first group, and waits for the acknowledgement.
func (d *delivery) commitBatch(ctx context.Context) error {
	batch := d.inFlight[0]
	last := &d.queue[batch.count-1]
	if err := d.awaitOpened(ctx); err != nil {
		return err
	}
	if d.publisher.fenced() {
		if err := d.publisher.confirmOwner(ctx); err != nil {
			return err
		}
	}
	if err := d.sender.commitBatch(last, batch.batchID, batch.count); err != nil {
		return err
	}
	d.tracker.markSent(last.position)
	// An error here is returned only at the end, since the acknowledgement may still
	// arrive and so save a search of the stream.
	secondErr := d.startSecondGroup(ctx)
	ack, err := d.sender.await(ctx, last.position, messageStored)
	if err != nil {
		// A refusal proves that the batch is not stored, unless it says that an id is.
		if ack.Error != nil && !natsclient.HasCode(err, codeBatchRepeated, codeIDInFlight) {
			d.tracker.markUnconfirmedAbsent()
		}
		return d.handleBatchError(err)
	}
	d.inFlight = d.inFlight[1:]
	d.tracker.markStoredThrough(last.position)
	if err := d.acceptAck(ack, last.position); err != nil {
		return err
	}
	if !ack.Duplicate {
		d.tracker.searchAfter = ack.Seq
	}
	return secondErr
}

// handleBatchError makes the refusals temporary that another try can overcome.
func (d *delivery) handleBatchError(err error) error {
	if natsclient.HasCode(err, codeBatchTooLarge) {
		d.publisher.batchSize = max(d.inFlight[0].count/2, 1)
	}
	if natsclient.HasCode(err, codeBatchTooLarge, codeBatchDropped, codeBatchRepeated, codeIDInFlight, codeNoBatches) {
		return natsclient.Temporary(err)
	}
	return err
}

// abandonRequest returns a message that makes the server drop a batch, if it is open.
// It has the impossible batch sequence 0, so it is never stored itself.
func abandonRequest(subject []byte, batchID string) *nats.Msg {
	return &nats.Msg{Subject: string(subject), Header: nats.Header{headerBatchID: {batchID}, headerBatchSequence: {"0"}}}
}
