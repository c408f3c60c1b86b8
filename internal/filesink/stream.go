package filesink

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/streamer/streamer/flow"
)

// Stream ends a stream in one file that is written as records come, and so is
// outside the promise of exactly once. open is called when the pipeline runs.
func Stream[T any](in flow.Stream[T], stage *flow.Stage, encoder flow.Encoder[T], options Options, open func() (io.WriteCloser, error)) {
	pieces, format := encode(in, encoder, flow.Target{Name: stage.ID(), Shape: flow.Single}, options.Compress)
	flow.To(pieces, stage, &stream{options: options, stage: stage, format: format, open: open})
}

type stream struct {
	options Options
	stage   *flow.Stage
	format  format
	open    func() (io.WriteCloser, error)

	file   io.WriteCloser
	layout flow.Layout
	writer io.Writer // nil until the header is written
	buffer []byte
	// stop ends the sealer's input with an error or nil, and waits for its result.
	stop func(error) error
}

func (s *stream) Open(context.Context) (err error) {
	if err = s.options.ValidateEncoding(true); err == nil {
		s.file, err = s.open()
	}
	return s.named(err)
}

func (s *stream) named(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", s.stage.ID(), err)
	}
	return nil
}

func (s *stream) Write(_ context.Context, pieces []piece) error {
	for _, piece := range pieces {
		if err := s.write(piece); err != nil {
			return s.named(err)
		}
	}
	return s.named(s.spill())
}

func (s *stream) write(piece piece) error {
	if s.writer == nil {
		s.layout = *piece.layout
	}
	if piece.records == 0 {
		return nil
	}
	if *piece.layout != s.layout {
		return errLayoutChanged
	}
	if err := s.begin(); err != nil {
		return err
	}
	s.stage.Stats.Records.Add(int64(piece.records))
	if len(piece.data) < smallWrite {
		s.buffer = append(s.buffer, piece.data...)
		return nil
	}
	if err := s.spill(); err != nil {
		return err
	}
	_, err := s.writer.Write(piece.data)
	return err
}

func (s *stream) spill() (err error) {
	if len(s.buffer) > 0 {
		_, err = s.writer.Write(s.buffer)
		s.buffer = s.buffer[:0]
	}
	return err
}

// begin starts the file, unless it has been started.
func (s *stream) begin() error {
	if s.writer != nil {
		return nil
	}
	recipe := s.format.recipe(s.layout.Extension)
	seal, err := s.format.seal(recipe, &s.stage.Stats)
	if err != nil {
		return err
	}
	s.writer = counted{s.file, &s.stage.Stats}
	if seal != nil {
		spool, writer := io.Pipe()
		done := make(chan error, 1)
		go func() {
			err := seal(s.file, spool)
			spool.CloseWithError(err)
			done <- err
		}()
		s.writer, s.stop = writer, func(cause error) error {
			s.stop = nil
			writer.CloseWithError(cause)
			return <-done
		}
	}
	s.buffer, err = recipe.Frames.text(s.layout.Header)
	return err
}

func (s *stream) Prepare(_ context.Context, barrier *flow.Barrier) (flow.Flush, error) {
	if !barrier.Last || s.writer == nil && s.options.OmitEmpty {
		return nil, nil
	}
	if err := cmp.Or(s.begin(), s.spill()); err != nil || s.stop == nil {
		return nil, err
	}
	return nil, s.stop(nil)
}

func (*stream) Commit(context.Context, []byte) error { return nil }

func (s *stream) Close() error {
	if s.stop != nil {
		_ = s.stop(context.Canceled) // the run has already failed
	}
	return s.file.Close()
}
