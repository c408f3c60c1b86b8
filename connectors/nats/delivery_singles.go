package nats

import (
	"cmp"
	"context"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// sendSingles sends a group of messages that each have their own id and acknowledgement.
func (d *delivery) sendSingles(messages []message) error {
	d.inFlight = append(d.inFlight, group{count: len(messages)})
	for i := range messages {
		if err := d.sender.sendSingle(&messages[i]); err != nil {
			return err
		}
		d.tracker.markSent(messages[i].position)
	}
	return nil
}

// awaitSingles takes the replies to the first group. If the server refuses a message, it
// takes the replies to the second group too, so that no search of the stream is needed.
func (d *delivery) awaitSingles(ctx context.Context) error {
	var refusal error
	// certain is true while each reply has said whether its message is stored.
	certain := true
	for next := 0; len(d.inFlight) > 0 && (next == 0 || refusal != nil); d.inFlight = d.inFlight[1:] {
		for range d.inFlight[0].count {
			position := d.queue[next].position
			next++
			ack, err := d.sender.await(ctx, position, messageStored)
			switch {
			case err == nil:
				d.tracker.markStored(position)
				if err := d.acceptAck(ack, position); err != nil {
					return err
				}
				if certain && !ack.Duplicate {
					d.tracker.searchAfter = ack.Seq
				}
			case ack.Error == nil: // no reply came
				return err
			case natsclient.HasCode(err, codeIDInFlight): // an earlier copy may yet be stored
				refusal, certain = natsclient.Temporary(err), false
			default:
				refusal = cmp.Or(refusal, err)
			}
		}
	}
	if refusal != nil && certain {
		d.tracker.markUnconfirmedAbsent()
	}
	return refusal
}
