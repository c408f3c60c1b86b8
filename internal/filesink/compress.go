package filesink

import (
	"bytes"
	"cmp"
	"io"
	"path"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// A Compression is a way to compress files. The zero value is none.
type Compression string

// The supported compressions.
const (
	Gzip Compression = "gzip"
	Zstd Compression = "zstd"
)

// extension returns what the compression adds to a file's name.
func (c Compression) extension() string { return compressions[c].extension }

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

var compressions = map[Compression]struct {
	extension string
	idle      *sync.Pool
}{
	Gzip: {".gz", &sync.Pool{New: func() any { return gzip.NewWriter(nil) }}},
	Zstd: {".zst", &sync.Pool{New: func() any {
		// A frame is about one batch, so a larger window would only cost memory.
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(512<<10), zstd.WithZeroFrames(true))
		return encoder // the options are constant and valid
	}}},
}

func compressionOf(name string) Compression {
	for compression, known := range compressions {
		if strings.EqualFold(path.Ext(name), known.extension) {
			return compression
		}
	}
	return ""
}

// frame compresses what fill writes into one gzip member or zstd frame. A file
// may consist of any number of those.
func (c Compression) frame(to io.Writer, fill func(io.Writer) error) error {
	idle := compressions[c].idle
	writer := idle.Get().(compressor)
	defer idle.Put(writer)
	writer.Reset(to)
	return cmp.Or(fill(writer), writer.Close())
}

// seal compresses a whole spool.
func (c Compression) seal(file io.Writer, spool io.Reader) error {
	return c.frame(file, func(w io.Writer) error { return copySpool(w, spool) })
}

// text returns a text as it goes into a file: in a frame of its own, if there is a compression.
func (c Compression) text(text string) ([]byte, error) {
	if c == "" {
		return []byte(text), nil
	}
	var frame bytes.Buffer
	err := c.seal(&frame, strings.NewReader(text))
	return frame.Bytes(), err
}
