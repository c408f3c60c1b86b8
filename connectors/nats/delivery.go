package nats

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
)

const (
	// maxBatch is the most messages that a server takes in an atomic batch, unless
	// it is configured otherwise. Up to two batches are on their way at a time.
	maxBatch      = 1000
	maxBatchBytes = 2 << 20
	// fewMessages are sent sooner one by one than in an atomic batch, for which
	// a server makes and syncs a directory.
	fewMessages = 4
)

// A delivery gets the messages of one intent into the stream.
type delivery struct {
	*sink
	intent intent
	spool  *bufio.Reader

	unread uint64    // the position of the spool's next message
	queue  []message // those read from it that are not known to be stored
	stored ledger

	// Missing messages before doubt may have been stored all the same, and if so
	// then later than the sequence after.
	doubt, after uint64
	// blind is set once messages in doubt are sent again. The server must then
	// not refuse a whole batch for a repeated id.
	blind bool

	wire    *wire
	flights []flight
}

// A flight is the queue's next messages, which are on their way: an atomic batch
// that awaits its commit, or messages that each await their acknowledgement.
type flight struct {
	count int
	batch string // the id of an atomic batch
	open  bool   // the server has said that it has opened it
}

func newDelivery(s *sink, in intent, spool io.Reader) *delivery {
	d := &delivery{
		sink: s, intent: in, spool: bufio.NewReader(spool), unread: in.First, after: in.After,
		stored: ledger{next: in.First, beyond: map[uint64]bool{}},
	}
	if in.Epoch != s.epoch() {
		d.doubt = in.End
	}
	return d
}

func (d *delivery) run(ctx context.Context) error {
	defer d.hangUp()
	for d.stored.next < d.intent.End {
		if err := d.link.retry(ctx, func() error {
			err := d.advance(ctx)
			if err != nil {
				d.hangUp()
				// Waiting for its turn at a busy stream, a sender adds nothing to the load.
				d.verified = d.verified && hasCode(err, codeManyBatches)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// advance gets one flight stored, with the next on its way meanwhile.
func (d *delivery) advance(ctx context.Context) (err error) {
	if d.wire == nil {
		if err := d.resume(ctx); err != nil {
			return err
		}
	}
	if err := d.fill(); err != nil || len(d.queue) == 0 {
		return err
	}
	if len(d.flights) == 0 {
		if err := d.launchFirst(ctx); err != nil {
			return err
		}
	}
	if d.flights[0].batch != "" {
		return d.commitBatch(ctx)
	}
	if err := d.launchNext(ctx); err != nil {
		return err
	}
	return d.awaitSingles(ctx)
}

// resume is where a delivery starts, and starts again after any failure.
func (d *delivery) resume(ctx context.Context) (err error) {
	if !d.verified || d.session != d.link.session() {
		if err := d.attach(ctx, d.link); err != nil {
			return err
		}
	}
	if d.progress.Seq == 0 && d.after > d.stream.State.LastSeq {
		d.after = 0 // the stream has been replaced
	}
	if d.doubt > d.stored.next {
		if err := d.settle(ctx); err != nil {
			return err
		}
	}
	d.wire, err = newWire(d.link, d.writer, d.session)
	return err
}

// fill drops stored messages from the queue, and tops it up to two flights.
func (d *delivery) fill() (err error) {
	isStored := func(m message) bool { return d.stored.has(m.position) }
	d.queue = slices.DeleteFunc(d.queue, isStored)
	var bytes int64
	for counted := 0; ; {
		for ; counted < len(d.queue); counted++ {
			bytes += d.queue[counted].size()
		}
		if d.unread >= d.intent.End || counted >= 2*maxBatch || bytes >= 2*maxBatchBytes {
			return nil
		}
		if d.queue, err = readPage(d.spool, d.queue); err != nil {
			return fmt.Errorf("reading the spool: %w", err)
		}
		fresh := d.queue[counted:]
		for i := range fresh {
			fresh[i].position = d.unread
			d.unread++
		}
		d.queue = d.queue[:counted+len(slices.DeleteFunc(fresh, isStored))]
	}
}

// launchFirst starts a flight when none is under way. Without room it is a single
// message, which the server accepts or plainly refuses.
func (d *delivery) launchFirst(ctx context.Context) (err error) {
	atomic := d.stream.Config.AllowAtomicPublish
	count := 1
	if left := d.intent.End - d.stored.next; left > 1 && (left > fewMessages || !atomic || d.confirm != nil) {
		if count = d.reserve(d.queue); count == 0 {
			if d.room, err = d.stream.measureRoom(ctx); err != nil {
				return err
			}
			count = max(d.reserve(d.queue), 1)
		}
	}
	return d.launch(ctx, d.queue[:count], atomic && (count > 1 || d.confirm != nil))
}

// launchNext starts a second flight, if there is room for it.
func (d *delivery) launchNext(ctx context.Context) error {
	first := d.flights[0]
	if len(d.flights) > 1 || first.batch == "" && d.stream.Config.AllowAtomicPublish {
		return nil
	}
	rest := d.queue[first.count:]
	if len(rest) <= fewMessages {
		return nil
	}
	if count := d.reserve(rest); count > 1 {
		return d.launch(ctx, rest[:count], first.batch != "")
	}
	return nil
}

// reserve returns how many of messages, with consecutive positions, make a flight.
func (d *delivery) reserve(messages []message) (count int) {
	batch := room{int64(d.maxBatch), max(maxBatchBytes, messages[0].size())}
	for count < len(messages) && messages[count].position == messages[0].position+uint64(count) &&
		batch.take(&messages[count]) && d.room.take(&messages[count]) {
		count++
	}
	return count
}

func (d *delivery) launch(ctx context.Context, messages []message, atomic bool) error {
	if atomic {
		return d.stageBatch(ctx, messages)
	}
	return d.sendSingles(messages)
}

// acknowledged notes where the stream put a message. conclusive says that every
// message sent before it has had its answer.
func (d *delivery) acknowledged(ack answer, position uint64, conclusive bool) error {
	if ack.Duplicate {
		return nil
	}
	if ack.Seq <= d.progress.Seq {
		if err := d.lost(fmt.Sprintf("has now given a later message sequence %d", ack.Seq)); err != nil {
			return err
		}
	}
	d.note(ack.Seq, position)
	if conclusive {
		d.after = ack.Seq
	}
	return nil
}

func (d *delivery) note(seq, position uint64) {
	d.progress.Stream, d.progress.Seq, d.progress.Position = d.stream.Config.Name, seq, position
}

// hangUp ends an attempt. Late answers to it will not be heard.
func (d *delivery) hangUp() {
	if d.wire == nil {
		return
	}
	for _, f := range d.flights {
		if f.batch != "" && len(d.queue) > 0 {
			// A server keeps only 50 batches open. It drops this one in time anyway.
			_ = d.link.conn.PublishMsg(abandon(d.queue[0].subject, f.batch))
		}
	}
	d.wire.close()
	d.wire, d.flights = nil, nil
}
