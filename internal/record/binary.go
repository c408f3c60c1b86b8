package record

import (
	"encoding/binary"
	"unsafe"
)

// AppendStored writes v in the form that a Reader restores exactly. Checkpoints
// hold this form, and with it the numbers of the kinds and traits.
func (v Value) AppendStored(dst []byte) []byte {
	dst = append(dst, byte(v.kind), v.attr)
	if v.kind > Text {
		dst = binary.AppendVarint(dst, v.bits)
	}
	if v.kind != List {
		return AppendSized(dst, v.text)
	}
	dst = binary.AppendUvarint(dst, uint64(len(v.text)))
	for _, element := range v.List() {
		dst = element.AppendStored(dst)
	}
	return dst
}

// AppendSized writes text after its length, for Reader.Text.
func AppendSized(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// A Reader takes stored values off the front of Rest. What it returns points
// into that. Once it is Damaged it returns zeros.
type Reader struct {
	Rest    []byte
	Damaged bool
}

// NewReader returns a reader of text, without copying it.
func NewReader(text string) Reader {
	return Reader{Rest: unsafe.Slice(unsafe.StringData(text), len(text))}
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

// Count reads the number of the items that follow, each of at least one byte.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Text reads what AppendSized wrote.
func (r *Reader) Text() string {
	if rest := r.Rest; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) { // most texts are short
		r.Rest = rest[1+rest[0]:]
		return String(rest[1 : 1+rest[0]])
	}
	n := r.Count()
	text := String(r.Rest[:n])
	r.Rest = r.Rest[n:]
	return text
}

// Value reads what AppendStored wrote.
func (r *Reader) Value() Value {
	if len(r.Rest) < 2 || Kind(r.Rest[0]) > Bad {
		r.Fail()
		return Value{}
	}
	v := Value{kind: Kind(r.Rest[0]), attr: r.Rest[1]}
	if r.Rest = r.Rest[2:]; v.kind > Text {
		v.bits = r.Int()
	}
	if v.kind != List {
		v.text = r.Text()
		return v
	}
	elements := make([]Value, r.Count())
	for i := range elements {
		elements[i] = r.Value()
	}
	return NewList(elements)
}
