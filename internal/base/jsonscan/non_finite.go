package jsonscan

import "strings"

// Python writes these words for the numbers that JSON lacks. They are read as null.
var nonFiniteWords = []string{"NaN", "Infinity", "-Infinity"}

// A span is a part of the loaded text.
type span struct{ start, end int }

// notJSON reads one of nonFiniteWords at c, or else fails at the given position.
func (p *Parser) notJSON(c cursor, at int) cursor {
	rest := p.text[min(c.at, len(p.text)):]
	for _, word := range nonFiniteWords {
		if strings.HasPrefix(rest, word) {
			p.nonFinite = append(p.nonFinite, span{c.at, c.at + len(word)})
			return cursor{c.at + len(word), c.stop}
		}
		if strings.HasPrefix(word, rest) {
			return p.fail(len(p.text), word)
		}
	}
	if at > c.at {
		return p.fail(at, "a value")
	}
	return p.misspelled(at)
}

// nullNonFinite gives a node a copy of its text that is valid JSON.
func (p *Parser) nullNonFinite(node *Node) {
	var text strings.Builder
	from, left := p.base, p.nonFinite
	// move returns where a position of the node will be. Positions must come in order.
	move := func(at uint32) uint32 {
		for ; len(left) > 0 && left[0].start < p.base+int(at); left = left[1:] {
			text.WriteString(p.text[from:left[0].start])
			text.WriteString("null")
			from = left[0].end
		}
		return uint32(text.Len() + p.base + int(at) - from)
	}
	for i, m := range node.Members {
		if m.NameEnd > 0 {
			m.NameStart, m.NameEnd = move(m.NameStart), move(m.NameEnd)
		}
		m.Start, m.End = move(m.Start), move(m.End)
		node.Members[i] = m
	}
	text.WriteString(p.text[from:p.End])
	node.Text, p.nonFinite = text.String(), p.nonFinite[:0]
}
