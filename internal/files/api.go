package files

import (
	"context"
	"errors"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
)

var errUnbuilt = errors.New("the file source is not built yet")

// From starts a stream of the records of an input's files.
func From[T any](p *flow.Pipeline, _ flow.Decoder[T], _ Input) flow.Stream[T] {
	return flow.From[T](p.Stage("files"), unbuilt[T]{})
}

type unbuilt[T any] struct{}

func (unbuilt[T]) Endless() bool                                        { return false }
func (unbuilt[T]) Read(context.Context, []byte, *flow.Emitter[T]) error { return errUnbuilt }

// Found is a file that an input names.
type Found struct {
	// Path is canonical, and Name is the path as the user would write it.
	Path, Name string
	Size       int64
	// Version changes whenever the file does.
	Version uint64
}

// Discover lists an input's files in reading order, and reads none.
func Discover(context.Context, Input) ([]Found, error) { return nil, errUnbuilt }

// A Receipt says what has become of an input file.
type Receipt struct {
	Path string `json:"path"`
	// Status is waiting, reading, done, failed or skipped.
	Status    string    `json:"status"`
	Size      int64     `json:"size"`
	Bytes     int64     `json:"bytes"`
	Records   int64     `json:"records"`
	Rejected  int64     `json:"rejected"`
	Committed time.Time `json:"committed,omitzero"`
	Cause     string    `json:"cause,omitempty"`
	Gone      bool      `json:"gone,omitempty"`
	MovedTo   string    `json:"moved_to,omitempty"`
}

// A Selection chooses receipts. The zero value chooses all.
type Selection struct {
	Glob         string
	Since, Until time.Time
	Failed       bool
}

// Receipts visits the receipts in a store, in path order.
func Receipts(context.Context, checkpoint.Store, func(Receipt) error) error { return errUnbuilt }

// Redo has the next run read the chosen files again, and returns how many they are.
func Redo(context.Context, checkpoint.Store, Selection) (int, error) { return 0, errUnbuilt }

// A Control reaches a running source. The zero value is ready to be put in an Input.
type Control struct{}

// Receipts is like the function Receipts, and includes the files that wait.
func (*Control) Receipts(context.Context, func(Receipt) error) error { return errUnbuilt }

// Redo is like the function Redo, for the running source.
func (*Control) Redo(context.Context, Selection) (int, error) { return 0, errUnbuilt }
