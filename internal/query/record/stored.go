package record

import (
	"encoding/binary"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
)

// AppendStored encodes v so that ReadValue restores it exactly. Checkpoints hold this
// encoding, so the numbers of the kinds and traits must never change.
func (v Value) AppendStored(dst []byte) []byte {
	dst = append(dst, byte(v.kind), v.attr)
	if v.kind > Text {
		dst = varint.AppendInt(dst, v.bits)
	}
	if v.kind != List {
		return varint.AppendSized(dst, v.text)
	}
	dst = binary.AppendUvarint(dst, uint64(len(v.text)))
	for _, element := range v.List() {
		dst = element.AppendStored(dst)
	}
	return dst
}

// ReadValue reads what AppendStored wrote.
func ReadValue(r *varint.Reader) Value {
	if len(r.Rest) < 2 || Kind(r.Rest[0]) > Bad {
		r.Fail()
		return Value{}
	}
	v := Value{kind: Kind(r.Rest[0]), attr: r.Rest[1]}
	if rest := r.Rest; v.kind <= Text && len(rest) > 2 && rest[2] < 0x80 && 3+int(rest[2]) <= len(rest) { // most are short texts
		v.text, r.Rest = unchecked.String(rest[3:3+int(rest[2])]), rest[3+int(rest[2]):]
		return v
	}
	r.Rest = r.Rest[2:]
	if v.kind > Text {
		v.bits = r.Int()
	}
	if v.kind != List {
		v.text = r.Text()
		return v
	}
	elements := make([]Value, r.Count())
	for i := range elements {
		elements[i] = ReadValue(r)
	}
	return NewList(elements)
}
