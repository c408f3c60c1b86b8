package natsstore

import (
	"bytes"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/varint"
)

// An encoded delta is a sequence of operations, each one of these codes and then its fields.
const (
	opTable  = iota // name: the table of the operations that follow
	opClear         // no fields
	opPut           // key, value
	opDelete        // key
)

func encodeDelta(delta checkpoint.Delta) (encoded []byte) {
	for name, changes := range delta {
		encoded = varint.AppendSized(append(encoded, opTable), name)
		if changes.Clear {
			encoded = append(encoded, opClear)
		}
		for key, value := range changes.Values {
			if value == nil {
				encoded = varint.AppendSized(append(encoded, opDelete), key)
			} else {
				encoded = varint.AppendSized(varint.AppendSized(append(encoded, opPut), key), value)
			}
		}
	}
	return encoded
}

// tables are the contents of a store.
type tables struct {
	values map[string]map[string][]byte
	size   int // of the keys and values
}

// encode returns the delta that turns empty tables into t.
func (t *tables) encode() []byte {
	delta := checkpoint.Delta{}
	for name, values := range t.values {
		delta[name] = &checkpoint.Changes{Values: values}
	}
	return encodeDelta(delta)
}

func (t *tables) apply(delta []byte) error {
	var table map[string][]byte
	remove := func(key string) {
		if old, ok := table[key]; ok {
			t.size -= len(key) + len(old)
			delete(table, key)
		}
	}
	in := varint.Reader{Rest: delta}
	for len(in.Rest) > 0 {
		switch op := in.Uint(); {
		case op == opTable:
			name := string(in.Bytes())
			table = t.values[name]
			if table == nil {
				table = map[string][]byte{}
				t.values[name] = table
			}
		case op == opClear:
			for key := range table {
				remove(key)
			}
		case op == opDelete:
			remove(string(in.Bytes()))
		case op == opPut && table != nil:
			// The value is copied, because a slice of the delta would keep all of it in memory.
			key, value := string(in.Bytes()), bytes.Clone(in.Bytes())
			remove(key)
			table[key] = value
			t.size += len(key) + len(value)
		default:
			return checkpoint.ErrDamaged
		}
	}
	if in.Damaged {
		return checkpoint.ErrDamaged
	}
	return nil
}
