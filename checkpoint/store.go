// Package checkpoint keeps a pipeline's progress: source offsets, operator
// state and the intents of its sinks, saved together in one atomic step.
package checkpoint

import (
	"context"
	"errors"
	"io"

	"github.com/streamer/streamer/internal/base/option"
)

// Version is the format of stored state. A store refuses a higher one.
const Version = 1

var (
	// ErrLocked reports that another process has the state open.
	ErrLocked = errors.New("another process is using this state")
	// ErrFenced reports that a later owner has taken the state over.
	ErrFenced = errors.New("another process has taken this state over")
	// ErrDamaged reports that the state is not what was saved.
	ErrDamaged = option.Error("it is damaged: restore it from a backup, or start again with a new --state and output")
)

// A Store is a set of named key-value tables, plus blobs for pending output.
// Its methods may be called concurrently, but Saves never overlap.
//
// Open returns a store in a local directory, and package nats has one in JetStream.
// Package storetest checks a new implementation.
type Store interface {
	// Owner identifies the state, and this opening of it.
	Owner() Owner
	// Capabilities declares what else the store offers. A store that wraps another
	// must return the capabilities of that one, as it does if it embeds it.
	Capabilities() Capabilities
	// Get returns a key's value, or nil if there is none.
	Get(ctx context.Context, table, key string) ([]byte, error)
	// Scan visits a table in key order. value is valid only during the call.
	Scan(ctx context.Context, table string, visit func(key string, value []byte) error) error
	// Save applies all of delta durably, or none of it.
	Save(ctx context.Context, delta Delta) error
	Blobs() Blobs
	Close() error
}

// Capabilities are what only some stores offer. Each field may be left zero.
type Capabilities struct {
	// Confirm returns ErrFenced if another process has taken the state over. A sink
	// calls it just before it makes output visible, possibly during a Save. A store
	// must set it unless it locks other processes out with ErrLocked.
	Confirm func(context.Context) error
	// Dir is the local directory that holds the state. With it, a source recognizes
	// input that was moved or copied together with the state.
	Dir string
	// Agree is set if several lanes write the same outputs. For each name in proposals,
	// it returns the first value that any lane proposed under the same topic.
	Agree func(ctx context.Context, topic string, proposals map[string][]byte) (map[string][]byte, error)
}

// Blobs holds immutable byte strings that are too large for a table.
// Names consist of ASCII letters, digits and hyphens.
type Blobs interface {
	// Create starts a blob, which is durable once Close has returned nil.
	Create(ctx context.Context, name string) (io.WriteCloser, error)
	// Open fails with fs.ErrNotExist if there is no such blob.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// Delete removes a blob. A missing blob is no error.
	Delete(ctx context.Context, name string) error
	List(ctx context.Context) ([]string, error)
}

// A Delta is what changed since the previous save, by table.
type Delta map[string]*Changes

// Changes is the part of a Delta that concerns one table.
type Changes struct {
	// Clear empties the table before Values are applied.
	Clear bool
	// Values maps a key to its new value, or to nil if it is deleted.
	Values map[string][]byte
}

// Put sets a key, which must be 1 to 32,768 bytes long. The delta keeps value.
func (d Delta) Put(table, key string, value []byte) {
	if value == nil {
		value = []byte{}
	}
	d.changes(table).Values[key] = value
}

// Delete removes a key.
func (d Delta) Delete(table, key string) { d.changes(table).Values[key] = nil }

// Clear removes every key of a table, including those put so far.
func (d Delta) Clear(table string) {
	d[table] = &Changes{Clear: true, Values: map[string][]byte{}}
}

func (d Delta) changes(table string) *Changes {
	if d[table] == nil {
		d[table] = &Changes{Values: map[string][]byte{}}
	}
	return d[table]
}
