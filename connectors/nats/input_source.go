package nats

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/streamer/streamer/flow"
)

// A received message is a file that has yet to be decoded.
type received struct {
	file *flow.File
	data []byte
}

// A source emits an Input's messages in batches.
type source struct {
	Input
	at    address
	stage *flow.Stage
}

func (s *source) Endless() bool { return s.Watch }

func (s *source) Read(ctx context.Context, position []byte, out *flow.Emitter[received]) error {
	p, stats := s.stage.Pipeline(), &s.stage.Stats
	r := &reader{Input: s.Input, dialer: dialer{Connection: s.Connection, at: s.at, log: s.stage.Log(), stats: stats, patient: !p.Atomic()}}
	if position != nil {
		if err := json.Unmarshal(position, &r.at); err != nil {
			return err
		}
	}
	var batch []received
	size, emitted, prefix := 0, r.at, s.at.String()+"#"
	r.pause = func(caughtUp bool) error {
		if r.at != emitted {
			position, err := json.Marshal(r.at)
			if err != nil {
				return err
			}
			if err := out.Emit(flow.Batch[received]{Items: batch}, position); err != nil {
				return err
			}
			batch, size, emitted = nil, 0, r.at
		}
		if !caughtUp {
			return nil
		}
		stats.Backlog.Store(0)
		stats.BacklogSince.Store(0)
		return out.CaughtUp()
	}
	r.take = func(message *stored, waiting uint64) error {
		batch = append(batch, received{data: message.data, file: &flow.File{
			Path: prefix + strconv.FormatUint(message.seq, 10), Order: p.NextFileOrder(), Redone: message.header.Get(HeaderRedo) != "",
		}})
		stats.Bytes.Add(int64(len(message.data)))
		if size += len(message.data); size < pageSize && len(batch) < maxBatch {
			return nil
		}
		stats.Backlog.Store(int64(waiting) * int64(size/len(batch))) // an estimate: the server counts messages
		stats.BacklogSince.CompareAndSwap(0, time.Now().UnixNano())
		return r.pause(false)
	}
	defer stats.BacklogSince.Store(0)
	defer stats.Backlog.Store(0)
	return r.run(ctx)
}
