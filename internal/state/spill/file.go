package spill

import (
	"cmp"
	"fmt"
	"os"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
)

// A File is a temporary file, which disappears when it is closed or the process ends.
type File struct {
	file  *os.File
	stage *flow.Stage
	size  int64
}

// TempFile returns an empty file in the folder of the pipeline's state, or else in TMPDIR.
func TempFile(stage *flow.Stage) (*File, error) {
	file, err := os.CreateTemp(stage.Pipeline().Store().Capabilities().Dir, "streamer-")
	if err != nil {
		return nil, explainWrite(stage, err)
	}
	// Unlinked at once, so that a kill leaves nothing. Windows refuses; Close removes it there.
	_ = os.Remove(file.Name())
	return &File{file: file, stage: stage}, nil
}

func explainWrite(stage *flow.Stage, err error) error {
	if err == nil {
		return nil
	}
	place := cmp.Or(stage.Pipeline().Store().Capabilities().Dir, os.TempDir()+" (which TMPDIR changes)")
	return fmt.Errorf("step %q keeps what does not fit in memory in %s: %w", stage.ID(), place, disk.Advise(err))
}

// Write appends to the file.
func (f *File) Write(data []byte) (int, error) {
	n, err := f.file.Write(data)
	f.size += int64(n)
	f.stage.Stats.Spilled.Add(int64(n))
	return n, explainWrite(f.stage, err)
}

// Size returns the bytes written so far, which is the offset of the next write.
func (f *File) Size() int64 { return f.size }

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(into []byte, offset int64) (int, error) { return f.file.ReadAt(into, offset) }

// Close frees the file's space.
func (f *File) Close() error {
	f.stage.Stats.Spilled.Add(-f.size)
	f.size = 0
	defer func() { _ = os.Remove(f.file.Name()) }()
	return f.file.Close()
}
