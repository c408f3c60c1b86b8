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
	if n.EscapedNames || name == "" {
		for _, m := range slices.Backward(n.Members) {
			if n.Name(m) == name {
				return n.Value(m)
			}
		}
		return ""
	}
	text, members, size := n.Text, n.Members, uint32(len(name))
	first, last := name[0], name[size-1]
	for i := len(members) - 1; i >= 0; i-- {
		m := &members[i]
		if m.NameEnd-m.NameStart == size && text[m.NameStart] == first && text[m.NameEnd-1] == last && (size <= 2 || text[m.NameStart:m.NameEnd] == name) {
			return text[m.Start:m.End]
		}
	}
	return ""
}
