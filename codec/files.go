package codec

import (
	"cmp"
	"io"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
)

// A File is one whole input file.
type File struct {
	Path string
	// Content is the file's exact bytes, after any decompression.
	Content []byte
}

// Files reads each file as one item. Of the options, only MaxFile applies.
func Files(options ...Options) flow.Decoder[File] {
	limit := 1 << 30
	if len(options) > 0 {
		limit = cmp.Or(options[0].MaxFile, limit)
	}
	return files{newCodec(format.Files, options, func() blockReader[File] { return nil }, nil), limit}
}

type files struct {
	*typed[File]
	limit int
}

func (files) Transcoder([]byte) func(io.Reader) io.Reader { return nil }

func (f files) Whole(file *flow.File) flow.WholeReader[File] {
	if f.err != nil {
		return nil
	}
	return format.OneRecord(f.limit, func(content []byte, out *flow.Batch[File]) error {
		out.Items = append(out.Items, File{file.Path, content})
		out.Origins = append(out.Origins, flow.Origin{File: file, Line: 1})
		return nil
	})
}
