package natsclient

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A Reply is what JetStream answers to a published message, or to Stream.Get.
type Reply struct {
	// Error is set if the server refused.
	Error *jetstream.APIError

	// Stream, in Domain, has stored the published message at sequence Seq. Duplicate
	// says that it was stored earlier, under the same message id.
	Stream, Domain string
	Seq            uint64
	Duplicate      bool

	// Message is the result of Stream.Get.
	Message struct {
		Seq        uint64
		Time       time.Time
		Hdrs, Data []byte
	}
}

// ParseReply decodes a reply. If it has an Error, that is also returned as the error.
func ParseReply(message *nats.Msg) (reply Reply, err error) {
	if len(message.Data) == 0 { // how the server accepts a message into an open atomic batch
		return reply, nil
	}
	if err := json.Unmarshal(message.Data, &reply); err != nil {
		return reply, fmt.Errorf("something other than JetStream answers on this subject: %w", err)
	}
	if reply.Error != nil {
		return reply, reply.Error
	}
	return reply, nil
}

// Request sends a message once, and returns JetStream's reply.
func (c *Client) Request(ctx context.Context, message *nats.Msg) (Reply, error) {
	reply, err := Call(ctx, c, func(ctx context.Context) (*nats.Msg, error) { return c.Conn.RequestMsgWithContext(ctx, message) })
	if err != nil {
		return Reply{}, err
	}
	return ParseReply(reply)
}
