package nats

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink/spool"
)

// maxSpool is the size at which a spool asks for a checkpoint. The sources then
// wait until the previous spool has been published.
const maxSpool = 16 << 20

// A sink spools pages of messages, and has them published once their checkpoint is saved.
type sink struct {
	stage *flow.Stage
	spool *spool.Spool

	// Write and Prepare use these, for the pages since the last checkpoint.
	pending       *spool.Writer
	pendingCounts counts

	// The Flush that Prepare returns and Commit use this, while Write goes on.
	publisher *publisher
}

// An intent describes the messages of one checkpoint. It is saved with that checkpoint.
type intent struct {
	Spool spool.Segment
	// The messages' positions run from First to just before End.
	First, End uint64
	// After is a sequence that the stream had reached before any of them was sent.
	After uint64
	// Epoch is that of the first process that may have sent any of them.
	Epoch uint64
	// Records is how many the messages hold. An intent of format 1 may lack it.
	Records int64 `json:",omitempty"`
}

// recordsBefore returns how many records the messages before a position hold. Between
// First and End that is an estimate, unless each message is one record.
func (in intent) recordsBefore(position uint64) int64 {
	if position >= in.End {
		return in.Records
	}
	return in.Records * int64(position-in.First) / int64(in.End-in.First)
}

func (s *sink) Open(ctx context.Context) error {
	s.spool = spool.New(s.stage.Pipeline().Store(), s.stage.StateID())
	if err := s.publisher.open(ctx); err != nil {
		return s.publisher.address.Wrap(err)
	}
	s.stage.OnRecovered(func(ctx context.Context) error {
		if err := s.publisher.checkHistory(ctx); err != nil {
			return s.publisher.address.Wrap(err)
		}
		return s.spool.Sweep(ctx)
	})
	return nil
}

// Write appends pages to the spool. Nothing reaches the server before Commit.
func (s *sink) Write(ctx context.Context, pages []page) error {
	if s.pending == nil {
		s.pending = s.spool.NewWriter(ctx)
	}
	for _, p := range pages {
		for _, data := range [][]byte{binary.AppendUvarint(nil, uint64(len(p.data))), p.data} {
			if _, err := s.pending.Write(data); err != nil {
				return fmt.Errorf("%s: spooling: %w", s.publisher.address, err)
			}
		}
		s.pendingCounts.messages += p.messages
		s.pendingCounts.records += p.records
		s.stage.Stats.Records.Add(p.records)
		s.stage.Stats.Bytes.Add(p.bytes)
	}
	if s.pending.Size() >= maxSpool {
		s.stage.CheckpointBy(time.Now())
	}
	return nil
}

// Prepare ends the spool. Its Flush makes the spool durable, and returns the intent.
func (s *sink) Prepare(_ context.Context, barrier *flow.Barrier) (flow.Flush, error) {
	pending, spooled := s.pending, s.pendingCounts
	if pending == nil {
		return nil, nil
	}
	s.pending, s.pendingCounts = nil, counts{}
	return func(ctx context.Context) ([]byte, error) {
		segment, err := pending.Seal()
		if err != nil {
			return nil, err
		}
		in, err := s.publisher.newIntent(ctx, segment, uint64(spooled.messages))
		if err != nil {
			return nil, err
		}
		barrier.AfterCommit(func(ctx context.Context) error { return s.spool.Release(ctx, segment) })
		in.Records = spooled.records
		return json.Marshal(in)
	}, nil
}

// Commit publishes the messages of an intent. After a crash it is called again, and
// sends only those that are missing.
func (s *sink) Commit(ctx context.Context, encoded []byte) error {
	var in intent
	if err := json.Unmarshal(encoded, &in); err != nil {
		return err
	}
	pages, err := s.spool.Open(ctx, in.Spool)
	if err != nil {
		return s.publisher.explainTakeover(ctx, fmt.Errorf("reading the spool: %w", err))
	}
	defer pages.Close()
	return s.publisher.publish(ctx, in, pages)
}

func (s *sink) Close() error {
	s.publisher.client.Close()
	if s.pending != nil {
		s.pending.Abandon()
	}
	return nil
}
