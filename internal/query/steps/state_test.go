package steps

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/state"
)

// A daemon is an endless pipeline on a state, which a test feeds and restarts
// inside a synctest bubble.
type daemon struct {
	outcome
	t      *testing.T
	header string
	state  flowtest.State
	steps  []Step
	files  chan []piece
	stop   func()
	// maxMemory holds from the next restart on.
	maxMemory int64
}

func newDaemon(t *testing.T, header string, steps ...Step) *daemon {
	d := &daemon{t: t, header: header, state: flowtest.State{Dir: t.TempDir()}, steps: steps, files: make(chan []piece), stop: func() {}}
	d.restart()
	t.Cleanup(func() { d.stop() })
	return d
}

func (d *daemon) restart() {
	d.stop()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- d.state.Run(ctx, flow.Options{Workers: 3, MaxMemory: d.maxMemory}, func(p *flow.Pipeline) { d.build(flow.From(p.Stage("daemon"), d), d.steps...) })
	}()
	d.stop = func() {
		cancel()
		if err := <-done; err != nil {
			d.t.Error(err)
		}
	}
	synctest.Wait()
}

func (*daemon) Endless() bool { return true }

func (d *daemon) Read(ctx context.Context, _ []byte, out *flow.Emitter[piece]) error {
	for out.CaughtUp() == nil {
		select {
		case pieces := <-d.files:
			if err := out.Emit(flow.Batch[piece]{Items: pieces}, nil); err != nil {
				return err
			}
		case <-ctx.Done():
		}
	}
	return nil
}

// feed delivers a CSV file, given as rows with spaces between them, and waits for its commit.
func (d *daemon) feed(rows string) {
	d.files <- cut(map[string]string{"a.csv": strings.ReplaceAll(d.header+" "+rows+" ", " ", "\n")}, 1000)
	synctest.Wait()
}

func (d *daemon) savedBytes() (bytes int) {
	d.stop()
	d.stop = func() {}
	store := must(checkpoint.Open(d.state.Dir))
	defer store.Close()
	err := store.Scan(d.t.Context(), "stage/step", func(_ string, value []byte) error { bytes += len(value); return nil })
	if err != nil {
		d.t.Fatal(err)
	}
	return bytes
}

func TestEndlessAggregateEmitsWhatChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "k,x", agg("k", "m = max(x)"))
		d.feed("a,5 b,1 a,3")
		d.feed("c,1 a,4 b,2")
		d.restart()
		d.feed("a,5 c,9")
		d.expect(t, "{'k':'a','m':5}\n{'k':'b','m':1}\n{'k':'b','m':2}\n{'k':'c','m':1}\n{'k':'c','m':9}")
	})
}

func TestWindowsCloseAndRejectLateRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		final := Aggregation{Agg: "s = sum(x)", Time: "t", Windows: state.Windows{Size: time.Minute}, Timing: state.Timing{RejectLate: true}}
		d := newDaemon(t, "t,x", must(Aggregate(final, locale)), must(Select("s", locale)))
		d.feed("1999-01-01T00:01:10Z,1 1999-01-01T00:00:10Z,2")
		d.expect(t, "{'s':2}")
		d.restart()
		d.feed("1999-01-01T00:00:59Z,4 1999-01-01T00:01:00Z,8")
		d.expect(t, "{'s':2}", "a.csv:2: t: late record")
		time.Sleep(2 * time.Minute)
		d.restart()
		d.expect(t, "{'s':2}\n{'s':9}", "late record")
	})
}

func TestDistinctForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "k,x", must(Distinct("k", time.Hour, locale)), must(Select("x", locale)))
		d.feed("a,1 b,2")
		time.Sleep(55 * time.Minute)
		d.feed("a,3 c,4")
		time.Sleep(6 * time.Minute)
		d.feed("a,5 a,6 c,7")
		d.restart()
		d.feed("a,8 c,9")
		d.feed("b,10")
		d.expect(t, "{'x':'1'}\n{'x':'2'}\n{'x':'4'}\n{'x':'5'}\n{'x':'10'}")
		time.Sleep(2 * time.Hour)
		d.feed("")
		if bytes := d.savedBytes(); bytes > 0 {
			t.Errorf("%d bytes are kept for keys that have expired", bytes)
		}
	})
}

func TestStateGrowsWithChangesAndIsCompacted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rows strings.Builder
		for i := range 3000 {
			fmt.Fprintf(&rows, "%d,%d all,%d ", i, i, i)
		}
		d := newDaemon(t, "k,x", agg("k", "n = count(), d = count_distinct(x)"), must(Where(`k == "all"`, locale)))
		d.feed(rows.String())
		d.feed("all,0")
		whole := d.savedBytes()
		d.restart()
		d.feed("all,new")
		if grown := d.savedBytes() - whole; grown <= 0 || grown > 64 {
			t.Errorf("one record added %d bytes to the state", grown)
		}
		d.restart()
		for range 20 {
			d.feed(rows.String())
		}
		if bytes := d.savedBytes(); bytes > 3*whole+journalSlack {
			t.Errorf("the state has grown from %d to %d bytes", whole, bytes)
		}
		d.restart()
		d.feed("all,new")
		if got := d.records.Items(); got[len(got)-1] != `{"k":"all","n":63003,"d":3001}` {
			t.Errorf("the last record is %s", got[len(got)-1])
		}
	})
}

func TestUnreadableStateIsRefused(t *testing.T) {
	for page, want := range map[string]string{"\x03\x00": "upgrade", "\x01\x00\x00\x03": checkpoint.ErrDamaged.Error(), "\x01\x00\x09": checkpoint.ErrDamaged.Error()} {
		store, delta := must(checkpoint.Open(t.TempDir())), checkpoint.Delta{}
		delta.Put("stage/step", pageKey(0), []byte(page))
		err := errors.Join(store.Save(t.Context(), delta), new(outcome).run(t, flow.Options{Store: store}, nil, agg("k", "sum(x)")), store.Close())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("page %q: got %v, want %q", page, err, want)
		}
	}
}
