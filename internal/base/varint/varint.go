// Package varint encodes and decodes the variable-length numbers and length-prefixed texts
// that checkpoints and spools are made of.
package varint

import (
	"encoding/binary"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// AppendSized writes data after its length.
func AppendSized[T string | []byte](dst []byte, data T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// A Reader decodes values from the front of Rest. The texts and bytes that it returns
// point into Rest. After malformed data it sets Damaged and returns zero values, so a
// caller can check once at the end.
type Reader struct {
	Rest    []byte
	Damaged bool
}

// NewReader returns a reader of text, without copying it.
func NewReader(text string) Reader {
	return Reader{Rest: unchecked.Bytes(text)}
}

// Fail marks the data as damaged.
func (r *Reader) Fail() { r.Rest, r.Damaged = nil, true }

// Uint reads what binary.AppendUvarint wrote.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Int reads what binary.AppendVarint wrote.
func (r *Reader) Int() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Count reads a number of items, each of which takes at least one byte. It fails if fewer
// bytes remain.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Take reads n bytes. If fewer remain, it fails and returns nil.
func (r *Reader) Take(n int) (taken []byte) {
	if n > len(r.Rest) {
		r.Fail()
		return nil
	}
	taken, r.Rest = r.Rest[:n:n], r.Rest[n:]
	return taken
}

// Bytes reads what AppendSized wrote.
func (r *Reader) Bytes() []byte { return r.Take(r.Count()) }

// Text is Bytes as a string.
func (r *Reader) Text() string {
	if rest := r.Rest; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) { // most texts are short
		r.Rest = rest[1+rest[0]:]
		return unchecked.String(rest[1 : 1+rest[0]])
	}
	return unchecked.String(r.Bytes())
}
