package nats

import (
	"cmp"
	"context"
)

// sendSingles sends messages that each have an id and an answer of their own.
func (d *delivery) sendSingles(messages []message) error {
	d.flights = append(d.flights, flight{count: len(messages)})
	for i := range messages {
		if err := d.wire.sendSingle(&messages[i]); err != nil {
			return err
		}
		d.doubt = messages[i].position + 1
	}
	return nil
}

// awaitSingles takes the acknowledgements of the first flight. After a refusal it
// takes those of the second too, so that nothing is left in doubt.
func (d *delivery) awaitSingles(ctx context.Context) error {
	var refused error
	unsure := false
	for next := 0; len(d.flights) > 0 && (next == 0 || refused != nil); d.flights = d.flights[1:] {
		for range d.flights[0].count {
			position := d.queue[next].position
			next++
			ack, err := d.wire.await(ctx, position, false)
			switch {
			case err == nil:
				d.stored.add(position)
				if err := d.acknowledged(ack, position, !unsure); err != nil {
					return err
				}
			case ack.Error == nil:
				return err
			case hasCode(err, codeIDInFlight):
				refused, unsure = temporary{err}, true
			default:
				refused = cmp.Or(refused, err)
			}
		}
	}
	if refused != nil && !unsure {
		d.doubt = 0
	}
	return refused
}
