// Package encode writes blocks of records in any format.
package encode

import "github.com/streamer/streamer/internal/format"

// An Encoder writes blocks of records in one format, or in that of their input.
type Encoder = format.Encoder

// New returns the encoder for a format. An empty name means the input's format.
func New(name string) (*Encoder, error) { return format.NewEncoder(name) }
