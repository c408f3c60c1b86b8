package codec

import (
	"io"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
)

// A File is one whole input file.
type File struct {
	Path string
	// Content is the file's exact bytes, after any decompression.
	Content []byte
}

// Files reads each file as one item. Of the options, only MaxFile applies.
func Files(options ...Options) flow.Decoder[File] {
	var chosen format.Options
	if len(options) > 0 {
		chosen.MaxFile = options[0].MaxFile
	}
	return files{newCodec(format.Files, options, func() blockReader[File] { return nil }, nil), chosen.WithDefaults().MaxFile}
}

// files is the decoder of Files. Unlike the command's format of that name, it does not
// convert the content's encoding.
type files struct {
	*typed[File]
	limit int
}

func (files) Transcoder([]byte) func(io.Reader) io.Reader { return nil }

func (f files) Whole(file *flow.File) flow.WholeReader[File] {
	if f.err != nil {
		return nil
	}
	return decode.OneRecord(f.limit, func(content []byte, out *flow.Batch[File]) error {
		out.Items = append(out.Items, File{file.Path, content})
		out.Origins = append(out.Origins, flow.Origin{File: file, Line: 1})
		return nil
	})
}
