package s3

import (
	"context"
	"io"
	"strings"
)

// A body is the content of a request, which can be read any number of times.
type body struct {
	size int64
	open func() io.ReadCloser
}

func textBody(text string) body {
	return body{int64(len(text)), func() io.ReadCloser { return io.NopCloser(strings.NewReader(text)) }}
}

// send lends a new reader of content to each attempt at a request.
func (s *session) send(ctx context.Context, content body, request func(io.Reader) error) error {
	return s.try(ctx, func() error {
		if content.size == 0 {
			return request(nil)
		}
		reader := content.open()
		defer reader.Close()
		return request(ownErrors{reader})
	})
}

// ownErrors keeps a failure to read a request's body from passing for the network's.
type ownErrors struct{ io.Reader }

func (r ownErrors) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = &failure{err.Error(), err}
	}
	return n, err
}
