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
	data, err := exact.Append(nil, &e.key)
	if err != nil {
		return err
	}
	if *number == 0 {
		var restored K
		if _, err := exact.Read(data, &restored); err != nil || restored != e.key {
			return errors.New("a key would not equal itself after a restart: keys must hold no NaN and no pointer, and times only in UTC")
		}
		t.lastNumber++
		*number = t.lastNumber
	}
	if data, err = exact.Append(data, &e.value); err != nil {
		return err
	}
	t.stage.Put(entryName(*number), data)
	return nil
}

func (t *table[K, V]) load(ctx context.Context) error {
	if t.chain.recomputed {
		return t.chain.discardState(ctx)
	}
	if err := t.checkShape(ctx); err != nil {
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
		if _, err := exact.Read(data, &e.value); err != nil {
			return err
		}
		t.lastNumber = binary.BigEndian.Uint64([]byte(number))
		*t.numbers.grownAt(id) = t.lastNumber
		if t.loaded != nil {
			t.loaded(id)
		}
		return t.stage.Hold(t.measure(id))
	})
}

// checkShape refuses types that cannot be saved, and state saved with other types.
func (t *table[K, V]) checkShape(ctx context.Context) error {
	key, keyErr := exact.Describe[K]()
	value, err := exact.Describe[V]()
	if err := cmp.Or(keyErr, err); err != nil {
		return fmt.Errorf("its state cannot be saved: %w", err)
	}
	shape := fmt.Sprintf("%s: %s by %s", t.kind, value, key)
	switch saved, err := t.stage.Get(ctx, shapeKey); {
	case err != nil:
		return err
	case saved == nil:
		t.stage.Put(shapeKey, []byte(shape))
	case string(saved) != shape:
		return fmt.Errorf("its saved state is for %q, not %q: change it back, or give the step a new name with Named to start it afresh", saved, shape)
	}
	return nil
}
