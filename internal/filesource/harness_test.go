package filesource_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/filesource"
)

const (
	settle    = 150 * time.Millisecond
	waitLimit = 30 * time.Second
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // the tests mostly wait for files to settle
	goleak.VerifyTestMain(m)
}

// An inbox is a folder, a state, and all that runs over them have committed.
type inbox struct {
	*testing.T
	dir     string
	input   filesource.Input
	decoder flow.Decoder[string]
	source  func(*flow.Pipeline, filesource.Input) flow.Stream[string] // if set, in place of decoder
	state   flowtest.State
	lines   flowtest.Recorder[string]
	rejects flowtest.Recorder[flow.Reject]
	stats   *flow.StageStats
	stop    func()
	ended   chan struct{}
}

func newInbox(t *testing.T) *inbox {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "in")
	in := &inbox{T: t, dir: dir, decoder: codec.Lines(), stop: func() {}}
	in.state.Dir = t.TempDir()
	in.input = filesource.Input{Paths: []string{dir}, Settle: settle, Poll: 50 * time.Millisecond}
	in.must(os.Mkdir(dir, 0o777))
	t.Cleanup(func() { in.stop() })
	return in
}

func (in *inbox) must(err error) {
	in.Helper()
	if err != nil {
		in.Fatal(err)
	}
}

func (in *inbox) path(name string) string { return filepath.Join(in.dir, name) }

// write rewrites a file in place.
func (in *inbox) write(name, content string) {
	in.Helper()
	in.must(os.MkdirAll(filepath.Dir(in.path(name)), 0o777))
	in.must(os.WriteFile(in.path(name), []byte(content), 0o666))
}

// drop renames a complete file into place.
func (in *inbox) drop(name, content string) {
	in.Helper()
	in.write(".draft", content)
	in.must(os.MkdirAll(filepath.Dir(in.path(name)), 0o777))
	in.rename(".draft", name)
}

func (in *inbox) rename(from, to string) { in.must(os.Rename(in.path(from), in.path(to))) }

func (in *inbox) open(name string) *os.File {
	file, err := os.OpenFile(in.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	in.must(err)
	in.Cleanup(func() { _ = file.Close() })
	return file
}

func (in *inbox) append(name, content string) {
	file := in.open(name)
	_, err := file.WriteString(content)
	in.must(errors.Join(err, file.Close()))
}

func (in *inbox) exists(name string) bool {
	_, err := os.Lstat(in.path(name))
	return err == nil
}

func (in *inbox) stream(p *flow.Pipeline, input filesource.Input) flow.Stream[string] {
	if in.source != nil {
		return in.source(p, input)
	}
	return filesource.From(p, in.decoder, input)
}

func (in *inbox) build(input filesource.Input) func(*flow.Pipeline) {
	return func(p *flow.Pipeline) {
		in.lines.Record(in.stream(p, input))
		in.rejects.Record(p.Rejects())
		in.stats = &p.Stages()[0].Stats
	}
}

// read is a run without state.
func (in *inbox) read() ([]string, error) {
	var lines flowtest.Recorder[string]
	p := flow.New(flow.Options{})
	lines.Record(in.stream(p, in.input))
	in.stats = &p.Stages()[0].Stats
	err := p.Run(in.Context())
	return lines.Items(), err
}

// replay is a run with state that ends.
func (in *inbox) replay() {
	in.Helper()
	in.must(in.state.Run(in.Context(), flow.Options{}, in.build(in.input)))
}

func (in *inbox) watch() {
	in.stop()
	in.input.Control = new(filesource.Control)
	input := in.input
	input.Watch = true
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := in.state.Run(ctx, flow.Options{Interval: 20 * time.Millisecond}, in.build(input)); err != nil {
			in.Error(err)
		}
	}()
	in.ended, in.stop = ended, func() { cancel(); <-ended }
}

func (in *inbox) until(what string, holds func() bool) {
	in.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(2 * time.Millisecond) {
		select {
		case <-in.ended:
			deadline = time.Time{}
		default:
		}
		if time.Now().After(deadline) {
			in.Fatalf("no %s\nlines: %.500s\nrejects: %v\nreceipts: %+v", what, fmt.Sprint(in.lines.Items()), in.rejects.Items(), in.receipts())
		}
	}
}

func (in *inbox) receipts() (all []filesource.Receipt) {
	_ = in.input.Control.Receipts(in.Context(), func(r filesource.Receipt) error { // none until it runs
		all = append(all, r)
		return nil
	})
	return all
}

// receipt returns that of the file that is there now.
func (in *inbox) receipt(name string) filesource.Receipt {
	for _, r := range in.receipts() {
		if r.Path == in.path(name) && !r.Gone {
			return r
		}
	}
	return filesource.Receipt{}
}

func (in *inbox) await(name, status string) {
	in.Helper()
	in.until(name+" "+status, func() bool { return in.receipt(name).Status == status })
}

func (in *inbox) withStore(use func(checkpoint.Store)) {
	in.stop()
	store, err := checkpoint.Open(in.state.Dir)
	in.must(err)
	defer store.Close()
	use(store)
}

// expect waits for as many lines as are wanted, and compares them in any order.
func (in *inbox) expect(want ...string) {
	in.Helper()
	in.until(fmt.Sprintf("%d lines", len(want)), func() bool { return len(in.lines.Items()) >= len(want) })
	equal(in.T, slices.Sorted(slices.Values(in.lines.Items())), slices.Sorted(slices.Values(want)))
}

// expectFinally is expect once nothing more can come: a run that ends classifies every file.
func (in *inbox) expectFinally(want ...string) {
	in.Helper()
	in.expect(want...)
	in.stop()
	in.ended = nil
	in.replay()
	in.expect(want...)
}

func (in *inbox) expectRejects(causes ...string) {
	in.Helper()
	in.until("rejects", func() bool { return len(in.rejects.Items()) >= len(causes) })
	got := in.rejects.Items()
	if !slices.EqualFunc(got, causes, func(r flow.Reject, cause string) bool { return strings.Contains(r.Error(), cause) }) {
		in.Fatalf("rejects are %v, want %q", got, causes)
	}
}

func equal(t *testing.T, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("got %d items, want %d; from item %d on:\n got %.80q\nwant %.80q",
				len(got), len(want), i, got[i:min(i+5, len(got))], want[i:min(i+5, len(want))])
		}
	}
}

func numbered(prefix string, from, to int) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, fmt.Sprintf("%s %07d %s", prefix, i, strings.Repeat("x", i%50)))
	}
	return lines
}

func text(lines []string) string { return strings.Join(lines, "\n") + "\n" }
