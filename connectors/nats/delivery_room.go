package nats

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// room is how much a stream will take before it refuses. Staying within it
// matters: a batch that is larger than the stream never fits, a small message
// can overtake a refused one, and a server that fills up in the middle of a
// batch does not answer.
type room struct{ messages, bytes int64 }

// take reports whether m fits, and if so counts it.
func (r *room) take(m *message) bool {
	if r.messages < 1 || r.bytes < m.size() {
		return false
	}
	r.messages--
	r.bytes -= m.size()
	return true
}

func (s *stream) measureRoom(ctx context.Context) (room, error) {
	if err := s.refresh(ctx); err != nil {
		return room{}, err
	}
	free := func(limit int64, used uint64) int64 {
		if limit <= 0 {
			return math.MaxInt64
		}
		return (limit - int64(used)) / 2 // other producers may want the rest
	}
	account, err := ask(ctx, s.link, s.js.AccountInfo)
	if errors.Is(err, jetstream.ErrJetStreamNotEnabled) { // the client's word for no responders
		err = nats.ErrNoResponders
	}
	if err != nil {
		return room{}, err
	}
	tier, ok := account.Tiers[fmt.Sprint("R", s.Config.Replicas)]
	if !ok {
		tier = account.Tier
	}
	r := room{math.MaxInt64, free(tier.Limits.MaxStore, tier.Store)}
	if s.Config.Storage == jetstream.MemoryStorage {
		r.bytes = free(tier.Limits.MaxMemory, tier.Memory)
	}
	r.bytes /= int64(max(s.Config.Replicas, 1))
	if s.Config.DiscardNewPerSubject {
		return room{}, nil
	}
	if s.Config.Discard == jetstream.DiscardNew {
		r = room{free(s.Config.MaxMsgs, s.State.Msgs), min(r.bytes, free(s.Config.MaxBytes, s.State.Bytes))}
	}
	return r, nil
}
