package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
)

// format is that of all that this package stores and sends. Format 2 added partitions, shelved lanes and
// output that is staged in its store. It reads format 1 as it is, in which there are none of those.
const format = 2

var errDamagedState = fmt.Errorf("the cluster's state: %w", checkpoint.ErrDamaged)

// encode uses gob, which unlike JSON keeps paths that are not UTF-8. The first byte is the format.
func encode[T any](value T) []byte {
	encoded := bytes.NewBuffer([]byte{format})
	_ = gob.NewEncoder(encoded).Encode(value) // the types of this package cannot fail
	return encoded.Bytes()
}

func decode[T any](encoded []byte) (value T, err error) {
	if len(encoded) > 0 && encoded[0] > format {
		return value, errors.New("a newer streamer has joined the cluster: upgrade this worker")
	}
	if len(encoded) == 0 || gob.NewDecoder(bytes.NewReader(encoded[1:])).Decode(&value) != nil {
		return value, errDamagedState
	}
	return value, nil
}

// get returns a value and its revision, which is 0 if there is none.
func get[T any](ctx context.Context, bucket jetstream.KeyValue, key string) (value T, revision uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	entry, err := bucket.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return value, 0, nil
	} else if err != nil {
		return value, 0, err
	}
	value, err = decode[T](entry.Value())
	return value, entry.Revision(), err
}

// set writes a value, if its revision is still the one that get returned.
func set[T any](ctx context.Context, bucket jetstream.KeyValue, key string, value T, revision uint64) (err error) {
	if revision == 0 {
		_, err = bucket.Create(ctx, key, encode(value))
	} else {
		_, err = bucket.Update(ctx, key, encode(value), revision)
	}
	return err
}
