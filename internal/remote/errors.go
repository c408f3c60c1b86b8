// Package remote holds what the stores that lie on servers share: their URLs, the
// kinds of their errors, and HTTP with timeouts. Package tree builds a store from a
// server with folders, and package bucket from one with objects.
package remote

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/streamer/streamer/connectors/filestore"
)

// A Failure is an error that has been classified.
type Failure struct {
	text string
	// kind is what it matches with errors.Is. It is nil for most permanent errors.
	kind error
}

func (f *Failure) Error() string { return f.text }
func (f *Failure) Unwrap() error { return f.kind }

// Fail returns a Failure with a message of one line.
func Fail(kind error, format string, args ...any) error {
	lines := strings.Split(strings.TrimSpace(fmt.Sprintf(format, args...)), "\n")
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return &Failure{text: strings.Join(lines, " "), kind: kind}
}

// A Contact tells a wrong address or credential from an outage: it is an outage only
// if the server has been reached before.
type Contact struct{ made atomic.Bool }

// Made notes that the server has been reached.
func (c *Contact) Made() { c.made.Store(true) }

// Failed returns the error for a server that does not answer, or refuses the credentials.
func (c *Contact) Failed(format string, args ...any) error {
	if c.made.Load() {
		return Fail(filestore.ErrUnavailable, format, args...)
	}
	return Fail(nil, format, args...)
}

// A LocalBody is a request's content, whose errors are Failures. Otherwise a failure to
// read it from disk would look like a network fault, and be repeated for ever.
type LocalBody struct{ io.ReadCloser }

func (b LocalBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = Fail(err, "%v", err)
	}
	return n, err
}
