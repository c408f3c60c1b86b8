package jsonscan

import (
	"math/bits"

	"github.com/streamer/streamer/internal/kernel"
)

// A cursor is a position in the text, and the index of the first stop from there
// on. The methods here take that of a token, and return the one after it, or else
// one that has failed, with p.err set.
type cursor struct{ at, stop int }

func (c cursor) failed() bool { return c.at < 0 }

// skip passes white space.
func (p *Parser) skip(c cursor) cursor {
	for ; ; c.at++ {
		if char := p.index.padded[c.at]; char != ' ' {
			if char > ' ' || char != '\t' && (p.OneLine || char != '\n' && char != '\r') {
				return c
			}
			c.stop++
		}
	}
}

// object keeps the members only at level 0.
func (p *Parser) object(c cursor, level int) cursor {
	if level == p.depth {
		return p.tooDeep()
	}
	text := p.index.view()
	if c.at++; text.byte(c.at) != '"' {
		switch c = p.skip(c); text.byte(c.at) {
		case '}':
			return cursor{c.at + 1, c.stop}
		case '"':
		default:
			return p.fail(c.at, "a quoted name")
		}
	}
	for {
		// Mostly the next stop closes the name, and a colon follows at once.
		nameStart, nameEnd := c.at+1, text.stop(c.stop+1)
		if text.pair(nameEnd) == '"'|':'<<8 {
			c = cursor{nameEnd + 2, c.stop + 2}
		} else if c, nameEnd = p.name(c); c.failed() {
			return c
		}
		initial := text.byte(c.at)
		if initial <= ' ' {
			c = p.skip(c)
			initial = text.byte(c.at)
		}
		start := c.at
		if initial == '"' && text.byte(text.stop(c.stop+1)) == '"' {
			c = cursor{text.stop(c.stop+1) + 1, c.stop + 2}
		} else if c = p.value(c, initial, level); c.failed() {
			return c
		}
		if base := p.base; level == 0 {
			p.members = append(p.members, Member{uint32(nameStart - base), uint32(nameEnd - base), uint32(start - base), uint32(c.at - base)})
		}
		if text.pair(c.at) == ','|'"'<<8 {
			c.at++
			continue
		}
		switch c = p.skip(c); text.byte(c.at) {
		case '}':
			return cursor{c.at + 1, c.stop}
		case ',':
			if c = p.skip(cursor{c.at + 1, c.stop}); text.byte(c.at) != '"' {
				return p.fail(c.at, "a quoted name")
			}
		default:
			return p.fail(c.at, "a comma or }")
		}
	}
}

// name passes a name and its colon, and returns where its closing quote is.
func (p *Parser) name(from cursor) (c cursor, end int) {
	if c = p.quoted(from); c.failed() {
		return c, 0
	}
	p.escapedNames, end = p.escapedNames || c.stop > from.stop+2, c.at-1
	if c = p.skip(c); p.index.view().byte(c.at) != ':' {
		return p.fail(c.at, "a colon"), 0
	}
	return cursor{c.at + 1, c.stop}, end
}

func (p *Parser) array(c cursor, level int) cursor {
	if level == p.depth {
		return p.tooDeep()
	}
	text := p.index.view()
	if c = p.skip(cursor{c.at + 1, c.stop}); text.byte(c.at) == ']' {
		return cursor{c.at + 1, c.stop}
	}
	for {
		start := c.at
		if c = p.value(c, text.byte(start), level); c.failed() {
			return c
		}
		if level == 0 {
			p.members = append(p.members, Member{Start: uint32(start - p.base), End: uint32(c.at - p.base)})
		}
		switch c = p.skip(c); text.byte(c.at) {
		case ']':
			return cursor{c.at + 1, c.stop}
		case ',':
			c = p.skip(cursor{c.at + 1, c.stop})
		default:
			return p.fail(c.at, "a comma or ]")
		}
	}
}

func (p *Parser) value(c cursor, initial byte, level int) cursor {
	text, at := p.index.view(), c.at
	switch {
	case initial == '"':
		return p.quoted(c)
	case initial == '-':
		at++
	case initial <= '9':
	case initial == '{':
		return p.object(c, level+1)
	case initial == '[':
		return p.array(c, level+1)
	case initial == 't':
		return p.word(c, "true")
	case initial == 'f':
		return p.word(c, "false")
	case initial == 'n':
		return p.word(c, "null")
	}
	end := at + 1
	if text.byte(at) != '0' {
		if end = afterDigits(text, at); end == at {
			return p.fail(at, "a value")
		}
	}
	if at = end + 1; text.byte(end) == '.' {
		if end = afterDigits(text, at); end == at {
			return p.fail(at, "a digit")
		}
	}
	if at = end + 1; text.byte(end)|0x20 == 'e' {
		if sign := text.byte(at); sign == '+' || sign == '-' {
			at++
		}
		if end = afterDigits(text, at); end == at {
			return p.fail(at, "a digit")
		}
	}
	return cursor{end, c.stop}
}

// afterDigits counts eight at a time, as a branch on their number could not be predicted.
func afterDigits(text view, at int) int {
	const ones = 0x0101010101010101
	for ; ; at += 8 {
		values := text.word(at) ^ '0'*ones
		if others := (values + 0x76*ones | values) & (0x80 * ones); others != 0 {
			return at + bits.TrailingZeros64(others)>>3
		}
	}
}

func (p *Parser) word(c cursor, word string) cursor {
	for i := range len(word) {
		if p.index.view().byte(c.at+i) != word[i] {
			return p.fail(c.at+i, word)
		}
	}
	return cursor{c.at + len(word), c.stop}
}

// quoted jumps from stop to stop, so a string without escapes costs the same
// however long it is.
func (p *Parser) quoted(c cursor) cursor {
	text := p.index.view()
	for stop := c.stop + 1; ; stop++ {
		at := text.stop(stop)
		switch text.byte(at) {
		case '"':
			return cursor{at + 1, stop + 1}
		case '\\':
		default:
			return p.fail(at, "a closing quote")
		}
		switch escaped := text.byte(at + 1); {
		case escaped == '"' || escaped == '\\':
			stop++
		case escaped == 'u':
			for i := at + 2; i < at+6; i++ {
				if !hexDigits.Has(text.byte(i)) {
					return p.fail(i, "a hexadecimal digit")
				}
			}
		case unescaped[escaped] == 0:
			return p.fail(at+1, "an escape")
		}
	}
}

var hexDigits = kernel.NewSet("0123456789abcdefABCDEF")
