package operators

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/operators/internal/exact"
)

// checkKeyType refuses a type of key that a state.Join cannot hold, and a state that was saved with another.
func checkKeyType[K comparable](ctx context.Context, stage *flow.Stage) error {
	if exact.Mutable[K]() || exact.HasFloats[K]() {
		return errors.New("keys are compared in their encoded form, so they must hold no pointer and no floating-point number")
	}
	shape, err := exact.Describe[K]()
	if err != nil {
		return err
	}
	saved, err := stage.Get(ctx, shapeKey)
	if saved != nil && string(saved) != shape {
		return fmt.Errorf("its saved keys are %q, not %q: change them back, or give the step a new name with Named to start it afresh", saved, shape)
	}
	stage.Put(shapeKey, []byte(shape))
	return err
}

// A storedType stores the items of one side of a join. Each starts with the number of the shape
// that T had then, so a struct may gain or lose fields between runs.
type storedType[T any] struct {
	// first, unless "", is the shape with the number 0 if none has been saved.
	first   string
	prefix  []byte
	readers []func([]byte, *T) ([]byte, error)
}

func (s *storedType[T]) open(ctx context.Context, stage *flow.Stage, side string) error {
	present, err := exact.Describe[T]()
	if err != nil {
		return err
	}
	key := side + " shapes"
	saved, err := stage.Get(ctx, key)
	if err != nil {
		return err
	}
	shapes := strings.FieldsFunc(cmp.Or(string(saved), s.first), func(r rune) bool { return r == '\n' })
	if !slices.Contains(shapes, present) {
		shapes = append(shapes, present)
	}
	for number, shape := range shapes {
		if shape == present {
			s.prefix = binary.AppendUvarint(nil, uint64(number))
		}
		read, err := exact.ReaderOf[T](shape)
		if err != nil {
			return fmt.Errorf("its saved %s items are %q, not %q (%w): change them back, or give the step a new name with Named to start it afresh", side, shape, present, err)
		}
		s.readers = append(s.readers, read)
	}
	stage.Put(key, []byte(strings.Join(shapes, "\n")))
	return nil
}

func (s *storedType[T]) read(data string, item *T) error {
	r := varint.NewReader(data)
	number := r.Uint()
	if number >= uint64(len(s.readers)) {
		return checkpoint.ErrDamaged
	}
	_, err := s.readers[number](r.Rest, item)
	return err
}

// newEntry returns an item's entry without its Data, or the cause for rejecting the item. at may be nil.
func newEntry[T any, K comparable](join *state.Join, buffer *[]byte, key K, at func(T) time.Time, item T) (e state.Entry, err error) {
	if at != nil {
		e.Time = state.Nanos(at(item))
		err = join.Admit(e.Time)
	}
	if err == nil {
		e.Key, err = store(buffer, nil, &key)
	}
	return e, err
}

// store encodes a value after a prefix at the end of a buffer, and returns that part. Earlier parts stay valid.
func store[T any](buffer *[]byte, prefix []byte, value *T) (_ string, err error) {
	const room, block = 1 << 10, 32 << 10
	if cap(*buffer)-len(*buffer) < room {
		*buffer = make([]byte, 0, block)
	}
	start := len(*buffer)
	*buffer, err = exact.Append(append(*buffer, prefix...), value)
	return unchecked.String((*buffer)[start:]), err
}
