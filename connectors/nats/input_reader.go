package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
)

// A bookmark is where reading goes on: after Seq.
type bookmark struct {
	Stream string
	Seq    uint64
	// Time is when the message at Seq was stored, or zero if it was not read. It
	// tells that message from one that has the sequence in a replaced stream.
	Time time.Time `json:",omitzero"`
}

// A reader reads an Input from a bookmark, through outages.
type reader struct {
	Input
	dialer dialer
	at     bookmark
	// take is given each message, and the number that wait behind it.
	take func(message *stored, waiting uint64) error
	// pause is called when no message is at hand. caughtUp says that none is stored.
	pause func(caughtUp bool) error

	stream  *stream
	cursor  cursor
	waiting uint64    // behind the previous message
	warned  time.Time // of removed messages
}

func (r *reader) run(ctx context.Context) error {
	l, err := r.dialer.dial(ctx, func(ctx context.Context, l *link) error {
		if r.Watch {
			return nil
		}
		_, err := findReadable(ctx, l, r.dialer.at.path)
		return err
	})
	if err == nil {
		defer l.close()
		err = r.follow(ctx, l)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return r.dialer.at.about(err)
}

// errEnough ends reading early.
var errEnough = errors.New("enough")

func (r *reader) follow(ctx context.Context, l *link) error {
	r.cursor = cursor{filter: r.dialer.at.path, end: endless, visit: r.visit}
	for {
		if err := l.retry(ctx, func() error { return r.attach(ctx, l) }); err != nil {
			return err
		}
		var err error
		if r.Watch {
			err = r.stream.consume(ctx, &r.cursor)
		} else {
			err = r.stream.scan(ctx, &r.cursor)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && !isTemporary(err) && !errors.Is(err, errEnough) {
			return err
		}
		if pauseErr := r.pause(false); pauseErr != nil || !isTemporary(err) {
			return pauseErr
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (r *reader) visit(message *stored, waiting uint64) error {
	if !r.Until.IsZero() && !message.time.Before(r.Until) {
		return errEnough
	}
	// Sequences may also be skipped because they have other subjects.
	if message.seq > r.at.Seq+1 && (waiting+1 < r.waiting || r.stream.within(r.cursor.filter)) {
		r.warnRemoved(r.stream, message.seq)
	}
	r.at.Seq, r.at.Time, r.waiting = message.seq, message.time, waiting
	if !message.time.Before(r.Since) {
		if err := r.take(message, waiting); err != nil {
			return err
		}
	}
	if waiting == 0 {
		return r.pause(r.Watch)
	}
	return nil
}

// attach finds the stream and the place in it.
func (r *reader) attach(ctx context.Context, l *link) (err error) {
	s, err := findReadable(ctx, l, r.cursor.filter)
	if errors.Is(err, errNoStream) && r.Watch {
		r.StartAtEnd = false // all that appears is new
		if err := r.pause(true); err != nil {
			return err
		}
		return temporary{err}
	}
	if err != nil {
		return err
	}
	if err := r.place(ctx, s); err != nil {
		return err
	}
	r.stream, r.cursor.after, r.waiting = s, r.at.Seq, 0
	if !r.Watch {
		r.cursor.end = min(r.cursor.end, s.State.LastSeq)
		return nil
	}
	next, err := s.get(ctx, query{Seq: r.at.Seq + 1, NextUnder: r.cursor.filter})
	if next != nil || err != nil {
		return err
	}
	r.cursor.after = max(r.at.Seq, s.State.LastSeq)
	if r.cursor.after > r.at.Seq {
		r.at.Seq, r.at.Time = r.cursor.after, time.Time{}
	}
	return r.pause(true)
}

// place checks the bookmark against the stream, or sets it in a first run.
func (r *reader) place(ctx context.Context, s *stream) error {
	if r.at.Stream == "" {
		start := bookmark{Stream: s.Config.Name, Seq: max(s.State.FirstSeq, 1) - 1}
		if r.StartAtEnd {
			start.Seq = s.State.LastSeq
		} else if !r.Since.IsZero() && s.requireServer(11, "seeking by time") == nil {
			first, err := s.get(ctx, query{Since: &r.Since, NextUnder: r.cursor.filter})
			if err != nil {
				return err
			}
			if start.Seq = s.State.LastSeq; first != nil {
				start.Seq = first.seq - 1
			}
		}
		r.at = start
		return nil
	}
	same := s.Config.Name == r.at.Stream && s.State.LastSeq >= r.at.Seq
	if same && !r.at.Time.IsZero() {
		last, err := s.get(ctx, query{Seq: r.at.Seq})
		if err != nil {
			return err
		}
		same = last == nil || last.time.Equal(r.at.Time)
	}
	switch first := max(s.State.FirstSeq, 1); {
	case !same && r.OnGap != Skip:
		return fmt.Errorf("stream %s was read up to sequence %d, and has since been replaced or has lost messages: restore it, or read the present one from its start with --on-gap skip",
			r.at.Stream, r.at.Seq)
	case !same:
		s.outage.log.Warn("reading a replaced stream from its start, as --on-gap skip says", zap.String("stream", s.Config.Name))
		r.at = bookmark{Stream: s.Config.Name, Seq: first - 1}
	case first > r.at.Seq+1:
		r.warnRemoved(s, first)
		r.at = bookmark{Stream: s.Config.Name, Seq: first - 1}
	}
	return nil
}

// warnRemoved reports the messages between the bookmark and next.
func (r *reader) warnRemoved(s *stream, next uint64) {
	if time.Since(r.warned) > 10*time.Second {
		r.warned = time.Now()
		s.outage.log.Warn("the stream has removed messages before they were read; if any had this subject, raise its limits",
			zap.String("stream", s.Config.Name), zap.Uint64("from", r.at.Seq+1), zap.Uint64("to", next-1))
	}
}
