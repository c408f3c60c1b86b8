package nats

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A message is identified by its producer and its position, never by its content.
//
//   - A single message has the header Nats-Msg-Id: PRODUCER.POSITION.
//   - A batch has the header Nats-Batch-Id: PRODUCER.POSITION.EPOCH, with the position of
//     its first message, and Nats-Batch-Sequence counts its messages from 1. Only the first
//     also has a Nats-Msg-Id, because the server keeps each of those in memory.
//
// Streams hold these ids for as long as they hold the messages, so the format cannot change.

// The headers of JetStream's atomic batches.
const (
	headerBatchID       = "Nats-Batch-Id"
	headerBatchSequence = "Nats-Batch-Sequence"
	headerBatchCommit   = "Nats-Batch-Commit"
)

// A producerID identifies one output of one state. It is three digests in a row: of the
// pipeline's name, of the state's id, and of the lane and the stage.
type producerID string

const nameLength, stateLength, stageLength = 7, 8, 9

func newProducerID(name string, owner checkpoint.Owner, stage string) producerID {
	return producerID(natsclient.Digest(nameLength, name) + natsclient.Digest(stateLength, owner.ID) +
		natsclient.Digest(stageLength, fmt.Sprint(owner.Lane, "/", stage)))
}

// sameName reports whether other belongs to a pipeline with p's name.
func (p producerID) sameName(other producerID) bool {
	return strings.HasPrefix(string(other), string(p[:nameLength]))
}

// sameState reports whether other belongs to a pipeline with p's name and state.
func (p producerID) sameState(other producerID) bool {
	return strings.HasPrefix(string(other), string(p[:nameLength+stateLength]))
}

// sameOutput reports whether other is p, even if the pipeline has been renamed since.
func (p producerID) sameOutput(other producerID) bool {
	return strings.HasSuffix(string(other), string(p[nameLength:]))
}

func (p producerID) appendMessageID(id []byte, position uint64) []byte {
	return strconv.AppendUint(append(append(id, p...), '.'), position, 10)
}

func (p producerID) batchID(position, epoch uint64) string {
	return fmt.Sprintf("%s.%d", p.appendMessageID(nil, position), epoch)
}

// A messageID is what the headers of a stored message say about its sending.
type messageID struct {
	producer producerID
	position uint64
	batched  bool
}

// parseMessageID returns the zero messageID for a message that streamer did not send.
func parseMessageID(header nats.Header) messageID {
	id, index := header.Get(headerBatchID), header.Get(headerBatchSequence)
	batched := id != ""
	if !batched {
		id, index = header.Get(jetstream.MsgIDHeader), "1"
	}
	producer, rest, _ := strings.Cut(id, ".")
	position, _, _ := strings.Cut(rest, ".")
	first, err := strconv.ParseUint(position, 10, 64)
	nth, indexErr := strconv.ParseUint(index, 10, 64)
	if err != nil || indexErr != nil {
		return messageID{}
	}
	return messageID{producerID(producer), first + nth - 1, batched}
}
