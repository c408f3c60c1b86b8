// Package jsonscan validates JSON and finds the members of objects and the
// elements of arrays, without decoding them.
package jsonscan

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/kernel"
)

// DefaultMaxDepth is how deep arrays and objects may nest unless told otherwise.
const DefaultMaxDepth = 256

// ErrCut reports that the text ends before the value does.
var ErrCut = errors.New("malformed JSON: it ends in the middle of a value")

// A Node is a valid object or array.
type Node struct {
	Text    string
	Members []Member
	// EscapedNames says that some name has a backslash.
	EscapedNames bool
}

// A Member locates a name, without its quotes, and a value in a Node's text.
// An array's elements have empty names.
type Member struct{ NameStart, NameEnd, Start, End uint32 }

// Name returns a member's decoded name.
func (n *Node) Name(m Member) string {
	name := n.Text[m.NameStart:m.NameEnd]
	if n.EscapedNames {
		return string(AppendUnescaped(nil, name))
	}
	return name
}

// Value returns a member's JSON text.
func (n *Node) Value(m Member) string { return n.Text[m.Start:m.End] }

// Find returns the JSON text of the last member with a name, or "".
func (n *Node) Find(name string) string {
	for left := n.Members; len(left) > 0; left = left[:len(left)-1] {
		m := &left[len(left)-1]
		if n.EscapedNames {
			if n.Name(*m) == name {
				return n.Value(*m)
			}
		} else if int(m.NameEnd-m.NameStart) == len(name) && (name == "" || n.Text[m.NameStart] == name[0]) && n.Text[m.NameStart:m.NameEnd] == name {
			return n.Value(*m)
		}
	}
	return ""
}

// stringStops are the bytes at which the reading of a string has to stop and look.
var stringStops = kernel.NewSet(`"\` + kernel.Controls)

// A Parser reads values from one text at a time. The zero value is ready.
type Parser struct {
	// MaxDepth limits nesting; 0 means DefaultMaxDepth.
	MaxDepth int
	// OneLine makes a line break inside a value an error.
	OneLine bool

	text    string
	stops   []uint32 // positions of stringStops in text, then a sentinel
	next    int      // index in stops, at or before the next one ahead
	members []Member
	base    int // where the node starts
	escapes int // seen so far
	node    Node
	err     error
}

// Reset lets the parser reuse the memory of the nodes that it has returned.
func (p *Parser) Reset() { p.members = p.members[:0] }

// Load sets the text to read, and reports whether it is all ASCII. The parser
// does not check that other bytes are UTF-8.
func (p *Parser) Load(text string) (ascii bool) {
	p.text, p.next = text, 0
	p.stops, ascii = stringStops.Positions(p.stops[:0], text)
	p.stops = append(p.stops, math.MaxUint32)
	return ascii
}

// Parse reads a text that is one object or array, with nothing but space around it.
func (p *Parser) Parse(text string) (Node, error) {
	p.Load(text)
	start := p.skip(0)
	node, err := p.Node(start)
	if end := p.skip(start + len(node.Text)); err == nil && end < len(text) {
		p.fail(end, "the end")
		return Node{}, p.err
	}
	return node, err
}

// Node reads the object or array that starts at a position of the loaded text.
func (p *Parser) Node(start int) (Node, error) {
	for p.next > 0 && int(p.stops[p.next-1]) > start {
		p.next--
	}
	for int(p.stops[p.next]) < start {
		p.next++
	}
	first, depth := len(p.members), p.MaxDepth
	if depth == 0 {
		depth = DefaultMaxDepth
	}
	p.base, p.node = start, Node{}
	var end int
	switch p.at(start) {
	case '{':
		end = p.object(start, depth, true)
	case '[':
		end = p.array(start, depth, true)
	default:
		end = p.fail(start, "an object")
	}
	if end < 0 {
		p.members = p.members[:first]
		return Node{}, p.err
	}
	p.node.Text, p.node.Members = p.text[start:end], p.members[first:]
	return p.node, nil
}

// The methods below take the position of a token and return the position after
// it, or -1 with p.err set.

func (p *Parser) at(i int) byte {
	if uint(i) < uint(len(p.text)) {
		return p.text[i]
	}
	return 0
}

func (p *Parser) fail(i int, want string) int {
	switch found, _ := utf8.DecodeRuneInString(p.text[min(i, len(p.text)):]); {
	case i >= len(p.text):
		p.err = ErrCut
	case found == '\n' || found == '\r':
		p.err = fmt.Errorf("malformed JSON: the line ends where %s should be", want)
	default:
		p.err = fmt.Errorf("malformed JSON: %q at byte %d, where %s should be", found, i-p.base+1, want)
	}
	return -1
}

func (p *Parser) tooDeep() int {
	limit := p.MaxDepth
	if limit == 0 {
		limit = DefaultMaxDepth
	}
	p.err = fmt.Errorf("JSON is nested more than %d deep: raise --max-depth", limit)
	return -1
}

func (p *Parser) skip(i int) int {
	for uint(i) < uint(len(p.text)) {
		if c := p.text[i]; c > ' ' || c != ' ' && c != '\t' && (p.OneLine || c != '\n' && c != '\r') {
			break
		}
		i++
	}
	return i
}

func (p *Parser) object(i, depth int, keep bool) int {
	if depth == 0 {
		return p.tooDeep()
	}
	if i = p.skip(i + 1); p.at(i) == '}' {
		return i + 1
	}
	text, stops := p.text, p.stops
	for {
		// Mostly the next two stops are the quotes of a name, and a colon follows at once.
		var nameEnd, start int
		nameStart := i + 1
		if end := plainString(text, stops[p.next:], i); end > 0 && end < len(text) && text[end] == ':' {
			nameEnd, start, p.next = end, end+1, p.next+2
		} else if nameEnd, start = p.name(i); start < 0 {
			return -1
		}
		if p.at(start) <= ' ' {
			start = p.skip(start)
		}
		if i = plainString(text, stops[p.next:], start); i > 0 {
			p.next += 2
		} else if i = p.value(start, depth-1); i < 0 {
			return -1
		}
		if keep {
			base := p.base
			p.members = append(p.members, Member{uint32(nameStart - base), uint32(nameEnd - 1 - base), uint32(start - base), uint32(i - base)})
		}
		if p.at(i) <= ' ' {
			i = p.skip(i)
		}
		switch p.at(i) {
		case ',':
			if i++; p.at(i) <= ' ' {
				i = p.skip(i)
			}
		case '}':
			return i + 1
		default:
			return p.fail(i, "a comma or }")
		}
	}
}

// plainString returns the position after a string at i whose quotes are the first two stops, or 0.
func plainString(text string, stops []uint32, i int) int {
	if len(stops) > 2 && int(stops[0]) == i && text[i] == '"' && text[stops[1]] == '"' {
		return int(stops[1]) + 1
	}
	return 0
}

// name returns the positions after a name and after its colon.
func (p *Parser) name(i int) (end, colon int) {
	if p.at(i) != '"' {
		return 0, p.fail(i, "a quoted name")
	}
	escapes := p.escapes
	if end = p.quoted(i); end < 0 {
		return 0, -1
	}
	p.node.EscapedNames = p.node.EscapedNames || p.escapes != escapes
	if i = p.skip(end); p.at(i) != ':' {
		return 0, p.fail(i, "a colon")
	}
	return end, i + 1
}

func (p *Parser) array(i, depth int, keep bool) int {
	if depth == 0 {
		return p.tooDeep()
	}
	if i = p.skip(i + 1); p.at(i) == ']' {
		return i + 1
	}
	for {
		start := i
		if i = p.value(start, depth-1); i < 0 {
			return -1
		}
		if keep {
			p.members = append(p.members, Member{Start: uint32(start - p.base), End: uint32(i - p.base)})
		}
		switch i = p.skip(i); p.at(i) {
		case ',':
			i = p.skip(i + 1)
		case ']':
			return i + 1
		default:
			return p.fail(i, "a comma or ]")
		}
	}
}

func (p *Parser) value(i, depth int) int {
	switch p.at(i) {
	case '"':
		return p.quoted(i)
	case '{':
		return p.object(i, depth, false)
	case '[':
		return p.array(i, depth, false)
	case 't':
		return p.word(i, "true")
	case 'f':
		return p.word(i, "false")
	case 'n':
		return p.word(i, "null")
	}
	return p.number(i)
}

func (p *Parser) word(i int, word string) int {
	for k := range len(word) {
		if p.at(i+k) != word[k] {
			return p.fail(i+k, word)
		}
	}
	return i + len(word)
}

func (p *Parser) number(i int) int {
	if p.at(i) == '-' {
		i++
	}
	if p.at(i) == '0' {
		i++
	} else if i = p.digits(i, "a value"); i < 0 {
		return -1
	}
	if p.at(i) == '.' {
		if i = p.digits(i+1, "a digit"); i < 0 {
			return -1
		}
	}
	if p.at(i)|0x20 == 'e' {
		if i++; p.at(i) == '+' || p.at(i) == '-' {
			i++
		}
		return p.digits(i, "a digit")
	}
	return i
}

func (p *Parser) digits(start int, want string) int {
	i := start
	for p.at(i)-'0' <= 9 {
		i++
	}
	if i == start {
		return p.fail(i, want)
	}
	return i
}

// quoted jumps from stop to stop, so a string without escapes costs the same
// however long it is.
func (p *Parser) quoted(i int) int {
	stops, next := p.stops, p.next
	for {
		for int(stops[next]) <= i {
			next++
		}
		switch i = int(stops[next]); p.at(i) {
		case '"':
			p.next = next + 1
			return i + 1
		case '\\':
			if i = p.escape(i); i < 0 {
				return -1
			}
		default:
			return p.fail(i, "a closing quote")
		}
	}
}

// escape returns the position of an escape's last byte.
func (p *Parser) escape(i int) int {
	p.escapes++
	if unescaped[p.at(i+1)] != 0 {
		return i + 1
	}
	if p.at(i+1) != 'u' {
		return p.fail(i+1, "an escape")
	}
	for k := i + 2; k < i+6; k++ {
		if c := p.at(k); c-'0' > 9 && c|0x20-'a' > 5 {
			return p.fail(k, "a hexadecimal digit")
		}
	}
	return i + 5
}
