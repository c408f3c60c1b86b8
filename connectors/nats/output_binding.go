package nats

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
)

// attach finds or creates the stream, and verifies that it is the one that the
// state knows. It is called again whenever something may have changed.
func (s *sink) attach(ctx context.Context, l *link) error {
	session := l.session()
	found, err := s.find(ctx, l)
	if err != nil {
		return err
	}
	if err := s.checkAcknowledged(ctx, found); err != nil {
		return err
	}
	if found == nil {
		if found, err = s.create(ctx, l, s.stage); err != nil {
			return err
		}
	}
	if s.confirm != nil {
		const purpose = "exactly-once output with state in NATS"
		if err := l.requireServer(14, purpose); err != nil {
			return err
		}
		if !found.Config.AllowAtomicPublish {
			return fmt.Errorf("%s needs atomic batches, to fence a process that has lost the state: run `%s`, or choose --delivery at-least-once",
				purpose, allowAtomic(found))
		}
	}
	maxSize, err := found.maxMessage()
	if err != nil {
		return err
	}
	s.maxSize.Store(maxSize)
	s.stream, s.verified, s.session, s.seen, s.room = found, true, session, time.Now(), room{}
	return nil
}

// checkAcknowledged makes sure that the stream, which may be nil, has not gone
// back behind its last acknowledgement. Retention may have removed that message.
func (s *sink) checkAcknowledged(ctx context.Context, found *stream) error {
	last := s.progress
	if last.Seq == 0 {
		return nil
	}
	if found == nil || found.Config.Name != last.Stream {
		return s.lost("no longer stores this subject")
	}
	if found.State.LastSeq < last.Seq {
		return s.lost(fmt.Sprintf("now ends at sequence %d", found.State.LastSeq))
	}
	message, err := found.get(ctx, query{Seq: last.Seq})
	if message == nil {
		return err
	}
	// Not the name, so that a pipeline can be renamed.
	if id := identify(message.header); !strings.HasSuffix(id.writer, string(s.writer[nameDigits:])) || id.position != last.Position {
		return s.lost("now has another message there")
	}
	return nil
}

func (s *sink) lost(symptom string) error {
	what := fmt.Sprintf("the server has lost messages: stream %s acknowledged sequence %d and %s", s.progress.Stream, s.progress.Seq, symptom)
	if s.OnGap != Skip {
		return fmt.Errorf("%s; restore the stream, or go on with --on-gap skip and send files again with `streamer redo`", what)
	}
	s.stage.Log().Warn("going on, as --on-gap skip says", zap.String("after", what))
	s.progress.Seq = 0
	return nil
}

// checkHistory refuses a subject that holds output which this state would repeat.
func (s *sink) checkHistory(ctx context.Context) error {
	p := s.stage.Pipeline()
	if !p.Durable() || s.AtLeastOnce {
		return nil
	}
	c := &cursor{filter: s.subject.filter(), end: s.stream.State.LastSeq, headersOnly: true}
	depth := c.end
	if p.Store().Owner().Lane != 0 {
		depth = fewGets // hundreds of lanes cannot each read it all
	} else if !s.stream.keepsRead() {
		depth = 10_000 // nor can one without a consumer
	}
	c.after = c.end - min(depth, c.end)
	c.visit = func(message *stored, _ uint64) error {
		switch id := identify(message.header); {
		case id.writer == string(s.writer) && id.position >= s.progress.Next:
			return fmt.Errorf("stream %s has output at sequence %d that is newer than this state, which would repeat it: use the current --state",
				s.stream.Config.Name, message.seq)
		case strings.HasPrefix(id.writer, s.writer.state()):
			c.end = 0 // whoever wrote that has looked further
		case strings.HasPrefix(id.writer, s.writer.name()) && s.progress.Next == 0:
			return fmt.Errorf("stream %s already holds output of a pipeline named %q (sequence %d), which fresh state would repeat: use that pipeline's --state, another --name, or purge the subject",
				s.stream.Config.Name, p.Options().Name, message.seq)
		}
		return nil
	}
	err := s.link.retry(ctx, func() error {
		last, err := s.stream.get(ctx, query{LastUnder: c.filter})
		if last == nil {
			return err
		}
		if err := c.visit(last, 0); err != nil || s.progress.Next > 0 {
			return err
		}
		return s.stream.scan(ctx, c)
	})
	return s.unlessFenced(ctx, err)
}

// unlessFenced puts the true cause in place of its symptoms: a successor writes
// output that is newer than this state, and releases its spools.
func (s *sink) unlessFenced(ctx context.Context, err error) error {
	if err != nil && s.confirm != nil && errors.Is(s.confirm(ctx), checkpoint.ErrFenced) {
		return checkpoint.ErrFenced
	}
	return err
}
