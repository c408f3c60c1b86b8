// Package decode reads files of any format as blocks of records.
package decode

import "github.com/streamer/streamer/internal/format"

// A Decoder reads files of any format as blocks of records.
type Decoder = format.Decoder

// New checks the options and returns their decoder.
func New(options format.Options) (*Decoder, error) { return format.NewDecoder(options) }
