package keys

import (
	"encoding/binary"

	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// Append adds a key as Key has returned it, without looking for it. The table is then only a list:
// it must not be searched or added to in another way.
func (t *Table) Append(key record.Value) uint32 {
	var e entry
	switch text := key.Text(); {
	case key.IsNull():
		e[inline] = nullMark
	case len(text) > inline:
		binary.LittleEndian.PutUint64(e[8:], longMark<<56|uint64(len(t.long)))
		t.long = append(binary.LittleEndian.AppendUint32(hugepage.Grow(t.long, 4+len(text)), uint32(len(text))), text...)
	default:
		e[inline] = byte(copy(e[:], text))
	}
	t.entries = append(hugepage.Grow(t.entries, 1), e)
	return uint32(len(t.entries) - 1)
}

// Bytes returns a key, as Key has returned it, as bytes that must not be changed. A null is a zero
// byte, and a text that starts with one gets another.
func Bytes(key record.Value) []byte {
	if text := key.Text(); key.IsNull() || text != "" && text[0] == 0 {
		return append([]byte{0}, text...)
	}
	return unchecked.Bytes(key.Text())
}

// FromBytes undoes Bytes. The key points into data.
func FromBytes(data []byte) record.Value {
	if len(data) > 0 && data[0] == 0 {
		if len(data) == 1 {
			return record.Value{}
		}
		data = data[1:]
	}
	return record.NewText(unchecked.String(data), 0)
}
