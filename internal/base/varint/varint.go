// Package varint encodes and decodes the variable-length numbers and length-prefixed texts
// that checkpoints and spools are made of.
package varint

import (
	"encoding/binary"
	"math/bits"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// AppendSized writes data after its length.
func AppendSized[T string | []byte](dst []byte, data T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// AppendInt is binary.AppendVarint, but may overwrite dst's unused capacity. It spreads all bits at
// once, because the processor could not predict the end of a loop.
func AppendInt(dst []byte, n int64) []byte {
	word := uint64(n<<1 ^ n>>63)
	if word >= 1<<56 {
		return binary.AppendUvarint(dst, word)
	}
	size := uint(bits.Len64(word|1)+6) / 7
	word = word&0x000000000fffffff | word&0x00fffffff0000000<<4
	word = word&0x00003fff00003fff | word&0x0fffc0000fffc000<<2
	word = word&0x007f007f007f007f | word&0x3f803f803f803f80<<1
	return binary.LittleEndian.AppendUint64(dst, word|0x0080808080808080>>(64-8*size))[:len(dst)+int(size)]
}

// ReadInt reads what AppendInt wrote at the start of a text. The size is 0 if that is malformed.
func ReadInt(text string) (n int64, size int) {
	word, ok := unchecked.Peek8(text)
	size = bits.TrailingZeros64(^word&0x8080808080808080)/8 + 1
	if !ok || size > min(len(text), 8) {
		n, size = binary.Varint(unchecked.Bytes(text))
		return n, max(size, 0)
	}
	word &= 0x7f7f7f7f7f7f7f7f >> ((64 - 8*uint(size)) & 63)
	word = word&0x007f007f007f007f | word&0x7f007f007f007f00>>1
	word = word&0x00003fff00003fff | word&0x3fff00003fff0000>>2
	word = word&0x000000000fffffff | word&0x0fffffff00000000>>4
	return int64(word>>1) ^ -int64(word&1), size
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
	n, size := ReadInt(unchecked.String(r.Rest))
	if size == 0 {
		r.Fail()
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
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
