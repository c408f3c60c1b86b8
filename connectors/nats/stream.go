package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A stream is a JetStream stream, and what was last seen of it.
type stream struct {
	*link
	*jetstream.StreamInfo
	api jetstream.Stream
}

// findStream returns the stream that stores all of filter, or nil if none stores any of it.
func (l *link) findStream(ctx context.Context, filter string) (*stream, error) {
	name, err := ask(ctx, l, func(ctx context.Context) (string, error) { return l.js.StreamNameBySubject(ctx, filter) })
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return l.openStream(ctx, name)
}

func (l *link) openStream(ctx context.Context, name string) (*stream, error) {
	api, err := ask(ctx, l, func(ctx context.Context) (jetstream.Stream, error) { return l.js.Stream(ctx, name) })
	if err != nil {
		return nil, lookAgain(err)
	}
	s := &stream{l, api.CachedInfo(), api}
	if s.Config.Replicas > 1 && (s.Cluster == nil || s.Cluster.Leader == "") {
		// These are then the figures of a replica, which may be behind.
		return nil, temporary{fmt.Errorf("stream %s has no leader", name)}
	}
	return s, nil
}

// lookAgain is for a stream that was there a moment ago. A server that is
// starting may deny it; whether it is gone is for findStream to say.
func lookAgain(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return temporary{err}
	}
	return err
}

func (s *stream) refresh(ctx context.Context) error {
	fresh, err := s.openStream(ctx, s.Config.Name)
	if err == nil {
		*s = *fresh
	}
	return err
}

func (s *stream) stores(filter string) bool {
	return slices.ContainsFunc(s.Config.Subjects, func(subject string) bool { return covers(subject, filter) })
}

// within reports whether filter matches all that the stream stores.
func (s *stream) within(filter string) bool {
	return !slices.ContainsFunc(s.Config.Subjects, func(subject string) bool { return !covers(filter, subject) })
}

// maxMessage returns the size of the largest message that fits, headers included.
func (s *stream) maxMessage() (int64, error) {
	size := s.conn.MaxPayload()
	if size <= 0 {
		return 0, nats.ErrDisconnected
	}
	for _, limit := range []int64{int64(s.Config.MaxMsgSize), s.Config.MaxBytes} {
		if limit > 0 {
			size = min(size, limit)
		}
	}
	return size, nil
}

// keepsRead reports whether messages stay after consumers have read them.
func (s *stream) keepsRead() bool { return s.Config.Retention == jetstream.LimitsPolicy }

// A stored message is one that was read from a stream.
type stored struct {
	seq    uint64
	time   time.Time
	header nats.Header
	data   []byte
}

// A query picks one message.
type query struct {
	Seq       uint64     `json:"seq,omitempty"`
	Since     *time.Time `json:"start_time,omitempty"`
	NextUnder string     `json:"next_by_subj,omitempty"`
	LastUnder string     `json:"last_by_subj,omitempty"`
}

// get returns a message, or nil. Unlike the client's GetMsg it always asks the
// stream's leader, so the answer is current.
func (s *stream) get(ctx context.Context, q query) (*stored, error) {
	request, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	reply, err := s.request(ctx, &nats.Msg{Subject: "$JS.API.STREAM.MSG.GET." + s.Config.Name, Data: request})
	if hasCode(err, jetstream.JSErrCodeMessageNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, lookAgain(err)
	}
	message := &stored{seq: reply.Message.Seq, time: reply.Message.Time, data: reply.Message.Data}
	if len(reply.Message.Hdrs) > 0 {
		// Headers that cannot be parsed are not ours, which is all that matters of them.
		message.header, _ = nats.DecodeHeadersMsg(reply.Message.Hdrs)
	}
	return message, nil
}

// An answer is JetStream's reply to a publication or to get.
type answer struct {
	Error     *jetstream.APIError
	Seq       uint64
	Duplicate bool
	Message   struct {
		Seq        uint64
		Time       time.Time
		Hdrs, Data []byte
	}
}

func parseAnswer(reply *nats.Msg) (a answer, err error) {
	if len(reply.Data) == 0 { // a message has joined an atomic batch
		return a, nil
	}
	if err := json.Unmarshal(reply.Data, &a); err != nil {
		return a, fmt.Errorf("something other than JetStream answers on this subject: %w", err)
	}
	if a.Error != nil {
		return a, a.Error
	}
	return a, nil
}

func (l *link) request(ctx context.Context, message *nats.Msg) (answer, error) {
	reply, err := ask(ctx, l, func(ctx context.Context) (*nats.Msg, error) { return l.conn.RequestMsgWithContext(ctx, message) })
	if err != nil {
		return answer{}, err
	}
	return parseAnswer(reply)
}
