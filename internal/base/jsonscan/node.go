package jsonscan

import "slices"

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
	if n.EscapedNames {
		return n.findEscaped(name)
	}
	text := n.Text
others:
	for left := n.Members; len(left) > 0; left = left[:len(left)-1] {
		m := &left[len(left)-1]
		if int(m.NameEnd-m.NameStart) != len(name) {
			continue
		}
		// Names are short and usually differ in the first byte, so this loop beats ==.
		for k, char := range []byte(text[m.NameStart:m.NameEnd]) {
			if char != name[k] {
				continue others
			}
		}
		return text[m.Start:m.End]
	}
	return ""
}

func (n *Node) findEscaped(name string) string {
	for _, m := range slices.Backward(n.Members) {
		if n.Name(m) == name {
			return n.Value(m)
		}
	}
	return ""
}
