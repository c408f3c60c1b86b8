package nats

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// endless is the end of a cursor that follows its stream.
const endless = math.MaxUint64

// A cursor reads the messages under filter in (after, end], in order. After an
// error it can go on where it was.
type cursor struct {
	filter      string
	after, end  uint64
	headersOnly bool
	// visit takes a message, and the number that wait behind it if that is known.
	// It may lower end.
	visit func(message *stored, waiting uint64) error
}

func (c *cursor) take(message *stored, waiting uint64) error {
	if message.seq > c.end {
		c.after = c.end
		return nil
	}
	if err := c.visit(message, waiting); err != nil {
		return err
	}
	c.after = message.seq
	return nil
}

// fewGets is how many messages are cheaper to get one by one than through a consumer.
const fewGets = 16

// scan reads a bounded cursor to its end. The leader always has the last word,
// since a consumer may sit on a replica that is behind.
func (s *stream) scan(ctx context.Context, c *cursor) error {
	for gets := 1; c.after < c.end; gets++ {
		message, err := s.get(ctx, query{Seq: c.after + 1, NextUnder: c.filter})
		if message == nil {
			return err
		}
		if err := c.take(message, 1); err != nil {
			return err
		}
		// On other streams a consumer would take messages away.
		if gets > fewGets && s.keepsRead() && c.after < c.end {
			if err := s.consume(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

var errConsumerLost = temporary{errors.New("the consumer was lost")}

// consume reads through a passing consumer until the cursor ends or, unless that
// is endless, nothing waits.
func (s *stream) consume(ctx context.Context, c *cursor) error {
	consumer, err := s.newConsumer(ctx, c)
	if err != nil {
		return err
	}
	info := consumer.CachedInfo()
	// Not waiting for the answer: an absent server drops the consumer by itself.
	defer func() { _ = s.conn.Publish("$JS.API.CONSUMER.DELETE."+info.Stream+"."+info.Name, nil) }()
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(4096, int(max(4<<20, 2*s.conn.MaxPayload()))))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	var delivered uint64
	session, silence := s.session(), time.Duration(0)
	for waiting := info.NumPending; c.after < c.end && (waiting > 0 || c.end == endless); {
		message, err := messages.Next(jetstream.NextMaxWait(time.Second))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			silence += time.Second
			if !isUnanswered(err) || s.session() != session ||
				waiting > 0 && silence >= answerTimeout || waiting == 0 && !isIdle(ctx, consumer, delivered) {
				return errConsumerLost
			}
			continue
		}
		silence = 0
		meta, err := message.Metadata()
		if delivered++; err != nil || meta.Sequence.Consumer != delivered {
			return errConsumerLost
		}
		waiting = meta.NumPending
		if err := c.take(&stored{meta.Sequence.Stream, meta.Timestamp, message.Headers(), message.Data()}, waiting); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) newConsumer(ctx context.Context, c *cursor) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	consumer, err := s.js.CreateConsumer(ctx, s.Config.Name, jetstream.ConsumerConfig{
		FilterSubject: c.filter, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: c.after + 1,
		HeadersOnly: c.headersOnly, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
	})
	return consumer, lookAgain(err)
}

// isIdle tells a consumer that has nothing to send from one that is gone.
func isIdle(ctx context.Context, consumer jetstream.Consumer, delivered uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	info, err := consumer.Info(ctx)
	return err == nil && info.Delivered.Consumer == delivered && info.NumPending == 0
}
