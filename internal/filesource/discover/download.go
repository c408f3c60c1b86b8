package discover

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
)

const (
	// RangeWindow is how much of one remote file is fetched ahead.
	RangeWindow = 16 << 20
	// Reading a range's worth of bytes counts as slow from these times on: within a
	// streamed request, and as one of several parallel requests.
	slowStream, slowRange = 10 * time.Millisecond, 20 * time.Millisecond
)

// openInOrder opens a file that is to be read from one offset to its end.
func openInOrder(ctx context.Context, file *File) (filestore.Content, error) {
	root := file.Root
	if root.Streamer != nil && root.Range == 0 {
		return root.openWith(ctx, file.Info, root.Streamer.Stream)
	}
	content, err := root.Open(ctx, file.Info)
	if err != nil || !root.Remote() {
		return content, err
	}
	return newDownload(ctx, file, content)
}

// latency tells whether a single connection to a store is too slow to keep its reader busy.
type latency struct{ slowInARow atomic.Int64 }

func (l *latency) note(slow bool) {
	if slow {
		l.slowInARow.Add(1)
	} else {
		l.slowInARow.Store(0)
	}
}

func (l *latency) high() bool { return l.slowInARow.Load() >= 4 }

// A download is a remote file that is read in order. While latency is low it is
// streamed, with one request and no buffer. Otherwise its ranges are fetched ahead, in
// parallel. A file that fits in one range is always fetched that way.
type download struct {
	whole, stream filestore.Content // stream is nil if the file is not to be streamed
	size          int64
	rangeSize     int
	latency       *latency

	ranges []*fetch
	// waited is how long the last streamed bytes took.
	waited   time.Duration
	streamed int
}

func newDownload(ctx context.Context, file *File, whole filestore.Content) (*download, error) {
	d := &download{whole: whole, size: file.Size, rangeSize: max(file.Root.Range, bufferSize), latency: &file.Root.latency}
	if streamer := file.Root.Streamer; streamer != nil && d.size > int64(d.rangeSize) {
		stream, err := file.Root.openWith(ctx, file.Info, streamer.Stream)
		if err != nil {
			_ = whole.Close()
			return nil, err
		}
		d.stream = stream
	}
	return d, nil
}

// ReadAt must begin where the last call ended, and stay within the file.
func (d *download) ReadAt(data []byte, offset int64) (n int, err error) {
	for n < len(data) && err == nil {
		if d.stream == nil || d.latency.high() {
			d.fetchAhead(offset + int64(n))
		}
		var more int
		if len(d.ranges) > 0 {
			more, err = d.readRange(data[n:])
		} else {
			more, err = d.readStream(data[n:], offset+int64(n))
		}
		n += more
	}
	return n, err
}

func (d *download) readStream(data []byte, offset int64) (int, error) {
	start := time.Now()
	if err := ReadAt(d.stream, data, offset); err != nil {
		return 0, err
	}
	d.waited += time.Since(start)
	d.streamed += len(data)
	if d.streamed >= d.rangeSize {
		d.latency.note(d.waited >= slowStream)
		d.waited, d.streamed = 0, 0
	}
	return len(data), nil
}

// A fetch is a request for one range.
type fetch struct {
	data, unread []byte
	end          int64
	err          error
	done         sync.WaitGroup
}

// fetches recycles buffers, by the power of two that is their size.
var fetches [bits.UintSize]sync.Pool

func sizeClass(size int) int { return bits.Len(uint(size - 1)) }

// fetchAhead fills the window that starts at offset.
func (d *download) fetchAhead(offset int64) {
	if len(d.ranges) > 0 {
		offset = d.ranges[len(d.ranges)-1].end
	} else if d.stream != nil {
		_ = d.stream.Close() // its request would only hold a connection
	}
	for offset < d.size && len(d.ranges) < max(2, RangeWindow/d.rangeSize) {
		f := d.startFetch(offset)
		d.ranges, offset = append(d.ranges, f), f.end
	}
}

// startFetch gives all ranges of a file the same kind of buffer, even its short last one.
func (d *download) startFetch(offset int64) *fetch {
	class := sizeClass(int(min(d.size, int64(d.rangeSize))))
	f, _ := fetches[class].Get().(*fetch)
	if f == nil {
		f = &fetch{data: make([]byte, 1<<class)}
	}
	f.end = min(d.size, offset+int64(d.rangeSize))
	f.unread = f.data[:f.end-offset]
	f.done.Go(func() {
		start := time.Now()
		f.err = flow.Guard(func() error { return ReadAt(d.whole, f.unread, offset) })
		if len(f.unread) == d.rangeSize {
			d.latency.note(time.Since(start) >= slowRange)
		}
	})
	return f
}

func (d *download) readRange(data []byte) (int, error) {
	first := d.ranges[0]
	first.done.Wait()
	if first.err != nil {
		return 0, first.err
	}
	n := copy(data, first.unread)
	first.unread = first.unread[n:]
	if len(first.unread) == 0 {
		d.ranges = d.ranges[1:]
		fetches[sizeClass(len(first.data))].Put(first)
	}
	return n, nil
}

func (d *download) Close() error {
	for _, f := range d.ranges {
		f.done.Wait()
	}
	if d.stream != nil {
		_ = d.stream.Close() // nothing was written
	}
	return d.whole.Close()
}
