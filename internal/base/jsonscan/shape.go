package jsonscan

import (
	"math"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// Shapes gives a run of nodes that have the same names the same Node.Shape. Most objects have
// the names of the one before them, so a member need be searched for only once. The zero
// value is ready.
type Shapes struct {
	shape uint32
	names []nameHead
	tails []byte // what follows the heads of long names
}

// A nameHead is the length of a name and its first eight bytes.
type nameHead struct {
	head, mask uint64
	length     uint32
}

// Assign sets the Shape of an object.
func (s *Shapes) Assign(object *Node) {
	if s.shape == 0 || !s.matches(object) {
		s.learn(object)
	}
	object.Shape = s.shape
}

func (s *Shapes) matches(object *Node) bool {
	if len(object.Members) != len(s.names) {
		return false
	}
	tails, differs := s.tails, uint64(0)
	for i, m := range object.Members {
		name := &s.names[i]
		if m.NameEnd-m.NameStart != name.length {
			return false
		}
		differs |= headOf(object.Text, m.NameStart)&name.mask ^ name.head
		if name.length > 8 {
			tail := object.Text[m.NameStart+8 : m.NameEnd]
			if tail != unchecked.String(tails[:len(tail)]) {
				return false
			}
			tails = tails[len(tail):]
		}
	}
	return differs == 0
}

func (s *Shapes) learn(object *Node) {
	s.shape, s.names, s.tails = s.shape%math.MaxUint32+1, s.names[:0], s.tails[:0]
	for _, m := range object.Members {
		length := m.NameEnd - m.NameStart
		mask := uint64(1)<<(8*min(length, 8)) - 1
		s.names = append(s.names, nameHead{headOf(object.Text, m.NameStart) & mask, mask, length})
		if length > 8 {
			s.tails = append(s.tails, object.Text[m.NameStart+8:m.NameEnd]...)
		}
	}
}

// headOf returns the eight bytes of a text from a position on. Those past its end are zero.
func headOf(text string, at uint32) (head uint64) {
	if int(at)+8 <= len(text) {
		return unchecked.TextOf(text).Uint64(int(at))
	}
	return shortHead(text[at:])
}

func shortHead(text string) (head uint64) {
	for i := range len(text) {
		head |= uint64(text[i]) << (8 * i)
	}
	return head
}

// HasNamesOf reports whether an object is known to have the same names as another, in the same
// order. Their shapes must come from one Shapes.
func (n *Node) HasNamesOf(other *Node) bool { return n.Shape == other.Shape && n.Shape != 0 }
