package nats

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
)

const (
	headerBatchID       = "Nats-Batch-Id"
	headerBatchSequence = "Nats-Batch-Sequence"
	headerBatchCommit   = "Nats-Batch-Commit"
)

// A writer identifies one output of one state: digests of the pipeline's name,
// of the state's id, and of the lane and the stage.
//
// A message is known by its writer and its position, never by its content. Sent
// alone it has the id WRITER.POSITION. An atomic batch has the id
// WRITER.POSITION.EPOCH, from which the positions of its messages follow; only
// the first of them has an id of its own, which spares the server's memory.
type writer string

const nameDigits, stateDigits = 7, 8

func newWriter(name string, owner checkpoint.Owner, stage string) writer {
	return writer(digest(nameDigits, name) + digest(stateDigits, owner.ID) + digest(9, fmt.Sprint(owner.Lane, "/", stage)))
}

// digest has no capitals. A server looks for a dozen Nats- headers in every
// message, and stops at each N to do so.
func digest(digits int, text string) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:digits])
}

// name is what w has in common with all writers of its pipeline's name, and
// state what it has in common with those of its state.
func (w writer) name() string  { return string(w[:nameDigits]) }
func (w writer) state() string { return string(w[:nameDigits+stateDigits]) }

func (w writer) appendID(id []byte, position uint64) []byte {
	return strconv.AppendUint(append(append(id, w...), '.'), position, 10)
}

func (w writer) batchID(position, epoch uint64) string {
	return fmt.Sprintf("%s.%d", w.appendID(nil, position), epoch)
}

// An identity is what a stored message tells of its sending.
type identity struct {
	writer   string
	position uint64
	batched  bool
}

// identify returns the zero identity for a message that no writer sent.
func identify(header nats.Header) identity {
	id, index := header.Get(headerBatchID), header.Get(headerBatchSequence)
	batched := id != ""
	if !batched {
		id, index = header.Get(jetstream.MsgIDHeader), "1"
	}
	sender, rest, _ := strings.Cut(id, ".")
	rest, _, _ = strings.Cut(rest, ".")
	first, err := strconv.ParseUint(rest, 10, 64)
	nth, indexErr := strconv.ParseUint(index, 10, 64)
	if err != nil || indexErr != nil {
		return identity{}
	}
	return identity{sender, first + nth - 1, batched}
}

// A ledger is the set of positions that are known to be stored.
type ledger struct {
	next   uint64 // the first that is not
	beyond map[uint64]bool
}

func (l *ledger) has(position uint64) bool { return position < l.next || l.beyond[position] }

func (l *ledger) add(position uint64) {
	if position > l.next {
		l.beyond[position] = true
	} else {
		l.addThrough(position)
	}
}

func (l *ledger) addThrough(position uint64) {
	for l.next = max(l.next, position+1); l.beyond[l.next]; l.next++ {
		delete(l.beyond, l.next)
	}
}
