package filesink

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesink/spool"
)

const (
	// spoolMemory is how much all the spools of an output may keep in memory.
	spoolMemory = 8 << 20
	// spoolWrite is the most that is written to a spool at once, which keeps its buffer small.
	spoolWrite = 256 << 10
)

// spools keeps the bytes of parts in the pipeline's state, for a store in which
// files cannot grow in place.
type spools struct {
	*spool.Spool
	// These count the bytes of memory in open parts, and in ended ones that no
	// checkpoint has taken yet.
	openMemory, endedMemory atomic.Int64

	mu   sync.Mutex
	open map[*partSpool]bool
}

func newSpools(r *run) *spools {
	return &spools{Spool: spool.New(r.stage.Pipeline().Store(), r.stage.StateID()), open: map[*partSpool]bool{}}
}

// body returns the bytes of segments.
func (s *spools) body(ctx context.Context, segments []spool.Segment) filestore.Body {
	return filestore.Body{Size: sizeOf(segments), Open: func() io.ReadCloser { return s.OpenAll(ctx, segments) }}
}

// sealTo writes the file that seal makes of segments.
func (s *spools) sealTo(ctx context.Context, file io.Writer, seal sealFunc, segments []spool.Segment) error {
	source := s.OpenAll(ctx, segments)
	defer source.Close()
	return seal(file, source)
}

// close closes the files of the parts that a failed run never ended.
func (s *spools) close() {
	for part := range s.open {
		part.writer.Abandon()
		for _, cut := range part.cuts {
			_, _ = cut()
		}
	}
}

func sizeOf(segments []spool.Segment) (size int64) {
	for _, segment := range segments {
		size += segment.Size
	}
	return size
}

// blobsOf returns the segments that must be released. The others are part of a checkpoint.
func blobsOf(segments []spool.Segment) []spool.Segment {
	return slices.DeleteFunc(slices.Clone(segments), func(s spool.Segment) bool { return s.Blob == "" })
}

// A cut is a segment that takes no more bytes. Calling it makes it durable.
type cut = func() (spool.Segment, error)

func segmentsOf(cuts []cut) (segments []spool.Segment, err error) {
	segments = make([]spool.Segment, len(cuts))
	for i := 0; i < len(cuts) && err == nil; i++ {
		segments[i], err = cuts[i]()
	}
	return segments, err
}

// A partSpool is the bytes of one open part: its cuts, and then what its writer has.
type partSpool struct {
	all    *spools
	ctx    context.Context
	cuts   []cut
	writer *spool.Writer
	memory int // the writer's share of all.openMemory
}

func (s *spools) begin(ctx context.Context) *partSpool {
	part := &partSpool{all: s, ctx: ctx, writer: s.NewWriter(ctx)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[part] = true
	return part
}

func (p *partSpool) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, spoolWrite) {
		if _, err := p.writer.Write(piece); err != nil {
			return written, err
		}
		written += len(piece)
	}
	p.countMemory()
	if p.memory > 0 && p.all.openMemory.Load()+p.all.endedMemory.Load() > spoolMemory {
		err = p.spill()
	}
	return written, err
}

// spill moves what the writer has in memory to a blob.
func (p *partSpool) spill() error {
	if p.writer.Size() == 0 {
		return nil
	}
	defer p.countMemory()
	return p.writer.Spill()
}

func (p *partSpool) countMemory() {
	p.all.openMemory.Add(int64(p.writer.Held() - p.memory))
	p.memory = p.writer.Held()
}

// cut ends the segment that is being written.
func (p *partSpool) cut() {
	if p.writer.Size() > 0 {
		p.cuts = append(p.cuts, sync.OnceValues(p.writer.Seal))
		p.writer = p.all.NewWriter(p.ctx)
		p.countMemory()
	}
}

// save marks what has been written, and returns the function that makes it durable.
// A small tail stays in the writer, so that a trickle of records makes no blobs.
func (p *partSpool) save() func() ([]spool.Segment, error) {
	tail, small := p.writer.Peek()
	if !small {
		p.cut()
	}
	cuts := p.cuts
	return func() ([]spool.Segment, error) {
		segments, err := segmentsOf(cuts)
		if tail.Size > 0 {
			segments = append(segments, tail)
		}
		return segments, err
	}
}

// end makes all that has been written durable.
func (p *partSpool) end() ([]spool.Segment, error) {
	p.cut()
	segments, err := segmentsOf(p.cuts)
	if err == nil {
		p.all.mu.Lock()
		defer p.all.mu.Unlock()
		delete(p.all.open, p)
	}
	return segments, err
}
