package spool

import "bytes"

// Held returns the bytes of memory that the writer keeps.
func (w *Writer) Held() int { return cap(w.buffer) }

// Spill frees that memory. The segment is then a blob, however small it stays.
func (w *Writer) Spill() error {
	err := w.spill()
	w.buffer = nil
	return err
}

// Peek returns a segment of what has been written, if all of it is still in
// memory. The writer can go on.
func (w *Writer) Peek() (Segment, bool) {
	if w.blob != nil {
		return Segment{}, false
	}
	return Segment{Inline: bytes.Clone(w.buffer), Size: w.size}, true
}
