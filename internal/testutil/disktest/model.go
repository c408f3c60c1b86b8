package disktest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A node is a file, which only grows, or a directory.
type node struct {
	content []byte
	synced  int
	entries map[string]*node // nil for a file
}

func newDir() *node { return &node{entries: map[string]*node{}} }

// A link gives a name to a node, or takes it away if the node is nil.
type link struct {
	dir  *node
	name string
	node *node
}

// A change happens as a whole or not at all. It is durable once the directory
// of its first link has been synced, and in no particular order before.
type change struct {
	links   []link
	durable bool
}

func (f *FS) find(name string) *node {
	found := f.root
	for element := range strings.SplitSeq(strings.TrimPrefix(name, f.path), string(filepath.Separator)) {
		if element != "" {
			found = found.entries[element]
		}
	}
	return found
}

func (f *FS) link(name string, to *node) link {
	return link{f.find(filepath.Dir(name)), filepath.Base(name), to}
}

func (f *FS) record(links []link) {
	f.journal = append(f.journal, &change{links: links})
	for _, l := range links {
		l.dir.entries[l.name] = l.node
		if l.node == nil {
			delete(l.dir.entries, l.name)
		}
	}
}

// A Loss is what a crash takes of the changes that were not synced.
type Loss string

// The kinds of loss.
const (
	Nothing       Loss = "nothing" // as when only the process is killed
	Everything    Loss = "everything"
	Content       Loss = "content"
	AllButLastOne Loss = "all but the last change of a name"
)

// Losses lists every Loss.
var Losses = []Loss{Nothing, Everything, Content, AllButLastOne}

// Reboot ends a crash, and rebuilds the directory from what survives the loss.
func (f *FS) Reboot(loss Loss) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stepsLeft, f.failed = 0, false
	if loss == Nothing {
		return nil
	}
	journal := f.journal
	f.journal = nil
	for _, change := range journal {
		for _, l := range change.links {
			clear(l.dir.entries)
		}
	}
	for i, change := range journal {
		if change.durable || loss == Content || loss == AllButLastOne && i == len(journal)-1 {
			f.record(change.links)
			f.journal[len(f.journal)-1].durable = true
		}
	}
	if err := os.RemoveAll(f.path); err != nil {
		return err
	}
	return f.root.restore(f.path)
}

func (n *node) restore(path string) error {
	if n.entries == nil {
		n.content = slices.Clip(n.content[:n.synced])
		return os.WriteFile(path, n.content, 0o666)
	}
	if err := os.Mkdir(path, 0o777); err != nil {
		return err
	}
	for name, entry := range n.entries {
		if err := entry.restore(filepath.Join(path, name)); err != nil {
			return err
		}
	}
	return nil
}
