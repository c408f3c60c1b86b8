package jsonscan

import (
	"math/bits"

	"github.com/streamer/streamer/internal/base/simd"
)

// A cursor is a position in the text, and the index of the first stop at or after it. Each
// method in this file takes the cursor of a token and returns the cursor after it. On an
// error it sets p.err and returns a cursor that has failed.
type cursor struct{ at, stop int }

func (c cursor) failed() bool { return c.at < 0 }

// skip skips white space.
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

// object reads an object. It records the members only at level 0, the outermost value.
func (p *Parser) object(c cursor, level int) cursor {
	if level == p.depth {
		return p.tooDeep()
	}
	text := p.index.view()
	c.at++
	if text.Byte(c.at) != '"' {
		c = p.skip(c)
		switch text.Byte(c.at) {
		case '}':
			return cursor{c.at + 1, c.stop}
		case '"':
		default:
			return p.fail(c.at, "a quoted name")
		}
	}
	for {
		// Fast path: the next stop closes the name, and a colon follows directly.
		nameStart, nameEnd := c.at+1, text.stop(c.stop+1)
		if text.Uint16(nameEnd) == '"'|':'<<8 {
			c = cursor{nameEnd + 2, c.stop + 2}
			if text.Byte(c.at) == ' ' {
				c.at++
			}
		} else {
			c, nameEnd = p.name(c)
			if c.failed() {
				return c
			}
		}
		if text.Byte(c.at) <= ' ' {
			c = p.skip(c)
		}
		start := c.at
		if text.atPlainString(c) {
			c = text.afterPlainString(c)
		} else {
			c = p.value(c, level)
			if c.failed() {
				return c
			}
		}
		if base := p.base; level == 0 {
			p.members = append(p.members, Member{uint32(nameStart - base), uint32(nameEnd - base), uint32(start - base), uint32(c.at - base)})
		}
		// Fast paths: a comma and the next name, with or without a space, or the closing brace.
		switch following := text.Uint64(c.at); {
		case uint16(following) == ','|'"'<<8:
			c.at++
			continue
		case following&0xffffff == ','|' '<<8|'"'<<16:
			c.at += 2
			continue
		case byte(following) == '}':
			return cursor{c.at + 1, c.stop}
		}
		c = p.skip(c)
		switch text.Byte(c.at) {
		case '}':
			return cursor{c.at + 1, c.stop}
		case ',':
			c = p.skip(cursor{c.at + 1, c.stop})
			if text.Byte(c.at) != '"' {
				return p.fail(c.at, "a quoted name")
			}
		default:
			return p.fail(c.at, "a comma or }")
		}
	}
}

// atPlainString reports whether a string without escapes starts at c.
func (v view) atPlainString(c cursor) bool {
	return v.Byte(c.at) == '"' && v.Byte(v.stop(c.stop+1)) == '"'
}

func (v view) afterPlainString(c cursor) cursor { return cursor{v.stop(c.stop+1) + 1, c.stop + 2} }

// name is the general path for a member's name and colon. end is the position of the
// closing quote.
func (p *Parser) name(from cursor) (c cursor, end int) {
	c = p.quoted(from)
	if c.failed() {
		return c, 0
	}
	p.escapedNames, end = p.escapedNames || c.stop > from.stop+2, c.at-1
	c = p.skip(c)
	if p.index.view().Byte(c.at) != ':' {
		return p.fail(c.at, "a colon"), 0
	}
	return cursor{c.at + 1, c.stop}, end
}

func (p *Parser) array(c cursor, level int) cursor {
	if level == p.depth {
		return p.tooDeep()
	}
	text := p.index.view()
	c = p.skip(cursor{c.at + 1, c.stop})
	if text.Byte(c.at) == ']' {
		return cursor{c.at + 1, c.stop}
	}
	for {
		start := c.at
		if text.atPlainString(c) {
			c = text.afterPlainString(c)
		} else {
			c = p.value(c, level)
			if c.failed() {
				return c
			}
		}
		if level == 0 {
			p.members = append(p.members, Member{Start: uint32(start - p.base), End: uint32(c.at - p.base)})
		}
		c = p.skip(c)
		switch text.Byte(c.at) {
		case ']':
			return cursor{c.at + 1, c.stop}
		case ',':
			c = p.skip(cursor{c.at + 1, c.stop})
		default:
			return p.fail(c.at, "a comma or ]")
		}
	}
}

func (p *Parser) value(c cursor, level int) cursor {
	text, at := p.index.view(), c.at
	switch initial := text.Byte(at); {
	case initial == '"': // the callers have read those without escapes
		if level == 0 {
			p.escaped |= MemberBit(len(p.members) - p.first)
		}
		return p.quoted(c)
	case initial == '-':
		at++
	case initial <= '9':
	case initial == '{':
		return p.object(c, level+1)
	case initial == '[':
		return p.array(c, level+1)
	case uint32(text.Uint64(at)) == 't'|'r'<<8|'u'<<16|'e'<<24, uint32(text.Uint64(at)) == 'n'|'u'<<8|'l'<<16|'l'<<24:
		return cursor{at + 4, c.stop}
	case initial == 'f' && uint32(text.Uint64(at+1)) == 'a'|'l'<<8|'s'<<16|'e'<<24:
		return cursor{at + 5, c.stop}
	default:
		return p.notJSON(c, at)
	}
	end := at + 1
	if text.Byte(at) != '0' {
		end = afterDigits(text, at)
		if end == at {
			return p.notJSON(c, at)
		}
	}
	at = end + 1
	if text.Byte(end) == '.' {
		end = afterDigits(text, at)
		if end == at {
			return p.fail(at, "a digit")
		}
	}
	at = end + 1
	if text.Byte(end)|0x20 == 'e' {
		if sign := text.Byte(at); sign == '+' || sign == '-' {
			at++
		}
		end = afterDigits(text, at)
		if end == at {
			return p.fail(at, "a digit")
		}
	}
	return cursor{end, c.stop}
}

// afterDigits returns the position after a run of digits. It tests eight bytes at a time,
// because the processor could not predict the end of a byte-wise loop.
func afterDigits(text view, at int) int {
	const ones = 0x0101010101010101
	for ; ; at += 8 {
		values := text.Uint64(at) ^ '0'*ones
		if others := (values + 0x76*ones | values) & (0x80 * ones); others != 0 {
			return at + bits.TrailingZeros64(others)>>3
		}
	}
}

// misspelled reports an error at the first byte that does not fit true, false or null.
func (p *Parser) misspelled(at int) cursor {
	for _, word := range []string{"true", "false", "null"} {
		same := 0
		for p.index.padded[at+same] == word[same] {
			same++
		}
		if same > 0 {
			return p.fail(at+same, word)
		}
	}
	return p.fail(at, "a value")
}

// quoted reads a string. It jumps from stop to stop, so a string without escapes costs the
// same however long it is.
func (p *Parser) quoted(c cursor) cursor {
	text := p.index.view()
	for stop := c.stop + 1; ; stop++ {
		at := text.stop(stop)
		switch text.Byte(at) {
		case '"':
			return cursor{at + 1, stop + 1}
		case '\\':
		default:
			return p.fail(at, "a closing quote")
		}
		switch escaped := text.Byte(at + 1); {
		case escaped == '"' || escaped == '\\':
			stop++
		case escaped == 'u':
			for i := at + 2; i < at+6; i++ {
				if !hexDigits.Has(text.Byte(i)) {
					return p.fail(i, "a hexadecimal digit")
				}
			}
		case unescaped[escaped] == 0:
			return p.fail(at+1, "an escape")
		}
	}
}

var hexDigits = simd.NewSet("0123456789abcdefABCDEF")
