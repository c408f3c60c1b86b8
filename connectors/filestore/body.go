package filestore

import (
	"bytes"
	"io"
)

// BodyOf returns bytes as a Body.
func BodyOf(content []byte) Body {
	return Body{Size: int64(len(content)), Open: func() io.ReadCloser { return io.NopCloser(bytes.NewReader(content)) }}
}
