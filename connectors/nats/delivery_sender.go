package nats

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A sender hands messages to the NATS client and collects the replies, within one session
// of the connection. Sending allocates nothing: every message is built in the same
// memory, which is safe because the client copies it.
type sender struct {
	client   *natsclient.Client
	producer producerID
	session  uint64

	// A reply's subject is inbox followed by its replyKey.
	inbox        string
	subscription *nats.Subscription
	replies      chan *nats.Msg
	received     map[uint64]*nats.Msg // the replies that have not been awaited yet, by replyKey

	out          nats.Msg
	headerValues [8]string // the memory of out's header values
	text         []byte    // the memory of the numbers and ids in out
}

// A replyKind is what a reply confirms. A batch of one message gets both kinds.
type replyKind uint64

const (
	messageStored replyKind = iota
	batchOpened
)

func replyKey(position uint64, kind replyKind) uint64 { return 2*position + uint64(kind) }

func newSender(p *publisher) (_ *sender, err error) {
	s := &sender{
		client: p.client, producer: p.producer, session: p.session,
		inbox: p.client.Conn.NewInbox() + ".", replies: make(chan *nats.Msg, 3*maxGroup), received: map[uint64]*nats.Msg{},
		out: nats.Msg{Header: nats.Header{}}, text: make([]byte, 0, 512),
	}
	s.subscription, err = p.client.Conn.ChanSubscribe(s.inbox+"*", s.replies)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *sender) close() { _ = s.subscription.Unsubscribe() }

// sendSingle publishes a message on its own.
func (s *sender) sendSingle(m *message) error {
	// After a reconnection it would overtake the messages that were lost with the old connection.
	if s.reconnected() {
		return nats.ErrDisconnected
	}
	s.begin(m)
	s.setMessageID(m.position)
	s.requestReply(m.position, messageStored)
	return s.client.Conn.PublishMsg(&s.out)
}

// openBatch publishes the first message of a batch.
func (s *sender) openBatch(m *message, batchID string, withMessageID bool) error {
	s.begin(m)
	s.setBatch(batchID, 1)
	if withMessageID {
		s.setMessageID(m.position)
	}
	s.requestReply(m.position, batchOpened)
	return s.client.Conn.PublishMsg(&s.out)
}

// addToBatch publishes a batch's nth message, counted from 1. It gets no reply.
func (s *sender) addToBatch(m *message, batchID string, nth int) error {
	s.begin(m)
	s.setBatch(batchID, nth)
	return s.client.Conn.PublishMsg(&s.out)
}

// commitBatch publishes the last message of a batch of count messages.
func (s *sender) commitBatch(last *message, batchID string, count int) error {
	if s.reconnected() {
		return nats.ErrDisconnected
	}
	if count == 1 {
		// The only message has opened the batch, so an "end of batch" marker commits it.
		s.begin(&message{subject: last.subject})
		s.setBatch(batchID, 2)
		s.setHeader(headerBatchCommit, "eob")
	} else {
		s.begin(last)
		s.setBatch(batchID, count)
		s.setHeader(headerBatchCommit, "1")
	}
	s.requestReply(last.position, messageStored)
	return s.client.Conn.PublishMsg(&s.out)
}

func (s *sender) reconnected() bool { return s.client.Session() != s.session }

// begin makes m the outgoing message, with the headers that say where its record came from.
func (s *sender) begin(m *message) {
	clear(s.out.Header)
	s.text = s.text[:0]
	s.out.Subject, s.out.Reply, s.out.Data = unchecked.String(m.subject), "", m.data
	if len(m.file) > 0 {
		s.setHeader(HeaderFile, unchecked.String(m.file))
		s.setHeader(HeaderLine, s.format("", m.line))
		s.setHeader(HeaderOffset, s.format("", m.offset))
	}
	if m.redone {
		s.setHeader(HeaderRedo, "true")
	}
	if m.packed > 0 {
		s.setHeader(HeaderRecords, s.format("", m.packed))
	}
}

func (s *sender) setMessageID(position uint64) {
	start := len(s.text)
	s.text = s.producer.appendMessageID(s.text, position)
	s.setHeader(jetstream.MsgIDHeader, unchecked.String(s.text[start:]))
}

func (s *sender) setBatch(batchID string, nth int) {
	s.setHeader(headerBatchID, batchID)
	s.setHeader(headerBatchSequence, s.format("", uint64(nth)))
}

func (s *sender) requestReply(position uint64, kind replyKind) {
	s.out.Reply = s.format(s.inbox, replyKey(position, kind))
}

func (s *sender) setHeader(key, value string) {
	i := len(s.out.Header)
	s.headerValues[i] = value
	s.out.Header[key] = s.headerValues[i : i+1]
}

// format returns prefix followed by a number. The text is valid until the next begin.
func (s *sender) format(prefix string, number uint64) string {
	start := len(s.text)
	s.text = strconv.AppendUint(append(s.text, prefix...), number, 10)
	return unchecked.String(s.text[start:])
}

// await returns a reply to the message at a position. After an error, the reply's Error
// is set if the message was refused, and nil if it is unknown what became of it.
func (s *sender) await(ctx context.Context, position uint64, kind replyKind) (natsclient.Reply, error) {
	wanted := replyKey(position, kind)
	for s.received[wanted] == nil {
		message, err := s.receive(ctx)
		if err != nil {
			return natsclient.Reply{}, err
		}
		if key, err := strconv.ParseUint(strings.TrimPrefix(message.Subject, s.inbox), 10, 64); err == nil {
			s.received[key] = message
		}
	}
	message := s.received[wanted]
	delete(s.received, wanted)
	if message.Header.Get("Status") == "503" { // no stream was listening, so none has stored it
		return natsclient.Reply{Error: &jetstream.APIError{Code: http.StatusServiceUnavailable}}, nats.ErrNoResponders
	}
	reply, err := natsclient.ParseReply(message)
	if err == nil && kind == messageStored && reply.Seq == 0 {
		err = errors.New("something other than JetStream answers on this subject")
	}
	return reply, err
}

// receive returns the next reply. It sets up a timeout only if none is waiting.
func (s *sender) receive(ctx context.Context) (*nats.Msg, error) {
	select {
	case message := <-s.replies:
		return message, nil
	default:
	}
	return natsclient.Call(ctx, s.client, func(ctx context.Context) (*nats.Msg, error) {
		if s.reconnected() {
			return nil, nats.ErrDisconnected
		}
		select {
		case message := <-s.replies:
			return message, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
}
