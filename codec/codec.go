// Package codec has the formats in which connectors read and write Go values:
// [Lines], [CSV], [TSV], [JSON], [Parquet] and whole [Files]. For another format
// with one record per line, write one function and pass it to [ParseLines] or
// [FormatLines].
package codec

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/query/record"
)

// A Codec both reads and writes a format.
type Codec[T any] interface {
	flow.Decoder[T]
	flow.Encoder[T]
	// Validate reports invalid options, or a type that the format cannot hold. A pipeline that
	// uses such a codec fails with the same error.
	Validate() error
}

// A blockReader converts the rows of a block to items, which share no memory with it.
type blockReader[T any] func(*record.Block, *flow.Batch[T])

// typed is the implementation of Codec. It converts between Go values and the blocks of
// records that the command's decoder and encoder work on.
type typed[T any] struct {
	decoder   *decode.Decoder
	encoder   *encode.Encoder
	newReader func() blockReader[T]
	newWriter func() flow.Step[T, record.Block]
	err       error
	// readers has the blockReaders for sections, which any worker may decode.
	readers sync.Pool
}

func newCodec[T any](name string, options []Options, newReader func() blockReader[T], newWriter func() flow.Step[T, record.Block]) *typed[T] {
	decoder, err := newDecoder(name, options)
	if err != nil {
		err = fmt.Errorf("codec: %w", err)
		decoder, _ = decode.New(format.Options{}) // a placeholder: Inspect returns err
	}
	encoder, _ := encode.New(name)
	c := &typed[T]{decoder: decoder, encoder: encoder, newReader: newReader, newWriter: newWriter, err: err}
	c.readers.New = func() any { return newReader() }
	return c
}

func (c *typed[T]) Validate() error { return c.err }

func (c *typed[T]) MaxRecord() int { return c.decoder.MaxRecord() }

func (c *typed[T]) Transcoder(head []byte) func(io.Reader) io.Reader {
	return c.decoder.Transcoder(head)
}

func (c *typed[T]) Inspect(file *flow.File, head []byte, end flow.End) (flow.Head, error) {
	if c.err != nil {
		return flow.Head{}, c.err
	}
	return c.decoder.Inspect(file, head, end)
}

func (c *typed[T]) Encode(items flow.Stream[T], to flow.Target) flow.Stream[flow.Chunk] {
	if c.err != nil {
		return flow.Serial(items, func(context.Context, *flow.Batch[T], *flow.Batch[flow.Chunk]) error { return c.err })
	}
	return c.encoder.Encode(flow.Apply(items, c.newWriter), to)
}

// NewBlockWriter returns one worker's step that turns a batch into a block, whose rows
// are the indexes of the items. Tables use it, since they encode blocks themselves.
func (c *typed[T]) NewBlockWriter() flow.Step[T, record.Block] { return c.newWriter() }

func (c *typed[T]) Sealer(extension string) func(io.Writer, io.Reader) error {
	return c.encoder.Sealer(extension)
}

func (c *typed[T]) NewScanner() flow.Scanner[T] {
	return &scanner[T]{Scanner: c.decoder.NewScanner(), read: c.newReader()}
}

func (c *typed[T]) Whole(file *flow.File) flow.WholeReader[T] {
	read := c.decoder.Whole(file)
	if read == nil || c.err != nil {
		return nil
	}
	return func(ctx context.Context, content io.ReaderAt, size, skip int64) iter.Seq2[flow.Section[T], error] {
		return func(yield func(flow.Section[T], error) bool) {
			for section, err := range read(ctx, content, size, skip) {
				convert := func(out *flow.Batch[T]) error { return c.decodeSection(section, out) }
				if !yield(flow.Section[T]{Records: section.Records, Bytes: section.Bytes, Decode: convert}, err) {
					return
				}
			}
		}
	}
}

func (c *typed[T]) decodeSection(section flow.Section[record.Block], out *flow.Batch[T]) error {
	var blocks flow.Batch[record.Block]
	defer blocks.Release()
	err := section.Decode(&blocks)
	read := c.readers.Get().(blockReader[T])
	read.all(&blocks, out)
	c.readers.Put(read)
	return err
}

// all converts a batch of blocks.
func (read blockReader[T]) all(blocks *flow.Batch[record.Block], out *flow.Batch[T]) {
	out.Rejects = append(out.Rejects, blocks.Rejects...)
	for i := range blocks.Items {
		read(&blocks.Items[i], out)
	}
}

// A scanner converts the blocks that the inner scanner finds to items.
type scanner[T any] struct {
	flow.Scanner[record.Block]
	read   blockReader[T]
	blocks flow.Batch[record.Block]
}

func (s *scanner[T]) Scan(dialect string, data []byte, end flow.End) flow.Run[T] {
	run := s.Scanner.Scan(dialect, data, end)
	return flow.Run[T]{Bytes: run.Bytes, Lines: run.Lines, Records: run.Records, Closed: run.Closed, Dialect: run.Dialect, Decode: func(at flow.Origin, out *flow.Batch[T]) {
		s.blocks.Items, s.blocks.Rejects = s.blocks.Items[:0], s.blocks.Rejects[:0]
		run.Decode(at, &s.blocks)
		s.read.all(&s.blocks, out)
	}}
}

// appendOrigins appends the origin of each of a block's rows.
func appendOrigins(dst []flow.Origin, block *record.Block) []flow.Origin {
	start := len(dst)
	dst = slices.Grow(dst, len(block.Rows))[:start+len(block.Rows)]
	added := dst[start:]
	if run, ok := block.Input.(*format.Run); ok { // this spares a call for each row
		for i, row := range block.Rows {
			added[i] = run.Origin(row)
		}
		return dst
	}
	for i, row := range block.Rows {
		added[i] = block.Origin(row)
	}
	return dst
}

// origins gives the rows of a block the origins of the items that they were made from.
type origins []flow.Origin

func (o origins) Origin(row uint32) flow.Origin { return o[row] }
func (origins) Raw(uint32) string               { return "" }

func inputOf[T any](batch *flow.Batch[T]) record.Input {
	if len(batch.Origins) == 0 {
		return nil
	}
	return origins(batch.Origins)
}
