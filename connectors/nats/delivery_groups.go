package nats

import (
	"context"
	"fmt"
	"slices"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A group is consecutive messages that are sent together: as an atomic batch, or as
// single messages that are each acknowledged.
type group struct {
	count   int
	batchID string // empty for single messages
	opened  bool   // the server has confirmed that the batch is open
}

func (g group) isBatch() bool { return g.batchID != "" }

const (
	// maxGroup is the most messages that a server takes in an atomic batch by default.
	maxGroup      = 1000
	maxGroupBytes = 2 << 20
	// Up to fewMessages are quicker to send singly, because a server makes and syncs
	// a directory for each batch.
	fewMessages = 4
)

// sendGroup gets the first group stored, and starts the next while it waits for that.
func (d *delivery) sendGroup(ctx context.Context) (err error) {
	if d.sender == nil {
		d.sender, err = newSender(d.publisher)
		if err != nil {
			return err
		}
	}
	if err := d.fillQueue(); err != nil {
		return err
	}
	if len(d.inFlight) == 0 {
		if err := d.startFirstGroup(ctx); err != nil {
			return err
		}
	}
	if d.inFlight[0].isBatch() {
		return d.commitBatch(ctx)
	}
	if err := d.startSecondGroup(ctx); err != nil {
		return err
	}
	return d.awaitSingles(ctx)
}

// fillQueue drops the stored messages from the queue, and reads enough for two groups.
func (d *delivery) fillQueue() (err error) {
	isStored := func(m message) bool { return d.tracker.isStored(m.position) }
	d.queue = slices.DeleteFunc(d.queue, isStored)
	var bytes int64
	for counted := 0; ; {
		for ; counted < len(d.queue); counted++ {
			bytes += d.queue[counted].size()
		}
		if d.nextRead >= d.intent.End || counted >= 2*maxGroup || bytes >= 2*maxGroupBytes {
			return nil
		}
		d.queue, err = readPage(d.spool, d.queue)
		if err != nil {
			return fmt.Errorf("reading the spool: %w", err)
		}
		added := d.queue[counted:]
		for i := range added {
			added[i].position = d.nextRead
			d.nextRead++
		}
		d.queue = d.queue[:counted+len(slices.DeleteFunc(added, isStored))]
	}
}

// startFirstGroup starts a group when none is in flight. If the stream seems full, the
// group is one message, which the server either stores or clearly refuses.
func (d *delivery) startFirstGroup(ctx context.Context) (err error) {
	p, count := d.publisher, 1
	left := d.intent.End - d.tracker.firstMissing
	// Where batches are possible, single messages go one at a time to keep their order.
	oneAtATime := left == 1 || left <= fewMessages && p.stream.Batches() && !p.fenced()
	if !oneAtATime {
		count = d.reserve(d.queue)
	}
	if count == 0 {
		p.capacity, err = measureCapacity(ctx, p.stream.Stream)
		if err != nil {
			return err
		}
		count = max(d.reserve(d.queue), 1)
	}
	if p.stream.Batches() && (count > 1 || p.fenced()) {
		return d.stageBatch(ctx, d.queue[:count])
	}
	return d.sendSingles(d.queue[:count])
}

// startSecondGroup starts a group of the same kind behind the first, if the stream has room.
func (d *delivery) startSecondGroup(ctx context.Context) error {
	first := d.inFlight[0]
	rest := d.queue[first.count:]
	oneAtATime := !first.isBatch() && d.publisher.stream.Batches()
	if len(d.inFlight) > 1 || oneAtATime || len(rest) <= fewMessages {
		return nil
	}
	switch count := d.reserve(rest); {
	case count <= 1:
		return nil
	case first.isBatch():
		return d.stageBatch(ctx, rest[:count])
	default:
		return d.sendSingles(rest[:count])
	}
}

// reserve returns how many of the first messages make a group, and takes their size
// from the stream's capacity. The positions in a group have no gaps.
func (d *delivery) reserve(messages []message) (count int) {
	limit := capacity{int64(d.publisher.batchSize), max(maxGroupBytes, messages[0].size())}
	for count < len(messages) && messages[count].position == messages[0].position+uint64(count) &&
		limit.take(&messages[count]) && d.publisher.capacity.take(&messages[count]) {
		count++
	}
	return count
}

// acceptAck checks and records the acknowledgement of the message at a position.
func (d *delivery) acceptAck(ack natsclient.Reply, position uint64) error {
	p := d.publisher
	if domain := p.options.Connection.Domain; domain != "" && ack.Domain != domain {
		return fmt.Errorf("stream %s, outside domain %s, also stores this subject, and its acknowledgements would be taken for those of stream %s: choose a subject that only one domain stores",
			ack.Stream, domain, p.stream.Config.Name)
	}
	if ack.Duplicate { // its sequence is that of the earlier copy
		return nil
	}
	if ack.Seq <= p.progress.Seq {
		if err := p.handleLoss(fmt.Sprintf("has now given a later message sequence %d", ack.Seq)); err != nil {
			return err
		}
	}
	p.recordAck(ack.Seq, position)
	return nil
}

// stopSending gives up the groups in flight. Late replies to them are ignored.
func (d *delivery) stopSending() {
	if d.sender == nil {
		return
	}
	for _, g := range d.inFlight {
		if g.isBatch() && len(d.queue) > 0 {
			// A stream keeps only 50 batches open. If this request is lost, the batch expires.
			_ = d.publisher.client.Conn.PublishMsg(abandonRequest(d.queue[0].subject, g.batchID))
		}
	}
	d.sender.close()
	d.sender, d.inFlight = nil, nil
}
