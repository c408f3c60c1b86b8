// Package jsonscan validates JSON and finds the members of objects and the
// elements of arrays, without decoding them.
package jsonscan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// DefaultMaxDepth is how deep arrays and objects may nest unless told otherwise.
const DefaultMaxDepth = 256

// ErrCut reports that the text ends before the value does.
var ErrCut = errors.New("malformed JSON: it ends in the middle of a value")

// ErrTooDeep reports nesting past Parser.MaxDepth.
var ErrTooDeep = errors.New("JSON is nested")

// A Parser reads values from one text at a time. The zero value is ready.
type Parser struct {
	// MaxDepth limits nesting; 0 means DefaultMaxDepth.
	MaxDepth int
	// OneLine makes a line break inside a value an error.
	OneLine bool
	// Shapes makes Node.HasNamesOf work, at a small cost.
	Shapes bool
	// End is where the node that was read last ends in the text.
	End int

	text    string
	index   index
	next    int // an index into the stops, near the end of the previous node
	members []Member
	shape   shape

	// These describe the node that is being read.
	base, depth  int // its start in text, and the nesting limit
	first        int // the index of its first member
	escaped      uint32
	escapedNames bool
	nonFinite    []span
	err          error
}

// Reset lets the parser reuse the memory of the nodes that it has returned.
func (p *Parser) Reset() { p.members = p.members[:0] }

// Load sets the text to read, and reports whether it is all ASCII. The parser
// does not check that other bytes are UTF-8.
func (p *Parser) Load(text string) (ascii bool) {
	p.text, p.next = text, 0
	return p.index.load(text)
}

// Parse reads a text that is one object or array, with nothing but space around it.
func (p *Parser) Parse(text string) (node Node, err error) {
	p.Load(text)
	start := p.skip(cursor{}).at
	if err := p.Read(&node, start); err != nil {
		return Node{}, err
	}
	if end := p.skip(cursor{at: p.End}).at; end < len(text) {
		p.fail(end, "the end")
		return Node{}, p.err
	}
	return node, nil
}

// Window is how much text is best loaded at a time: its index then stays in the L1 cache.
const Window = 8 << 10

// ParseAll sets nodes to those of texts that start as an object or array does, which must be valid
// at any depth. The other nodes become zero. It is much faster than Parse for each.
func (p *Parser) ParseAll(nodes []Node, texts []string) {
	p.MaxDepth, p.Shapes = math.MaxInt, true
	for len(texts) > 0 {
		n := 0
		for p.index.padded = p.index.padded[:0]; n < len(texts) && len(p.index.padded) < Window; n++ {
			if IsNested(texts[n]) {
				p.index.padded = unchecked.Append(p.index.padded, texts[n])
			}
		}
		p.text, p.next = unchecked.String(p.index.padded), 0
		p.index.finish()
		at := 0
		for i, text := range texts[:n] {
			node := &nodes[i]
			if !IsNested(text) {
				*node = Node{}
				continue
			}
			_ = p.Read(node, at)
			node.Text, at = text, at+len(text)
		}
		nodes, texts = nodes[n:], texts[n:]
	}
}

// IsNested reports whether the text of a valid value is that of an object or array.
func IsNested(text string) bool { return text != "" && text[0]|0x20 == '{' }

// Read sets node to the object or array that starts at a position of the loaded text.
func (p *Parser) Read(node *Node, start int) error {
	stops, next := p.index.stops, p.next
	for next > 0 && int(stops[next-1]) >= start {
		next--
	}
	for int(stops[next]) < start {
		next++
	}
	first := len(p.members)
	p.base, p.depth, p.first, p.escaped, p.escapedNames = start, cmp.Or(p.MaxDepth, DefaultMaxDepth), first, 0, false
	var end cursor
	switch p.index.padded[start] {
	case '{':
		end = p.object(cursor{start, next}, 0)
	case '[':
		end = p.array(cursor{start, next}, 0)
	default:
		end = p.fail(start, "an object")
	}
	if end.failed() {
		p.members, p.next, p.nonFinite = p.members[:first], next, p.nonFinite[:0]
		return p.err
	}
	p.next, p.End = end.stop, end.at
	node.Text, node.Members, node.Escaped, node.EscapedNames, node.shape = p.text[start:end.at], p.members[first:], p.escaped, p.escapedNames, 0
	if p.Shapes && node.Text[0] == '{' {
		node.shape = p.shapeOf(node.Members)
	}
	if len(p.nonFinite) > 0 {
		p.nullNonFinite(node)
	}
	return nil
}

func (p *Parser) fail(at int, want string) cursor {
	switch found, _ := utf8.DecodeRuneInString(p.text[min(at, len(p.text)):]); {
	case at >= len(p.text):
		p.err = ErrCut
	case found == '\n' || found == '\r':
		p.err = fmt.Errorf("malformed JSON: the line ends where %s should be", want)
	default:
		p.err = fmt.Errorf("malformed JSON: %q at byte %d, where %s should be", found, at-p.base+1, want)
	}
	return cursor{at: -1}
}

func (p *Parser) tooDeep() cursor {
	p.err = option.Errorf("%w more than %d deep: raise --max-depth", ErrTooDeep, p.depth)
	return cursor{at: -1}
}
