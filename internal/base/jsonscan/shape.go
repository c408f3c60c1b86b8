package jsonscan

import "math"

// A shape is the names of the last object that a parser has read. Most objects have the names of
// the one before them, so that a member need be searched for only once.
type shape struct {
	number uint32
	heads  []nameHead
	long   []int  // the indexes of the names that are longer than a head
	tails  []byte // the rest of those
}

// A nameHead is the first 16 bytes of a name with its closing quote, and a mask for those.
type nameHead struct{ low, high, lowMask, highMask uint64 }

const headSize = 16

// HasNamesOf reports whether an object is known to have the same names as another from the same
// parser, in the same order.
func (n *Node) HasNamesOf(other *Node) bool { return n.shape == other.shape && n.shape != 0 }

// shapeOf returns the number of the shape of the object that has just been read.
func (p *Parser) shapeOf(members []Member) uint32 {
	if !p.keepsShape(members) {
		p.learnShape(members)
	}
	return p.shape.number
}

func (p *Parser) keepsShape(members []Member) bool {
	if len(members) != len(p.shape.heads) {
		return false
	}
	text, heads, differs := p.index.view(), p.shape.heads[:len(members)], uint64(0)
	for i := range heads {
		at, want := p.base+int(members[i].NameStart), &heads[i]
		differs |= (text.Uint64(at)^want.low)&want.lowMask | (text.Uint64(at+8)^want.high)&want.highMask
	}
	if differs != 0 {
		return false
	}
	tails := p.shape.tails
	for _, i := range p.shape.long {
		tail := p.tail(members[i])
		if len(tail) > len(tails) || string(tail) != string(tails[:len(tail)]) {
			return false
		}
		tails = tails[len(tail):]
	}
	return true
}

// tail returns what follows a long name's head, up to its closing quote.
func (p *Parser) tail(m Member) []byte {
	return p.index.padded[p.base+int(m.NameStart)+headSize : p.base+int(m.NameEnd)+1]
}

func (p *Parser) learnShape(members []Member) {
	s, text := &p.shape, p.index.view()
	s.number, s.heads, s.long, s.tails = s.number%math.MaxUint32+1, s.heads[:0], s.long[:0], s.tails[:0]
	mask := func(bytes int) uint64 { return 1<<(8*min(max(bytes, 0), 8)) - 1 }
	for i, m := range members {
		at, size := p.base+int(m.NameStart), int(m.NameEnd-m.NameStart)+1
		s.heads = append(s.heads, nameHead{text.Uint64(at), text.Uint64(at + 8), mask(size), mask(size - 8)})
		if size > headSize {
			s.long, s.tails = append(s.long, i), append(s.tails, p.tail(m)...)
		}
	}
}
