package s3_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func TestBrokenDownloadGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	for _, fault := range []s3test.Fault{{CutBody: true}, {Stall: true}} {
		w := fakeWorld(t)
		w.client = w.newClient(s3.Config{Timeout: time.Second})
		w.Put(w.url("in/a"), text(numbered(100)))
		var resumed atomic.Value
		w.fake.Inject(when(s3test.GetObject, func(r s3test.Request) bool {
			resumed.Store(r.Header.Get("Range"))
			return r.Number == 1
		}, fault))
		w.reads(w.url("in/"), numbered(100)...)
		if got := resumed.Load(); got != "bytes=51200-102399" {
			t.Errorf("%+v: then asked for %q", fault, got)
		}
	}
}

func TestLargeObjectTakesOneRequest(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.Put(w.url("a"), text(large()))
	w.reads(w.url("a"), large()...)
	if gets := w.fake.Count(s3test.GetObject); gets != 1 {
		t.Errorf("it took %d", gets)
	}
}

func TestDistantServerGetsMoreRangesAtOnce(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	lines := numbered(30 << 10)
	w.Put(w.url("a"), text(lines))
	// The last four ranges are answered only once all of them have been asked for.
	together := make(chan struct{})
	var asked atomic.Int64
	w.fake.Inject(when(s3test.GetObject, func(r s3test.Request) bool {
		var offset int
		if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d", &offset); err == nil && offset >= 18<<20 {
			if asked.Add(1) == 4 {
				close(together)
			}
			select {
			case <-together:
			case <-r.Context().Done():
				t.Error("too few ranges were asked for at once")
			}
		}
		return true
	}, s3test.Fault{Pace: 30 * time.Millisecond}))
	w.reads(w.url("a"), lines...)
}

func TestVersionsAreNeverMixed(t *testing.T) {
	t.Parallel()
	for _, serverChecks := range []bool{true, false} {
		w := fakeWorld(t)
		w.Put(w.url("a"), "old old")
		info, err := w.client.Store().Stat(t.Context(), w.url("a"))
		w.check(err)
		content, err := w.client.Store().Open(t.Context(), info)
		w.check(err)
		w.fake.Inject(func(r s3test.Request) s3test.Fault {
			if r.Number == 2 {
				w.Put(w.url("a"), "new new")
			}
			if !serverChecks {
				r.Header.Del("If-Match")
			}
			return s3test.Fault{CutBody: r.Number == 1}
		})
		data := make([]byte, info.Size)
		n, err := content.ReadAt(data, 0)
		if n == 0 || !errors.Is(err, filestore.ErrUnavailable) {
			t.Fatalf("a cut connection gave %d bytes and %v", n, err)
		}
		if _, err := content.ReadAt(data[n:], int64(n)); !errors.Is(err, filestore.ErrChanged) {
			t.Errorf("got %v, want ErrChanged", err)
		}
	}
}

func TestNextRunGoesOnInTheMiddleOfAnObject(t *testing.T) {
	w := fakeWorld(t)
	w.Server.Setenv()
	w.Put(w.url("in/a"), text(large()))
	var seen flowtest.Recorder[string]
	state := w.newState()
	run := func(ctx context.Context) error {
		return state.Run(ctx, flow.Options{Interval: time.Millisecond}, func(p *flow.Pipeline) { seen.Record(s3.Read(p, codec.Lines(), w.url("in/"))) })
	}
	fromStart := func(r s3test.Request) bool { return r.Header.Get("Range") == "" }

	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if r.Operation == s3test.GetObject && !fromStart(r) {
			return s3test.Fault{Status: 503}
		}
		return s3test.Fault{CutBody: r.Operation == s3test.GetObject}
	})
	ctx, interrupt := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	w.await("a checkpoint within the object", func() bool { return len(seen.Items()) > 3<<10 })
	interrupt()
	<-done

	w.fake.Inject(when(s3test.GetObject, fromStart, denied))
	w.check(run(t.Context()))
	w.equal("lines", seen.Items(), large())
}
