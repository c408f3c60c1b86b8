package nats

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A source emits a batch at this size, or earlier if no more messages are at hand.
const maxEmitBytes, maxEmitMessages = 256 << 10, 1000

// An inputMessage is a message that has yet to be decoded, as a small file.
type inputMessage struct {
	file *flow.File
	data []byte
}

// A source emits the messages that a reader gives it, in batches.
type source struct {
	input   Input
	address natsclient.Address
	stage   *flow.Stage

	// Set by Read.
	reader     *reader
	out        *flow.Emitter[inputMessage]
	pathPrefix string
	batch      flow.Batch[inputMessage]
	batchBytes int
	emitted    bookmark // the position of the previous batch
	// The messages read so far, and their size.
	messages, bytes int64
}

func (s *source) Endless() bool { return s.input.Watch }

func (s *source) Read(ctx context.Context, position []byte, out *flow.Emitter[inputMessage]) error {
	if position != nil {
		if err := json.Unmarshal(position, &s.emitted); err != nil {
			return err
		}
	}
	s.out, s.pathPrefix = out, s.address.String()+"#"
	s.reader = &reader{
		Input: s.input, bookmark: s.emitted, onMissed: s.rejectMissed,
		onMessage: func(message *natsclient.Message, pending uint64) error { return s.add(ctx, message, pending) },
		onPause:   func(caughtUp bool) error { return s.emit(ctx, caughtUp) },
		dialer: natsclient.Dialer{
			Connection: natsclient.Connection(s.input.Connection), Address: s.address,
			Log: s.stage.Log(), Down: &s.stage.Stats.Down, Refused: &s.stage.Stats.Refused, Wait: !s.stage.Pipeline().Atomic(),
		},
	}
	defer s.setBacklog(0)
	return s.reader.run(ctx)
}

func (s *source) newFile(seq uint64) *flow.File {
	return &flow.File{Path: s.pathPrefix + strconv.FormatUint(seq, 10), Order: s.stage.Pipeline().NextFileOrder()}
}

// add puts a message in the batch, and emits the batch if it is full.
func (s *source) add(ctx context.Context, message *natsclient.Message, pending uint64) error {
	file, stats := s.newFile(message.Seq), &s.stage.Stats
	file.Redone = message.Header.Get(HeaderRedo) != ""
	s.batch.Items = append(s.batch.Items, inputMessage{file, message.Data})
	s.batchBytes += len(message.Data)
	s.messages++
	s.bytes += int64(len(message.Data))
	stats.Bytes.Add(int64(len(message.Data)))
	stats.NewestData.Store(message.Time.UnixNano())
	if s.batchBytes < maxEmitBytes && len(s.batch.Items) < maxEmitMessages {
		return nil
	}
	s.setBacklog(pending)
	return s.emit(ctx, false)
}

// rejectMissed adds one reject for a range of removed messages. It is checkpointed
// together with the bookmark that moves past them, and so is reported exactly once.
func (s *source) rejectMissed(stream string, missed seqRange) {
	s.stage.Stats.Missed.Add(int64(missed.last - missed.first + 1))
	if s.input.OnGap == Skip {
		return
	}
	s.batch.Rejects = append(s.batch.Rejects, flow.Reject{
		Origin: flow.Origin{File: s.newFile(missed.first)},
		Cause: option.Errorf("stream %s removed sequences %d to %d before they were read, so any that had this subject are lost: raise its limits, or accept that with --on-gap skip",
			stream, missed.first, missed.last),
	})
}

// emit sends the batch with the reader's bookmark, unless that has not moved.
func (s *source) emit(ctx context.Context, caughtUp bool) error {
	defer s.trackBacklog(ctx)()
	if s.reader.bookmark != s.emitted {
		position, err := json.Marshal(s.reader.bookmark)
		if err != nil {
			return err
		}
		if err := s.out.Emit(s.batch, position); err != nil {
			return err
		}
		s.batch, s.batchBytes, s.emitted = flow.Batch[inputMessage]{}, 0, s.reader.bookmark
	}
	if !caughtUp {
		return nil
	}
	s.setBacklog(0)
	return s.out.CaughtUp()
}
