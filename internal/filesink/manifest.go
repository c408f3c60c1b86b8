package filesink

import (
	"encoding/json"
	"slices"
	"strings"
)

const (
	// Success is the name of the file that marks an atomic run's output as complete.
	Success = "_SUCCESS"
	// Prefix starts the name of every part.
	Prefix = "part-"

	manifestVersion = 1
)

// A Manifest is the content of a Success file that streamer wrote.
type Manifest struct {
	Version int `json:"streamer"`
	// Parts are in the order of their names.
	Parts []Entry `json:"parts"`
}

// An Entry is one part.
type Entry struct {
	// Name is the part's path below the output, with forward slashes.
	Name    string `json:"name"`
	Records int64  `json:"records"`
}

// ParseManifest reads a Success file. It reports false if another program wrote it.
func ParseManifest(content []byte) (Manifest, bool) {
	var manifest Manifest
	if json.Unmarshal(content, &manifest) != nil || manifest.Version < 1 {
		return Manifest{}, false
	}
	manifest.sort()
	return manifest, true
}

// Lists reports whether the manifest has a part with this Entry.Name.
func (m Manifest) Lists(name string) bool {
	_, found := slices.BinarySearchFunc(m.Parts, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	return found
}

func (m Manifest) sort() {
	slices.SortFunc(m.Parts, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
}

// encodeManifest returns the content of the Success file that lists parts.
func encodeManifest(parts []Entry) []byte {
	manifest := Manifest{Version: manifestVersion, Parts: append([]Entry{}, parts...)}
	manifest.sort()
	content, _ := json.MarshalIndent(manifest, "", "  ") // numbers and strings cannot fail
	return append(content, '\n')
}

// manifest returns the content of the Success file for the commit's parts.
func (c commit[R]) manifest() []byte {
	entries := make([]Entry, len(c.Parts))
	for i, part := range c.Parts {
		entries[i] = part.Entry
	}
	return encodeManifest(entries)
}
