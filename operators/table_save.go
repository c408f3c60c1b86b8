package operators

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/streamer/streamer/operators/internal/exact"
)

// An entry's key and value are saved together, under entryPrefix and a serial number.
// That lets keys have any length, and restores them in their original order.
const (
	shapeKey    = "shape"
	entryPrefix = "#"
)

func (t *table[K, V]) save() error {
	changed, durable := t.changed, t.durable()
	t.changed = nil
	for _, id := range changed {
		t.entries.at(id).changed = false
		if durable {
			if err := t.saveEntry(t.entries.at(id), t.numbers.grownAt(id)); err != nil {
				return fmt.Errorf("saving its state: %w", err)
			}
		}
		t.releaseRemoved(id)
	}
	return nil
}

func entryName(number uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(entryPrefix), number))
}

func (t *table[K, V]) saveEntry(e *entry[K, V], number *uint64) error {
	if e.removed {
		if *number != 0 {
			t.stage.Delete(entryName(*number))
		}
		*number = 0
		return nil
	}
	var data []byte
	var err error
	if *number == 0 {
		t.lastNumber++
		*number = t.lastNumber
		data, err = appendKey(nil, e.key)
	} else {
		data, err = exact.Append(nil, &e.key)
	}
	if err != nil {
		return err
	}
	if data, err = exact.Append(data, &e.value); err != nil {
		return err
	}
	t.stage.Put(entryName(*number), data)
	return nil
}

// appendKey appends a key that has not been saved before, and checks that it can be restored.
func appendKey[K comparable](dst []byte, key K) ([]byte, error) {
	data, err := exact.Append(dst, &key)
	if err != nil {
		return nil, err
	}
	var restored K
	if _, err := exact.Read(data[len(dst):], &restored); err != nil || restored != key {
		return nil, errors.New("a key would not equal itself after a restart: keys must hold no NaN and no pointer, and times only in UTC")
	}
	return data, nil
}

func (t *table[K, V]) load(ctx context.Context) error {
	if t.chain.recomputed {
		return t.chain.discardState(ctx)
	}
	read, evolved, err := t.checkShape(ctx)
	if err != nil {
		return err
	}
	return t.stage.Scan(ctx, func(name string, data []byte) error {
		number, isEntry := strings.CutPrefix(name, entryPrefix)
		if !isEntry {
			return nil
		}
		var key K
		data, err := exact.Read(data, &key)
		if err != nil {
			return err
		}
		id, e, _ := t.add(key, hashOf(key))
		if _, err := read(data, &e.value); err != nil {
			return err
		}
		t.lastNumber = binary.BigEndian.Uint64([]byte(number))
		*t.numbers.grownAt(id) = t.lastNumber
		if evolved {
			if err := t.saveEntry(e, t.numbers.at(id)); err != nil {
				return err
			}
		}
		return t.stage.Hold(t.measure(id))
	})
}

// checkShape refuses types that cannot be saved, and state that was saved with types that cannot
// be read as these. It returns what reads the saved values, and whether their type has changed.
func (t *table[K, V]) checkShape(ctx context.Context) (read func([]byte, *V) ([]byte, error), evolved bool, err error) {
	key, keyErr := exact.Describe[K]()
	value, err := exact.Describe[V]()
	if err := cmp.Or(keyErr, err); err != nil {
		return nil, false, fmt.Errorf("its state cannot be saved: %w", err)
	}
	shape := fmt.Sprintf("%s: %s by %s", t.kind, value, key)
	saved, err := t.stage.Get(ctx, shapeKey)
	if err != nil || string(saved) == shape {
		return exact.Read[V], false, err
	}
	t.stage.Put(shapeKey, []byte(shape))
	if saved == nil {
		return exact.Read[V], false, nil
	}
	savedValue, sameKind := strings.CutPrefix(string(saved), t.kind+": ")
	savedValue, sameKey := strings.CutSuffix(savedValue, " by "+key)
	read, err = exact.ReaderOf[V](savedValue)
	if !sameKind || !sameKey {
		err = errors.New("its kind or its key has changed")
	}
	if err != nil {
		return nil, false, fmt.Errorf("its saved state is for %q, not %q (%w): change it back, or give the step a new name with Named to start it afresh", saved, shape, err)
	}
	return read, true, nil
}
