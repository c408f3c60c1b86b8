package filesink

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesink/spool"
)

// sealBuffer gathers the small writes of a sealFunc.
const sealBuffer = 64 << 10

// renameDestination returns the destination for a store that shows files by renaming them.
func renameDestination(r *run) destination[hiddenFile] {
	var files hiddenFiles = newDiskFiles(r)
	if r.writer.Disk == nil {
		files = &spooledFiles{run: r, spools: newSpools(r)}
	}
	if r.atomic {
		return &atomicRename{run: r, files: files}
	}
	lane := newLaneFolder(r)
	return newRolling(r, lane, &renamePublisher{run: r, files: files, lane: lane})
}

// A hiddenFile is what a checkpoint holds of a part that is to be renamed into place.
// Its names are those of files in the lane's folder.
//
// While the part is open, its bytes are in Spool or Segments. Once it has ended they
// are in File, and those two only say what to free when it has been published.
type hiddenFile struct {
	// Spool has Size bytes, on a filestore.Disk.
	Spool string `json:",omitempty"`
	Size  int64  `json:",omitempty"`
	// Segments are in the state, for any other file system.
	Segments []spool.Segment `json:",omitempty"`
	File     string          `json:",omitempty"`
}

// hiddenFiles turns the bytes of parts into durable files, at paths that the caller chooses.
type hiddenFiles interface {
	// create starts the draft of the file at path. If it needs a file for its spool,
	// that is at spoolPath. alone says that few other parts are likely to be open.
	create(ctx context.Context, path, spoolPath string, seal sealFunc, alone bool) (draft[hiddenFile], error)
	// resume makes the file at path, from a part that an earlier epoch left open in the same folder.
	resume(ctx context.Context, path string, open hiddenFile, seal sealFunc) (hiddenFile, error)
	// sweep frees what earlier epochs left outside the store, except for keep.
	sweep(ctx context.Context, keep []partRef[hiddenFile]) error
	// release frees the spool of a part in a folder.
	release(ctx context.Context, folder string, ended hiddenFile) error
	// close closes what a failed run left open.
	close()
}

func baseName(path string) string {
	_, name := filestore.Split(path)
	return name
}

// spooledFiles collects each part in the state, and writes its file when it ends. No
// file stays open in the store, so a write that an outage cuts off can be made again.
type spooledFiles struct {
	*run
	spools *spools
}

func (s *spooledFiles) create(ctx context.Context, path, _ string, seal sealFunc, _ bool) (draft[hiddenFile], error) {
	if seal == nil {
		seal = copySpool
	}
	return &spooledFile{files: s, spool: s.spools.begin(ctx), path: path, seal: seal}, nil
}

func (s *spooledFiles) resume(ctx context.Context, path string, open hiddenFile, seal sealFunc) (hiddenFile, error) {
	err := s.store.createFile(ctx, path, func(file io.Writer) error {
		buffer := bufio.NewWriterSize(file, sealBuffer)
		return cmp.Or(s.spools.sealTo(ctx, buffer, seal, open.Segments), buffer.Flush())
	})
	return hiddenFile{File: baseName(path), Segments: blobsOf(open.Segments)}, explainRemoval(err)
}

// explainRemoval says why a hidden folder may have gone missing under a running pipeline.
func explainRemoval(err error) error {
	if errors.Is(err, fs.ErrNotExist) && !errors.Is(err, checkpoint.ErrDamaged) {
		return fmt.Errorf("%w: another run has taken over the output, or its hidden folder was removed", err)
	}
	return err
}

func (s *spooledFiles) sweep(ctx context.Context, keep []partRef[hiddenFile]) error {
	var segments []spool.Segment
	for _, part := range keep {
		segments = append(segments, part.Ref.Segments...)
	}
	return s.spools.Sweep(ctx, segments...)
}

func (s *spooledFiles) release(ctx context.Context, _ string, ended hiddenFile) error {
	return s.spools.Release(ctx, ended.Segments...)
}

func (s *spooledFiles) close() { s.spools.close() }

// A spooledFile is a draft of spooledFiles.
type spooledFile struct {
	files *spooledFiles
	spool *partSpool
	path  string
	seal  sealFunc
	saved bool // a checkpoint may name the spool
}

func (f *spooledFile) Write(p []byte) (int, error) { return f.spool.Write(p) }

func (f *spooledFile) Save() func(context.Context) (hiddenFile, error) {
	f.saved = true
	save := f.spool.save()
	return func(context.Context) (hiddenFile, error) {
		segments, err := save()
		return hiddenFile{Segments: segments}, err
	}
}

func (f *spooledFile) End(ctx context.Context) (hiddenFile, error) {
	segments, err := f.spool.end()
	if err != nil {
		return hiddenFile{}, err
	}
	ended, err := f.files.resume(ctx, f.path, hiddenFile{Segments: segments}, f.seal)
	if err != nil || f.saved {
		return ended, err
	}
	return hiddenFile{File: ended.File}, f.files.spools.Release(ctx, segments...)
}
