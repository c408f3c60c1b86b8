package natsclient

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

// A Stream is a JetStream stream, with its configuration and state as of the last Refresh.
type Stream struct {
	*Client
	*jetstream.StreamInfo
	API jetstream.Stream

	server string // the name of the server that the client was connected to then
}

var errNoLeader = errors.New("it has no leader")

// OpenStream returns the stream with this name. If there is none, the error is a
// temporary jetstream.ErrStreamNotFound.
func (c *Client) OpenStream(ctx context.Context, name string) (*Stream, error) {
	api, err := Call(ctx, c, func(ctx context.Context) (jetstream.Stream, error) { return c.JS.Stream(ctx, name) })
	if err != nil {
		return nil, retryNotFound(err)
	}
	s := &Stream{c, api.CachedInfo(), api, c.Conn.ConnectedServerName()}
	if s.server == "" {
		return nil, nats.ErrDisconnected
	}
	if s.Config.Replicas > 1 && (s.Cluster == nil || s.Cluster.Leader == "") {
		// The state then comes from a replica, which may be behind.
		return nil, fmt.Errorf("stream %s: %w", name, errNoLeader)
	}
	return s, nil
}

// retryNotFound makes "stream not found" temporary, because a server that is starting
// can say that of a stream which exists. Only findStream decides that one is gone.
func retryNotFound(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return Temporary(err)
	}
	return err
}

// findStream returns a stream that takes some of the subjects under filter, or nil.
func (c *Client) findStream(ctx context.Context, filter string) (*Stream, error) {
	name, err := Call(ctx, c, func(ctx context.Context) (string, error) { return c.JS.StreamNameBySubject(ctx, filter) })
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return c.OpenStream(ctx, name)
}

// streamNames lists all streams that take some of the subjects under filter.
func (c *Client) streamNames(ctx context.Context, filter string) ([]string, error) {
	return Call(ctx, c, func(ctx context.Context) (names []string, err error) {
		lister := c.JS.StreamNames(ctx, jetstream.WithStreamListSubject(filter))
		for name := range lister.Name() {
			names = append(names, name)
		}
		return names, lister.Err()
	})
}

// Refresh fetches the stream's configuration and state again.
func (s *Stream) Refresh(ctx context.Context) error {
	fresh, err := s.OpenStream(ctx, s.Config.Name)
	if err == nil {
		*s = *fresh
	}
	return err
}

// takesAll reports whether the stream takes every subject under filter.
func (s *Stream) takesAll(filter string) bool {
	return slices.ContainsFunc(s.Config.Subjects, func(subject string) bool { return Covers(subject, filter) })
}

// TakesOnly reports whether every message that the stream takes is under filter.
func (s *Stream) TakesOnly(filter string) bool {
	return len(s.Config.Sources) == 0 &&
		!slices.ContainsFunc(s.Config.Subjects, func(subject string) bool { return !Covers(filter, subject) })
}

// StoredAs returns the filters that find the messages published under filter. The first
// is filter itself. There is a second if the stream's subject transform moves any elsewhere.
func (s *Stream) StoredAs(filter string) []string {
	if transform := s.Config.SubjectTransform; transform != nil {
		renamed := transformFilter(filter, transform.Source, transform.Destination)
		if renamed != "" && !Covers(filter, renamed) {
			return []string{filter, renamed}
		}
	}
	return []string{filter}
}

// Standalone reports whether the stream is on a server that is not part of a cluster.
func (s *Stream) Standalone() bool {
	// A lone leaf node gives its own name as that of its cluster.
	return s.Cluster == nil || s.Cluster.Name == "" || s.Cluster.Name == s.Cluster.Leader
}

// MaxMessage returns the size of the largest message that fits, headers included.
func (s *Stream) MaxMessage() (int64, error) {
	size := s.Conn.MaxPayload()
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

// KeepsConsumed reports whether messages stay in the stream after consumers have read them.
func (s *Stream) KeepsConsumed() bool { return s.Config.Retention == jetstream.LimitsPolicy }

// A Message is a message that was read from a stream.
type Message struct {
	Seq    uint64
	Time   time.Time
	Header nats.Header
	Data   []byte
}

// A Query picks one message: the one at Seq, the first under NextUnder from Seq or
// Since on, or the last under LastUnder.
type Query struct {
	Seq       uint64     `json:"seq,omitempty"`
	Since     *time.Time `json:"start_time,omitempty"`
	NextUnder string     `json:"next_by_subj,omitempty"`
	LastUnder string     `json:"last_by_subj,omitempty"`
}

// Get returns a message, or nil if there is none. Unlike the client library's GetMsg
// it always asks the stream's leader, so the answer is never out of date.
func (s *Stream) Get(ctx context.Context, query Query) (*Message, error) {
	request, err := json.Marshal(query)
	if err != nil {
		return nil, err
	}
	reply, err := s.Request(ctx, &nats.Msg{Subject: s.APISubject("STREAM.MSG.GET." + s.Config.Name), Data: request})
	if HasCode(err, jetstream.JSErrCodeMessageNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, retryNotFound(err)
	}
	message := &Message{Seq: reply.Message.Seq, Time: reply.Message.Time, Data: reply.Message.Data}
	if len(reply.Message.Hdrs) > 0 {
		// Malformed headers come from another producer, and are treated as absent.
		message.Header, _ = nats.DecodeHeadersMsg(reply.Message.Hdrs)
	}
	return message, nil
}

// How a client recognizes streamer's embedded server, and the subject, followed by a
// stream's name, on which that server takes requests to Sync.
const (
	EmbeddedServerName = "streamer-embedded"
	SyncSubjectPrefix  = "$JS.STREAMER.SYNC."
)

// Sync makes the acknowledged messages of a stream on the embedded server safe from
// a power cut. NATS syncs their files, but not the directories that name those files.
// Any other server is as durable as its own configuration makes it, and is left alone.
func (s *Stream) Sync(ctx context.Context) error {
	if s.server != EmbeddedServerName {
		return nil
	}
	_, err := s.Request(ctx, &nats.Msg{Subject: SyncSubjectPrefix + s.Config.Name})
	return err
}
