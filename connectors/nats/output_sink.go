package nats

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink/spool"
)

// maxSpool is the size at which a spool asks for a checkpoint. The sources then
// wait until the previous one has been published.
const maxSpool = 16 << 20

const progressKey = "progress"

// A sink spools messages, and publishes them once their checkpoint is saved.
type sink struct {
	destination
	stage   *flow.Stage
	maxSize atomic.Int64 // of a message, headers included
	writer  writer
	spool   *spool.Spool
	// confirm fails once another process has taken the state over. It is nil if
	// the state is local, where a lock keeps others out while this one lives.
	confirm func(context.Context) error

	// For Write and Prepare.
	draft   *spool.Writer
	drafted page // only its counts

	// For the Flush that Prepare returns, and Commit.
	link     *link
	stream   *stream
	verified bool      // nothing has failed since attach
	session  uint64    // of the connection then
	seen     time.Time // when that was
	room     room
	maxBatch int
	progress progress
}

// progress is a sink's saved state.
type progress struct {
	// Next is the position of the first message that no finished commit has sent.
	Next uint64
	// Stream acknowledged the message at Position as Seq, and none later. Seq is 0
	// before the first.
	Stream        string
	Seq, Position uint64
}

// An intent is the messages of one checkpoint.
type intent struct {
	Spool spool.Segment
	// Their positions run from First to just before End.
	First, End uint64
	// After is a sequence that the stream had reached before any was sent.
	After uint64
	// Epoch is that of the first process that may have sent any.
	Epoch uint64
}

func (s *sink) Open(ctx context.Context) error { return s.at.about(s.open(ctx)) }

func (s *sink) open(ctx context.Context) error {
	p := s.stage.Pipeline()
	s.writer = newWriter(p.Options().Name, p.Store().Owner(), s.stage.ID())
	s.spool, s.maxBatch = spool.New(p.Store(), s.stage.ID()), maxBatch
	if !s.AtLeastOnce {
		s.confirm = p.Store().Capabilities().Confirm
	}
	saved, err := s.stage.Get(ctx, progressKey)
	if err == nil && saved != nil {
		err = json.Unmarshal(saved, &s.progress)
	}
	if err != nil {
		return err
	}
	d := dialer{Connection: s.Connection, at: s.at, log: s.stage.Log(), stats: &s.stage.Stats, patient: !p.Atomic()}
	if s.link, err = d.dial(ctx, s.attach); err != nil {
		return err
	}
	if !s.stream.Config.AllowAtomicPublish {
		s.stage.Log().Warn("the stream does not allow atomic batches, so a server failure can reorder the messages then in flight",
			zap.String("stream", s.stream.Config.Name), zap.String("to_allow_them", allowAtomic(s.stream)))
	}
	s.stage.OnRecovered(func(ctx context.Context) error {
		if err := s.checkHistory(ctx); err != nil {
			return s.at.about(err)
		}
		return s.spool.Sweep(ctx)
	})
	return nil
}

func (s *sink) Write(ctx context.Context, pages []page) error {
	if s.draft == nil {
		s.draft = s.spool.NewWriter(ctx)
	}
	for _, p := range pages {
		for _, data := range [][]byte{binary.AppendUvarint(nil, uint64(len(p.data))), p.data} {
			if _, err := s.draft.Write(data); err != nil {
				return fmt.Errorf("%s: spooling: %w", s.at, err)
			}
		}
		s.drafted.messages += p.messages
		s.drafted.records += p.records
		s.drafted.bytes += p.bytes
	}
	if s.draft.Size() >= maxSpool {
		s.stage.CheckpointBy(time.Now())
	}
	return nil
}

func (s *sink) Prepare(_ context.Context, barrier *flow.Barrier) (flow.Flush, error) {
	draft, drafted := s.draft, s.drafted
	if draft == nil {
		return nil, nil
	}
	s.draft, s.drafted = nil, page{}
	return func(ctx context.Context) ([]byte, error) {
		segment, err := draft.Seal()
		if err != nil {
			return nil, err
		}
		// The closer After is to the stream's end, the less there is to read back,
		// and the less that retention can have removed from it.
		if time.Since(s.seen) > time.Second {
			if err := s.link.retry(ctx, func() error { return s.attach(ctx, s.link) }); err != nil {
				return nil, err
			}
		}
		barrier.AfterCommit(func(ctx context.Context) error {
			s.stage.Stats.Records.Add(drafted.records)
			s.stage.Stats.Bytes.Add(drafted.bytes)
			return s.spool.Release(ctx, segment)
		})
		return json.Marshal(intent{
			Spool: segment, First: s.progress.Next, End: s.progress.Next + uint64(drafted.messages),
			After: max(s.progress.Seq, s.stream.State.LastSeq), Epoch: s.epoch(),
		})
	}, nil
}

func (s *sink) epoch() uint64 { return s.stage.Pipeline().Store().Owner().Epoch }

func (s *sink) Commit(ctx context.Context, encoded []byte) error {
	return s.unlessFenced(ctx, s.publish(ctx, encoded))
}

func (s *sink) publish(ctx context.Context, encoded []byte) error {
	var in intent
	if err := json.Unmarshal(encoded, &in); err != nil {
		return err
	}
	messages, err := s.spool.Open(ctx, in.Spool)
	if err != nil {
		return fmt.Errorf("reading the spool: %w", err)
	}
	defer messages.Close()
	if err := newDelivery(s, in, messages).run(ctx); err != nil {
		return err
	}
	s.progress.Next = in.End
	saved, err := json.Marshal(s.progress)
	s.stage.Put(progressKey, saved)
	return err
}

func (s *sink) Close() error {
	s.link.close()
	if s.draft != nil {
		s.draft.Abandon()
	}
	return nil
}
