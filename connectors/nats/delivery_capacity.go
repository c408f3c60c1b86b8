package nats

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// capacity is how much a stream takes before it refuses. A delivery stays within it for
// three reasons: a batch that is larger than the stream would never fit, a small message
// could overtake a refused large one, and a server that fills up in the middle of a
// batch does not reply.
type capacity struct{ messages, bytes int64 }

// take reports whether m fits, and if so subtracts it.
func (c *capacity) take(m *message) bool {
	if c.messages < 1 || c.bytes < m.size() {
		return false
	}
	c.messages--
	c.bytes -= m.size()
	return true
}

// measureCapacity asks the server what the limits of the stream and its account leave free.
func measureCapacity(ctx context.Context, s *natsclient.Stream) (capacity, error) {
	if err := s.Refresh(ctx); err != nil {
		return capacity{}, err
	}
	if s.Config.DiscardNewPerSubject { // any message may be refused, so they go one at a time
		return capacity{}, nil
	}
	account, err := natsclient.Call(ctx, s.Client, s.JS.AccountInfo)
	if errors.Is(err, jetstream.ErrJetStreamNotEnabled) { // what the client library makes of "no responders"
		err = nats.ErrNoResponders
	}
	if err != nil {
		return capacity{}, err
	}
	tier, ok := account.Tiers[fmt.Sprint("R", s.Config.Replicas)]
	if !ok {
		tier = account.Tier
	}
	c := capacity{math.MaxInt64, usable(tier.Limits.MaxStore, tier.Store)}
	if s.Config.Storage == jetstream.MemoryStorage {
		c.bytes = usable(tier.Limits.MaxMemory, tier.Memory)
	}
	c.bytes /= int64(max(s.Config.Replicas, 1))
	if s.Config.Discard == jetstream.DiscardNew {
		c = capacity{usable(s.Config.MaxMsgs, s.State.Msgs), min(c.bytes, usable(s.Config.MaxBytes, s.State.Bytes))}
	}
	return c, nil
}

// usable returns half of what a limit leaves free. Other producers may take the rest.
func usable(limit int64, used uint64) int64 {
	if limit <= 0 {
		return math.MaxInt64
	}
	return (limit - int64(used)) / 2
}
