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

const (
	shapeKey = "shape"
	// In format 1, an entry's key and value are saved together, under entryPrefix and a serial number.
	entryPrefix = "#"
)

// checkShape refuses types that cannot be saved, and state that was saved with types that cannot
// be read as these.
func (t *table[K, V]) checkShape(ctx context.Context) error {
	key, keyErr := exact.Describe[K]()
	value, err := exact.Describe[V]()
	if err := cmp.Or(keyErr, err); err != nil {
		return fmt.Errorf("its state cannot be saved: %w", err)
	}
	shape := fmt.Sprintf("%s: %s by %s", t.kind, value, key)
	saved, err := t.stage.Get(ctx, shapeKey)
	if err != nil {
		return err
	}
	if saved != nil && string(saved) != shape {
		var sameKind, sameKey bool
		value, sameKind = strings.CutPrefix(string(saved), t.kind+": ")
		value, sameKey = strings.CutSuffix(value, " by "+key)
		_, err = exact.ReaderOf[V](value)
		if !sameKind || !sameKey {
			err = errors.New("its kind or its key has changed")
		}
	}
	if err != nil {
		return fmt.Errorf("its saved state is for %q, not %q (%w): change it back, or give the step a new name with Named to start it afresh", saved, shape, err)
	}
	if string(saved) != shape {
		t.stage.Put(shapeKey, []byte(shape))
	}
	t.values.first = value
	return t.values.open(ctx, t.stage, "state")
}

// migrate copies the entries of format 1 to the table on disk. The next checkpoint deletes them.
func (t *table[K, V]) migrate(ctx context.Context) error {
	err := t.stage.Scan(ctx, func(name string, data []byte) error {
		if !strings.HasPrefix(name, entryPrefix) {
			return nil
		}
		var key K
		value, err := exact.Read(data, &key)
		t.serials++
		// Its round is before the first, and its shape is the first.
		t.disk.Put(t.section(key), t.encodeKey(key), append(append(binary.AppendUvarint(nil, t.serials), 0, 0), value...))
		t.migrated = append(t.migrated, name)
		return err
	})
	return cmp.Or(err, t.err, t.disk.Flush())
}
