package filesink

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/streamer/streamer/flow"
)

// toStream ends a stream in standard output, a pipe or a device. Those get records
// as they come, and so are outside the promise of exactly once.
func toStream[T any](in flow.Stream[T], encoder flow.Encoder[T], o *output) {
	pieces, format := encode(in, encoder, flow.Target{Name: o.stage.ID(), Shape: flow.Single}, o.Compress, newPartitions(nil))
	flow.To(pieces, o.stage, &stream{output: o, format: format})
}

// standardStream returns the file that a path names if that is standard output or error, or nil.
func standardStream(path string) *os.File {
	switch path {
	case "-", "/dev/stdout":
		return os.Stdout
	case "/dev/stderr":
		return os.Stderr
	}
	return nil
}

type stream struct {
	*output
	format format

	file   *os.File
	layout flow.Layout
	writer io.Writer // nil until the header is written
	buffer []byte
	// stop ends the input of a seal with an error or nil, and waits for its result.
	// It is nil unless a seal is running.
	stop func(error) error
}

func (s *stream) Open(context.Context) (err error) {
	if err := s.validateEncoding(true); err != nil {
		return s.named(err)
	}
	s.file = standardStream(s.Path)
	if s.file == nil {
		s.file, err = os.OpenFile(s.Path, os.O_WRONLY, 0)
	}
	return s.named(err)
}

func (s *stream) Write(_ context.Context, pieces []piece) error {
	for _, piece := range pieces {
		if err := s.write(piece); err != nil {
			return s.named(err)
		}
	}
	if err := s.flush(); err != nil {
		return s.named(err)
	}
	s.stage.Stats.Visible.Store(s.stage.Stats.Records.Load())
	return nil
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
	if err := s.flush(); err != nil {
		return err
	}
	_, err := s.writer.Write(piece.data)
	return err
}

func (s *stream) flush() (err error) {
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
	if !barrier.Last || s.writer == nil && s.OmitEmpty {
		return nil, nil
	}
	if err := cmp.Or(s.begin(), s.flush()); err != nil || s.stop == nil {
		return nil, err
	}
	return nil, s.stop(nil)
}

func (*stream) Commit(context.Context, []byte) error { return nil }

func (s *stream) Close() error {
	if s.stop != nil {
		_ = s.stop(context.Canceled) // the run has already failed
	}
	if standardStream(s.Path) != nil {
		return nil
	}
	return s.file.Close()
}
