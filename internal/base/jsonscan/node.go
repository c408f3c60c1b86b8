package jsonscan

import "slices"

// A Node is a valid object or array.
type Node struct {
	Text    string
	Members []Member
	// Escaped has the MemberBit of each member whose value is a string with escapes.
	Escaped uint32
	shape   uint32 // 0 if it is not known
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

// IsArray reports whether the node is an array.
func (n *Node) IsArray() bool { return n.Text != "" && n.Text[0] == '[' }

// MemberBit returns the bit for a member's index in Node.Escaped. Late members share one.
func MemberBit(index int) uint32 { return 1 << min(uint(index), 31) }

// Find returns the JSON text of the last member with a name, or "".
func (n *Node) Find(name string) string {
	if k := n.Index(name); k >= 0 {
		return n.Value(n.Members[k])
	}
	return ""
}

// Index returns the index of the last member with a name, or -1.
func (n *Node) Index(name string) int {
	if n.EscapedNames {
		return n.indexEscaped(name)
	}
	text := n.Text
others:
	for k, m := range slices.Backward(n.Members) {
		if int(m.NameEnd-m.NameStart) != len(name) {
			continue
		}
		// Names are short and usually differ in the first byte, so this loop beats ==.
		for i, char := range []byte(text[m.NameStart:m.NameEnd]) {
			if char != name[i] {
				continue others
			}
		}
		return k
	}
	return -1
}

func (n *Node) indexEscaped(name string) int {
	for k, m := range slices.Backward(n.Members) {
		if n.Name(m) == name {
			return k
		}
	}
	return -1
}
