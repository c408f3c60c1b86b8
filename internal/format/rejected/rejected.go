// Package rejected is the stored form of a bad record: a line of JSON, as codec.Rejects writes it.
package rejected

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
)

// version is that of the member "redo". Lines of the first release lack that member.
const version = 1

// A trail is the member "redo". The names and meanings of its members must never change.
type trail struct {
	Version  int             `json:"version"`
	State    string          `json:"state"`
	Round    int             `json:"round"`
	Dialect  json.RawMessage `json:"dialect,omitempty"`
	Unread   bool            `json:"unread,omitempty"`
	Folders  []flow.Field    `json:"folders,omitempty"`
	Modified time.Time       `json:"modified,omitzero"`
	Input    string          `json:"input,omitempty"`
	Elements []int           `json:"elements,omitempty"`
	Passed   []string        `json:"passed,omitempty"`
	Output   string          `json:"output,omitempty"`
}

// Trail returns the member "redo" of a reject.
func Trail(reject flow.Reject) string {
	t := reject.Trail
	stored := trail{
		Version: version, State: t.State, Round: t.Round, Dialect: json.RawMessage(t.Dialect), Unread: t.Unread,
		Input: t.Input, Elements: t.Elements, Passed: t.Passed, Output: t.Output,
	}
	if reject.File != nil && t.Dialect != "" {
		stored.Folders, stored.Modified = reject.File.Fields, reject.File.Modified.UTC().Truncate(time.Second)
	}
	text, _ := json.Marshal(stored) // the dialect is JSON
	return string(text)
}

// Parse reads a line back. Its Trail is zero if it has no member "redo".
func Parse(line []byte) (flow.Reject, error) {
	var stored struct {
		File, Cause  *string
		Line, Offset int64
		Record       string
		Exact        []byte `json:"record_base64"`
		WholeFile    bool   `json:"whole_file"`
		Redo         trail
	}
	if err := json.Unmarshal(line, &stored); err != nil {
		return flow.Reject{}, err
	}
	t := stored.Redo
	switch {
	case stored.Cause == nil:
		return flow.Reject{}, errors.New(`it has no "cause"`)
	case t.Version > version:
		return flow.Reject{}, errors.New("a newer streamer has written it")
	case t.Dialect != nil:
		if err := format.CheckDialect(string(t.Dialect)); err != nil {
			return flow.Reject{}, fmt.Errorf(`its "dialect" is damaged: %w`, err)
		}
	}
	reject := flow.Reject{
		Origin: flow.Origin{Line: stored.Line, Offset: stored.Offset}, Cause: errors.New(*stored.Cause), Record: []byte(stored.Record), WholeFile: stored.WholeFile,
		Trail: flow.Trail{
			State: t.State, Round: t.Round, Dialect: string(t.Dialect), Unread: t.Unread, Input: t.Input, Elements: t.Elements, Passed: t.Passed, Output: t.Output,
		},
	}
	// If the two differ, someone has mended the text.
	if stored.Exact != nil && bytes.Equal(bytes.ToValidUTF8(stored.Exact, []byte("\ufffd")), reject.Record) {
		reject.Record = stored.Exact
	}
	if stored.File != nil {
		reject.File = &flow.File{Path: *stored.File, Fields: t.Folders, Modified: t.Modified}
	}
	return reject, nil
}
