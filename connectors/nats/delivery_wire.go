package nats

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"unsafe"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A wire sends messages and hears their answers, within one session of the
// connection. It allocates nothing to send: the client copies what it is given.
type wire struct {
	*link
	writer  writer
	session uint64

	inbox   string
	answers *nats.Subscription
	arrived chan *nats.Msg
	early   map[uint64]*nats.Msg // answers that overtook the awaited one

	out     nats.Msg
	values  [8]string // of out's headers
	scratch []byte    // their text
}

func newWire(l *link, w writer, session uint64) (_ *wire, err error) {
	wire := &wire{
		link: l, writer: w, session: session, inbox: l.conn.NewInbox() + ".", arrived: make(chan *nats.Msg, 3*maxBatch),
		early: map[uint64]*nats.Msg{}, out: nats.Msg{Header: nats.Header{}}, scratch: make([]byte, 0, 512),
	}
	wire.answers, err = l.conn.ChanSubscribe(wire.inbox+"*", wire.arrived)
	if err != nil {
		return nil, err
	}
	return wire, nil
}

func (w *wire) close() { _ = w.answers.Unsubscribe() }

// view returns bytes as a string that is valid until they change.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

func (w *wire) set(key, value string) {
	i := len(w.out.Header)
	w.values[i] = value
	w.out.Header[key] = w.values[i : i+1]
}

func (w *wire) format(prefix string, number uint64) string {
	start := len(w.scratch)
	w.scratch = strconv.AppendUint(append(w.scratch, prefix...), number, 10)
	return view(w.scratch[start:])
}

// begin makes m the outgoing message.
func (w *wire) begin(m *message) {
	clear(w.out.Header)
	w.scratch = w.scratch[:0]
	w.out.Subject, w.out.Reply, w.out.Data = view(m.subject), "", m.data
	if len(m.file) > 0 {
		w.set(HeaderFile, view(m.file))
		w.set(HeaderLine, w.format("", m.line))
		w.set(HeaderOffset, w.format("", m.offset))
	}
	if m.redone {
		w.set(HeaderRedo, "true")
	}
	if m.packed > 0 {
		w.set(HeaderRecords, w.format("", m.packed))
	}
}

func (w *wire) setID(position uint64) {
	start := len(w.scratch)
	w.scratch = w.writer.appendID(w.scratch, position)
	w.set(jetstream.MsgIDHeader, view(w.scratch[start:]))
}

// token tells answers apart: that a message has opened a batch, or is stored.
func token(position uint64, opened bool) uint64 {
	if opened {
		return 2*position + 1
	}
	return 2 * position
}

func (w *wire) sendSingle(m *message) error {
	// Going on in a new session would pass the messages that were lost with the old.
	if w.link.session() != w.session {
		return nats.ErrDisconnected
	}
	w.begin(m)
	w.setID(m.position)
	w.out.Reply = w.format(w.inbox, token(m.position, false))
	return w.conn.PublishMsg(&w.out)
}

// sendBatched sends a batch's nth message, from 1. Only the first is answered.
func (w *wire) sendBatched(m *message, batch string, nth int, withID bool) error {
	w.begin(m)
	w.set(headerBatchID, batch)
	w.set(headerBatchSequence, w.format("", uint64(nth)))
	if nth == 1 {
		w.out.Reply = w.format(w.inbox, token(m.position, true))
		if withID {
			w.setID(m.position)
		}
	}
	return w.conn.PublishMsg(&w.out)
}

// sendCommit ends a batch of count messages, whose last is m.
func (w *wire) sendCommit(m *message, batch string, count int) error {
	if w.link.session() != w.session {
		return nats.ErrDisconnected
	}
	if count == 1 {
		w.begin(&message{subject: m.subject})
		w.set(headerBatchCommit, "eob")
	} else {
		w.begin(m)
		w.set(headerBatchCommit, "1")
	}
	w.set(headerBatchID, batch)
	w.set(headerBatchSequence, w.format("", uint64(max(count, 2))))
	w.out.Reply = w.format(w.inbox, token(m.position, false))
	return w.conn.PublishMsg(&w.out)
}

// await returns an answer. If it has an Error, so does await: the server has refused.
func (w *wire) await(ctx context.Context, position uint64, opened bool) (answer, error) {
	want := token(position, opened)
	for w.early[want] == nil {
		reply, err := w.receive(ctx)
		if err != nil {
			return answer{}, err
		}
		if got, err := strconv.ParseUint(strings.TrimPrefix(reply.Subject, w.inbox), 10, 64); err == nil {
			w.early[got] = reply
		}
	}
	reply := w.early[want]
	delete(w.early, want)
	if reply.Header.Get("Status") == "503" {
		return answer{Error: &jetstream.APIError{Code: 503}}, nats.ErrNoResponders
	}
	a, err := parseAnswer(reply)
	if err == nil && !opened && a.Seq == 0 {
		err = errors.New("something other than JetStream answers on this subject")
	}
	return a, err
}

func (w *wire) receive(ctx context.Context) (*nats.Msg, error) {
	select {
	case reply := <-w.arrived:
		return reply, nil
	default:
	}
	return ask(ctx, w.link, func(ctx context.Context) (*nats.Msg, error) {
		if w.link.session() != w.session {
			return nil, nats.ErrDisconnected
		}
		select {
		case reply := <-w.arrived:
			return reply, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
}
