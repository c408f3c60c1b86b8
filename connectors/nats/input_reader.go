package nats

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A bookmark is an input's saved position in its stream.
type bookmark struct {
	Stream string
	// Seq is the sequence of the last message read, or of the one before the first to read.
	Seq uint64
	// Time is when the message at Seq was stored, or zero if it was not read. A stream
	// that was replaced has another time at that sequence.
	Time time.Time `json:",omitzero"`
	// Searched, if above Seq, is the sequence up to which nothing else is to be read.
	Searched uint64 `json:",omitempty"`
	// OldHoles is the stream's last sequence at the first run, if it already lacked some
	// in between, as a stream with a limit per subject does. Those are not counted as missed.
	OldHoles uint64 `json:",omitempty"`
}

// passed returns the sequence after which reading goes on.
func (b bookmark) passed() uint64 { return max(b.Seq, b.Searched) }

// A reader reads an Input's messages from a bookmark, and waits out outages.
type reader struct {
	Input
	dialer   natsclient.Dialer
	bookmark bookmark

	// onMessage is given each message, and the number of those pending behind it.
	onMessage func(message *natsclient.Message, pending uint64) error
	// onPause is called when no message is at hand. caughtUp says that the stream has no more.
	onPause func(caughtUp bool) error
	// onMissed, if set, is given the sequences that the stream removed before they were read.
	onMissed func(stream string, missed seqRange)

	client   *natsclient.Client
	stream   natsclient.InputStream
	cursor   natsclient.Cursor
	pending  uint64    // behind the previous message
	warnedAt time.Time // when missed messages were last logged
}

// errStopReading ends reading early, and is not reported.
var errStopReading = errors.New("enough has been read")

func (r *reader) run(ctx context.Context) (err error) {
	r.client, err = r.dialer.Dial(ctx, func(ctx context.Context, client *natsclient.Client) error {
		if r.Watch { // it waits for its stream later
			return nil
		}
		_, err := client.FindInputStream(ctx, r.dialer.Address.Path)
		return err
	})
	if err == nil {
		defer r.client.Close()
		err = r.follow(ctx)
	}
	if errors.Is(err, errStopReading) {
		return nil
	}
	return r.dialer.Address.Wrap(err)
}

// follow reads until the input ends, and attaches again after each temporary failure.
func (r *reader) follow(ctx context.Context) error {
	r.cursor = natsclient.Cursor{
		End:   natsclient.Endless,
		Visit: func(message *natsclient.Message, pending uint64) error { return r.visit(ctx, message, pending) },
		Idle:  func() error { return r.idle(ctx) },
	}
	read := r.readStored
	if r.Watch {
		read = r.readLive
	}
	for {
		err := read(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil || errors.Is(err, errStopReading):
			return r.onPause(false)
		case !natsclient.IsTemporary(err):
			return err
		}
		if denied := natsclient.Denied(r.client.Conn); denied != nil {
			return denied
		}
		if err := r.onPause(false); err != nil {
			return err
		}
		retry.Sleep(ctx, 50*time.Millisecond)
	}
}

// readStored reads up to where the stream ended when reading first began.
func (r *reader) readStored(ctx context.Context) error {
	if err := r.client.Retry(ctx, func() error { return r.attach(ctx) }); err != nil {
		return err
	}
	r.cursor.End = min(r.cursor.End, r.stream.State.LastSeq)
	if err := r.stream.Scan(ctx, &r.cursor); err != nil {
		return err
	}
	return r.skipTo(ctx, r.cursor.End)
}

// readLive reads the stored messages and then the new ones, until its consumer fails.
func (r *reader) readLive(ctx context.Context) error {
	var consumer *natsclient.Consumer
	err := r.client.Retry(ctx, func() error {
		if err := r.attach(ctx); err != nil {
			return err
		}
		err := r.checkCaughtUp(ctx)
		if err == nil {
			consumer, err = r.stream.NewConsumer(ctx, &r.cursor)
		}
		return err
	})
	if err != nil {
		return err
	}
	return consumer.Read(ctx)
}

// attach finds the stream, and puts the cursor at the bookmark.
func (r *reader) attach(ctx context.Context) (err error) {
	r.stream, err = r.client.FindInputStream(ctx, r.dialer.Address.Path)
	if errors.Is(err, natsclient.ErrNoStream) && r.Watch {
		r.StartAtEnd = false // everything in a stream that appears later is new
		if err := r.onPause(true); err != nil {
			return err
		}
		return natsclient.Temporary(err)
	}
	if err != nil {
		return err
	}
	if r.bookmark.Stream == "" {
		err = r.chooseStart(ctx)
	} else {
		err = r.checkBookmark(ctx)
	}
	r.cursor.Filter, r.cursor.After, r.pending = r.stream.Filter, r.bookmark.passed(), 0
	return err
}

// streamStart returns a bookmark before the stream's first message.
func (r *reader) streamStart() bookmark {
	state := r.stream.State
	start := bookmark{Stream: r.stream.Config.Name, Seq: max(state.FirstSeq, 1) - 1}
	if state.NumDeleted > 0 {
		start.OldHoles = state.LastSeq
	}
	return start
}

// chooseStart sets the bookmark of a first run.
func (r *reader) chooseStart(ctx context.Context) error {
	start, end := r.streamStart(), r.stream.State.LastSeq
	switch {
	case r.StartAtEnd:
		start.Seq = end
	case !r.Since.IsZero() && r.client.RequireServer(11, "seeking by time") == nil: // otherwise visit skips by time
		first, err := r.stream.Get(ctx, natsclient.Query{Since: &r.Since, NextUnder: r.stream.Filter})
		if err != nil {
			return err
		}
		start.Seq = end
		if first != nil {
			start.Seq = first.Seq - 1
		}
	}
	r.bookmark = start
	return nil
}

// checkBookmark detects a stream that was replaced, or has removed unread messages from its start.
func (r *reader) checkBookmark(ctx context.Context) error {
	same := r.stream.Config.Name == r.bookmark.Stream && r.stream.State.LastSeq >= r.bookmark.passed()
	if same && !r.bookmark.Time.IsZero() {
		last, err := r.stream.Get(ctx, natsclient.Query{Seq: r.bookmark.Seq})
		if err != nil {
			return err
		}
		same = last == nil || last.Time.Equal(r.bookmark.Time)
	}
	switch start := r.streamStart(); {
	case !same && r.OnGap != Skip:
		return option.Errorf("stream %s was read up to sequence %d, and has since been replaced or has lost messages: restore it, or read the present one from its start with --on-gap skip",
			r.bookmark.Stream, r.bookmark.passed())
	case !same:
		r.client.Log.Warn(option.Text("reading a replaced stream from its start, as --on-gap skip says"), zap.String("stream", start.Stream))
		r.bookmark = start
	case start.Seq > r.bookmark.passed():
		r.missTo(start.Seq)
	}
	return nil
}

func (r *reader) visit(ctx context.Context, message *natsclient.Message, pending uint64) error {
	// Reading one message lowers the pending count by at most one. If it has fallen
	// further, the stream has removed messages of this very subject.
	if message.Seq > r.bookmark.passed()+1 && pending+1 < r.pending {
		r.missTo(message.Seq - 1)
	} else if err := r.skipTo(ctx, message.Seq-1); err != nil {
		return err
	}
	if !r.Until.IsZero() && !message.Time.Before(r.Until) {
		return errStopReading
	}
	r.bookmark.Seq, r.bookmark.Time, r.pending = message.Seq, message.Time, pending
	if !message.Time.Before(r.Since) {
		if err := r.onMessage(message, pending); err != nil {
			return err
		}
	}
	if pending == 0 {
		return r.onPause(r.Watch)
	}
	return nil
}

// idle keeps the bookmark of a rare subject near the stream's end. Otherwise the expiry
// of other subjects' messages would later look like a loss.
func (r *reader) idle(ctx context.Context) error {
	if err := r.stream.Refresh(ctx); err != nil || r.stream.State.LastSeq <= r.bookmark.passed() {
		return err
	}
	return r.checkCaughtUp(ctx)
}

// checkCaughtUp moves the bookmark to the stream's last known sequence and reports that
// the input has caught up, unless a message is waiting.
func (r *reader) checkCaughtUp(ctx context.Context) error {
	next, err := r.stream.Get(ctx, natsclient.Query{Seq: r.bookmark.passed() + 1, NextUnder: r.stream.Filter})
	if next != nil || err != nil {
		return err
	}
	if err := r.skipTo(ctx, r.stream.State.LastSeq); err != nil {
		return err
	}
	r.cursor.After = r.bookmark.passed()
	return r.onPause(true)
}

// skipTo moves the bookmark over the sequences up to seq, in which nothing was found.
// They usually hold other subjects. If the stream takes no others, they were removed.
func (r *reader) skipTo(ctx context.Context, seq uint64) error {
	if seq <= r.bookmark.passed() {
		return nil
	}
	if r.stream.TakesOnly(r.stream.Filter) {
		if holesEnd := min(seq, r.bookmark.OldHoles); holesEnd > r.bookmark.passed() {
			r.warnRemoved(holesEnd)
			r.bookmark.Searched = holesEnd
			return r.skipTo(ctx, seq)
		}
		// The stream may still hold a subject that it took under an earlier configuration.
		other, err := r.stream.Get(ctx, natsclient.Query{Seq: r.bookmark.passed() + 1})
		if err != nil {
			return err
		}
		if other == nil {
			r.missTo(seq)
		}
	}
	r.bookmark.Searched = seq
	return nil
}

// missTo reports the sequences from the bookmark up to seq as missed, and moves past them.
func (r *reader) missTo(seq uint64) {
	r.warnRemoved(seq)
	if r.onMissed != nil {
		r.onMissed(r.stream.Config.Name, seqRange{r.bookmark.passed() + 1, seq})
	}
	r.bookmark.Searched = seq
}

func (r *reader) warnRemoved(last uint64) {
	if time.Since(r.warnedAt) > 10*time.Second {
		r.warnedAt = time.Now()
		r.client.Log.Warn("the stream has removed messages before they were read; if any had this subject, raise its limits",
			zap.String("stream", r.stream.Config.Name), zap.Uint64("from", r.bookmark.passed()+1), zap.Uint64("to", last))
	}
}
