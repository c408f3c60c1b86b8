package filesink

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
)

// A piece is bytes for the open part of one folder.
type piece struct {
	layout  *flow.Layout
	folder  []byte
	data    []byte
	records int
}

// A recipe says how the bytes given to a draft become a file. At most one of
// its last three fields is set.
type recipe struct {
	Extension string
	// Sealed says that the encoder has a sealer for Extension.
	Sealed bool `json:",omitempty"`
	// Frames compresses each piece, on all workers.
	Frames Compression `json:",omitempty"`
	// Whole compresses the part when it ends. Partitions cut batches into pieces
	// too small to compress one by one.
	Whole Compression `json:",omitempty"`
}

// A format holds what decides how the encoder's chunks become the files of one output.
type format struct {
	sealer     func(extension string) sealFunc
	compress   Compression
	partitions *partitions
}

func (f format) partitioned() bool { return len(f.partitions.fields) > 0 }

func (f format) recipe(extension string) recipe {
	switch {
	case f.sealer(extension) != nil:
		return recipe{Extension: extension, Sealed: true}
	case f.partitioned():
		return recipe{Extension: extension, Whole: f.compress}
	}
	return recipe{Extension: extension, Frames: f.compress}
}

// seal returns the recipe's sealFunc, or nil if it needs none. The function adds the
// size of the file to stats.
func (f format) seal(r recipe, stats *flow.StageStats) (sealFunc, error) {
	var seal sealFunc
	switch {
	case r.Whole != "":
		seal = r.Whole.seal
	case r.Sealed:
		seal = f.sealer(r.Extension)
		if seal == nil {
			return nil, option.Errorf("the last run left a %s part open: run once with that --output-format", r.Extension)
		}
	default:
		return nil, nil
	}
	return func(file io.Writer, spool io.Reader) error {
		return flow.Guard(func() error { return seal(counted{file, stats}, spool) })
	}, nil
}

// counted adds what is written to a stage's count of bytes.
type counted struct {
	io.Writer
	stats *flow.StageStats
}

func (c counted) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.stats.Bytes.Add(int64(n))
	return n, err
}

// encode adds the steps that run on all workers: encoding, naming each chunk's
// folder, and compressing.
func encode[T any](in flow.Stream[T], encoder flow.Encoder[T], target flow.Target, compress Compression, partitions *partitions) (flow.Stream[piece], format) {
	target.Compression = string(compress)
	f := format{sealer: encoder.Sealer, compress: compress, partitions: partitions}
	return flow.Apply(encoder.Encode(in, target), func() flow.Step[flow.Chunk, piece] {
		return (&pieceMaker{format: f}).step
	}), f
}

// A pieceMaker turns chunks into pieces on one worker, and reuses its buffers.
type pieceMaker struct {
	format
	folders []byte
	frames  bytes.Buffer
}

func (c *pieceMaker) step(_ context.Context, in *flow.Batch[flow.Chunk], out *flow.Batch[piece]) error {
	c.folders = c.folders[:0]
	for _, chunk := range in.Items {
		if chunk.Records == 0 && c.partitioned() {
			continue
		}
		start := len(c.folders)
		var err error
		c.folders, err = c.partitions.appendFolder(c.folders, chunk.Keys)
		if err != nil {
			out.Rejects = append(out.Rejects, c.reject(chunk, err))
			continue
		}
		out.Items = append(out.Items, piece{chunk.Layout, c.folders[start:], chunk.Data, chunk.Records})
	}
	if c.compress == "" || c.partitioned() {
		return nil
	}
	return c.compressRuns(out.Items)
}

// reject makes one bad record of a chunk. It starts with the partition values, which
// the encoder has left out of the data.
func (c *pieceMaker) reject(chunk flow.Chunk, cause error) flow.Reject {
	if chunk.Records > 1 {
		cause = fmt.Errorf("%d records from here on: %w", chunk.Records, cause)
	}
	var record []byte
	for i, key := range c.partitions.fields {
		record = fmt.Appendf(record, "%s=%q ", key, chunk.Keys[i])
	}
	return flow.Reject{Origin: chunk.Origin, Cause: cause, Record: append(record, chunk.Data...)}
}

// compressRuns makes one frame of each run of pieces with the same layout. The
// run's first piece takes over the frame and the records.
func (c *pieceMaker) compressRuns(pieces []piece) error {
	c.frames.Reset()
	for len(pieces) > 0 {
		n, records := 0, 0
		for ; n < len(pieces) && *pieces[n].layout == *pieces[0].layout; n++ {
			records += pieces[n].records
		}
		run, start := pieces[:n], c.frames.Len()
		pieces = pieces[n:]
		if records == 0 || c.recipe(run[0].layout.Extension).Frames == "" {
			continue
		}
		err := c.compress.frame(&c.frames, func(w io.Writer) error {
			for i := range run {
				if _, err := w.Write(run[i].data); err != nil {
					return err
				}
				run[i].data, run[i].records = nil, 0
			}
			return nil
		})
		if err != nil {
			return err
		}
		run[0].data, run[0].records = c.frames.Bytes()[start:], records
	}
	return nil
}
