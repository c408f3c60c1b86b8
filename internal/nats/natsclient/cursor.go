package natsclient

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Endless is the End of a cursor that waits for new messages.
const Endless = math.MaxUint64

// A Cursor reads the messages under Filter whose sequences are in (After, End], in
// order. After moves as it reads, so the cursor can be used again after an error.
type Cursor struct {
	Filter      string
	After, End  uint64
	HeadersOnly bool
	// Visit is given each message, and the number of those pending behind it. That
	// is 1 where it is not known. Visit may lower End.
	Visit func(message *Message, pending uint64) error
	// Idle is called about once a second while an endless cursor has nothing to read.
	Idle func() error
}

func (c *Cursor) advance(message *Message, pending uint64) error {
	if message.Seq > c.End {
		c.After = c.End
		return nil
	}
	if err := c.Visit(message, pending); err != nil {
		return err
	}
	c.After = message.Seq
	return nil
}

// FewGets is the number of messages up to which a Get for each is cheaper than a consumer.
const FewGets = 16

// Scan reads a cursor to its End. It always finishes with a Get from the leader,
// because a consumer may run on a replica that is behind.
func (s *Stream) Scan(ctx context.Context, cursor *Cursor) error {
	for gets := 1; cursor.After < cursor.End; gets++ {
		message, err := s.Get(ctx, Query{Seq: cursor.After + 1, NextUnder: cursor.Filter})
		if message == nil {
			return err
		}
		if err := cursor.advance(message, 1); err != nil {
			return err
		}
		// On a work queue or an interest stream, a consumer would remove the messages.
		if gets > FewGets && s.KeepsConsumed() && cursor.After < cursor.End {
			consumer, err := s.NewConsumer(ctx, cursor)
			if err != nil {
				return err
			}
			if err := consumer.Read(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// A Consumer reads a cursor through an ephemeral JetStream consumer.
type Consumer struct {
	client    *Client
	api       jetstream.Consumer
	cursor    *Cursor
	delivered uint64 // the number of messages received
}

// NewConsumer creates a consumer at the cursor's position. Read deletes it again.
func (s *Stream) NewConsumer(ctx context.Context, cursor *Cursor) (*Consumer, error) {
	api, err := Call(ctx, s.Client, func(ctx context.Context) (jetstream.Consumer, error) {
		return s.JS.CreateConsumer(ctx, s.Config.Name, jetstream.ConsumerConfig{
			FilterSubject: cursor.Filter, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: cursor.After + 1,
			HeadersOnly: cursor.HeadersOnly, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
		})
	})
	if err != nil {
		return nil, retryNotFound(err)
	}
	return &Consumer{client: s.Client, api: api, cursor: cursor}, nil
}

// Pending counts the messages under filter whose sequences are above after.
func (s *Stream) Pending(ctx context.Context, filter string, after uint64) (uint64, error) {
	consumer, err := s.NewConsumer(ctx, &Cursor{Filter: filter, After: after})
	if err != nil {
		return 0, err
	}
	defer consumer.delete()
	return consumer.api.CachedInfo().NumPending, nil
}

// delete does not wait for the reply. If the request is lost, the consumer expires by itself.
func (c *Consumer) delete() {
	info := c.api.CachedInfo()
	_ = c.client.Conn.Publish(c.client.APISubject("CONSUMER.DELETE."+info.Stream+"."+info.Name), nil)
}

// Read visits messages until the cursor reaches its End or, unless that is Endless,
// until none is pending. After a temporary error, go on with a new consumer.
func (c *Consumer) Read(ctx context.Context) error {
	conn, info, cursor := c.client.Conn, c.api.CachedInfo(), c.cursor
	defer c.delete()
	messages, err := c.api.Messages(jetstream.PullMaxMessagesWithBytesLimit(4096, int(max(4<<20, 2*conn.MaxPayload()))))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	session, silence := c.client.Session(), time.Duration(0)
	for pending := info.NumPending; cursor.After < cursor.End && (pending > 0 || cursor.End == Endless); {
		message, err := messages.Next(jetstream.NextMaxWait(time.Second))
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			silence = 0
			pending, err = c.visit(message)
		case !isUnanswered(err) || c.client.Session() != session:
			err = c.lost()
		case pending == 0:
			err = c.idle(ctx)
		default:
			silence += time.Second
			err = nil
			if silence >= replyTimeout {
				err = c.lost()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Consumer) visit(message jetstream.Msg) (pending uint64, err error) {
	c.delivered++
	meta, err := message.Metadata()
	if err != nil || meta.Sequence.Consumer != c.delivered { // a message was dropped on the way
		return 0, c.lost()
	}
	return meta.NumPending, c.cursor.advance(&Message{meta.Sequence.Stream, meta.Timestamp, message.Headers(), message.Data()}, meta.NumPending)
}

// idle asks a silent consumer whether it really has nothing to send.
func (c *Consumer) idle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	info, err := c.api.Info(ctx)
	if err != nil || info.Delivered.Consumer != c.delivered || info.NumPending != 0 {
		return c.lost()
	}
	return c.cursor.Idle()
}

// lost returns the error for a consumer that has stopped delivering. A new one can
// take its place, unless the user lacks a permission.
func (c *Consumer) lost() error {
	if denied := Denied(c.client.Conn); denied != nil {
		return denied
	}
	return Temporary(errors.New("the consumer was lost"))
}
