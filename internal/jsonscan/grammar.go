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

func byteAt(text string, at int) byte {
	if uint(at) < uint(len(text)) {
		return text[at]
	}
	return 0
}

// skip passes white space.
func (p *Parser) skip(c cursor) cursor {
	for ; uint(c.at) < uint(len(p.text)); c.at++ {
		if char := p.text[c.at]; char != ' ' {
			if char > ' ' || char != '\t' && (p.OneLine || char != '\n' && char != '\r') {
				break
			}
			c.stop++
		}
	}
	return c
}

// object keeps the members only at level 0.
func (p *Parser) object(c cursor, level int) cursor {
	if level == p.depth {
		return p.tooDeep()
	}
	text, stops := p.text, p.stops
	if c.at++; byteAt(text, c.at) != '"' {
		switch c = p.skip(c); byteAt(text, c.at) {
		case '}':
			return cursor{c.at + 1, c.stop}
		case '"':
		default:
			return p.fail(c.at, "a quoted name")
		}
	}
	for {
		// Mostly the next stop closes the name, and a colon follows at once.
		nameStart, nameEnd := c.at+1, int(stops[c.stop+1])
		if nameEnd+1 < len(text) && kernel.Load16(text, nameEnd) == '"'|':'<<8 {
			c = cursor{nameEnd + 2, c.stop + 2}
		} else if c, nameEnd = p.name(c); c.failed() {
			return c
		}
		initial := byteAt(text, c.at)
		if initial <= ' ' {
			c = p.skip(c)
			initial = byteAt(text, c.at)
		}
		start := c.at
		if initial == '"' && byteAt(text, int(stops[c.stop+1])) == '"' {
			c = cursor{int(stops[c.stop+1]) + 1, c.stop + 2}
		} else if c = p.value(c, initial, level); c.failed() {
			return c
		}
		if base := p.base; level == 0 {
			p.members = append(p.members, Member{uint32(nameStart - base), uint32(nameEnd - base), uint32(start - base), uint32(c.at - base)})
		}
		if c.at+1 < len(text) && kernel.Load16(text, c.at) == ','|'"'<<8 {
			c.at++
			continue
		}
		switch c = p.skip(c); byteAt(text, c.at) {
		case '}':
			return cursor{c.at + 1, c.stop}
		case ',':
			if c = p.skip(cursor{c.at + 1, c.stop}); byteAt(text, c.at) != '"' {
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
	if c = p.skip(c); byteAt(p.text, c.at) != ':' {
		return p.fail(c.at, "a colon"), 0
	}
	return cursor{c.at + 1, c.stop}, end
}

func (p *Parser) array(c cursor, level int) cursor {
	if level == p.depth {
		return p.tooDeep()
	}
	text := p.text
	if c = p.skip(cursor{c.at + 1, c.stop}); byteAt(text, c.at) == ']' {
		return cursor{c.at + 1, c.stop}
	}
	for {
		start := c.at
		if c = p.value(c, byteAt(text, start), level); c.failed() {
			return c
		}
		if level == 0 {
			p.members = append(p.members, Member{Start: uint32(start - p.base), End: uint32(c.at - p.base)})
		}
		switch c = p.skip(c); byteAt(text, c.at) {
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
	text, at := p.text, c.at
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
	if byteAt(text, at) != '0' {
		if end = afterDigits(text, at); end == at {
			return p.fail(at, "a value")
		}
	}
	if at = end + 1; byteAt(text, end) == '.' {
		if end = afterDigits(text, at); end == at {
			return p.fail(at, "a digit")
		}
	}
	if at = end + 1; byteAt(text, end)|0x20 == 'e' {
		if sign := byteAt(text, at); sign == '+' || sign == '-' {
			at++
		}
		if end = afterDigits(text, at); end == at {
			return p.fail(at, "a digit")
		}
	}
	return cursor{end, c.stop}
}

// afterDigits counts eight at a time, as a branch on their number could not be predicted.
func afterDigits(text string, at int) int {
	const ones = 0x0101010101010101
	for ; at+8 <= len(text); at += 8 {
		values := kernel.Load64(text, at) ^ '0'*ones
		if others := (values + 0x76*ones | values) & (0x80 * ones); others != 0 {
			return at + bits.TrailingZeros64(others)>>3
		}
	}
	for byteAt(text, at)-'0' <= 9 {
		at++
	}
	return at
}

func (p *Parser) word(c cursor, word string) cursor {
	for i := range len(word) {
		if byteAt(p.text, c.at+i) != word[i] {
			return p.fail(c.at+i, word)
		}
	}
	return cursor{c.at + len(word), c.stop}
}

// quoted jumps from stop to stop, so a string without escapes costs the same
// however long it is.
func (p *Parser) quoted(c cursor) cursor {
	text, stops := p.text, p.stops
	for stop := c.stop + 1; ; stop++ {
		at := int(stops[stop])
		switch byteAt(text, at) {
		case '"':
			return cursor{at + 1, stop + 1}
		case '\\':
		default:
			return p.fail(at, "a closing quote")
		}
		switch escaped := byteAt(text, at+1); {
		case escaped == '"' || escaped == '\\':
			stop++
		case escaped == 'u':
			for i := at + 2; i < at+6; i++ {
				if !hexDigits.Has(byteAt(text, i)) {
					return p.fail(i, "a hexadecimal digit")
				}
			}
		case unescaped[escaped] == 0:
			return p.fail(at+1, "an escape")
		}
	}
}

var hexDigits = kernel.NewSet("0123456789abcdefABCDEF")
