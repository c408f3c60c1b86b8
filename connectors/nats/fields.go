package nats

import (
	"encoding/binary"

	"github.com/streamer/streamer/checkpoint"
)

func appendField[T string | []byte](to []byte, field T) []byte {
	return append(binary.AppendUvarint(to, uint64(len(field))), field...)
}

// fields reads what AppendUvarint and appendField wrote.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) number() uint64 {
	number, size := binary.Uvarint(f.rest)
	if size <= 0 {
		f.rest, f.err = nil, checkpoint.ErrDamaged
		return 0
	}
	f.rest = f.rest[size:]
	return number
}

func (f *fields) field() (field []byte) {
	if size := f.number(); size <= uint64(len(f.rest)) {
		field, f.rest = f.rest[:size:size], f.rest[size:]
	} else {
		f.rest, f.err = nil, checkpoint.ErrDamaged
	}
	return field
}
