package s3_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/testutil/s3test"
	"github.com/streamer/streamer/operators"
)

func TestUploadsSurviveFaults(t *testing.T) {
	lines := smallChunks(t)
	lost, conflict := s3test.Fault{LoseReply: true}, s3test.Fault{Status: 409, Code: "ConditionalRequestConflict"}
	for name, inject := range map[string]func(s3test.Request) s3test.Fault{
		"lost start":          when(s3test.CreateUpload, first, lost),
		"lost chunk":          when(s3test.UploadPart, first, lost),
		"expired upload":      when(s3test.UploadPart, first, s3test.Fault{Status: 404, Code: "NoSuchUpload"}),
		"lost completion":     when(s3test.CompleteUpload, first, lost),
		"conflict":            when(s3test.CompleteUpload, first, conflict),
		"error within a 200:": when(s3test.CompleteUpload, first, s3test.Fault{Status: 200, Code: "InternalError"}),
	} {
		t.Run(name, func(t *testing.T) {
			w := fakeWorld(t)
			w.fake.Inject(inject)
			w.check(w.write(s3.Output{Path: w.url("out/")}, lines...))
			w.holds("out/", lines)
			if chunks := w.fake.Count(s3test.UploadPart); chunks < 2 {
				t.Errorf("%d chunks were sent", chunks)
			}
		})
	}
}

func TestReplayBeyondItsSpoolLimit(t *testing.T) {
	w := fakeWorld(t)
	set(t, &filesink.AtomicSpoolLimit, 0)
	w.fake.Inject(when(s3test.CompleteUpload, first, s3test.Fault{Status: 409}))
	w.fails(w.write(s3.Output{Path: w.url("out/")}, large()...), "run again")
	w.holds("out/", nil)
	w.check(w.write(s3.Output{Path: w.url("out/")}, large()...))
	w.holds("out/", large())
}

func TestChunksAreUploadedEarlyAndStayInvisible(t *testing.T) {
	w := fakeWorld(t)
	w.Server.Setenv()
	lines, p := make(chan string), flow.New(flow.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	s3.Write(operators.FromChan(p, lines), codec.Lines(), w.url("out/"))
	done := make(chan error)
	go func() { done <- p.Run(ctx) }()
	for _, line := range large() {
		lines <- line
	}
	w.await("a chunk", func() bool { return w.fake.Count(s3test.UploadPart) > 0 })
	w.equal("parts", w.Parts(w.url("out/")), nil)
	cancel()
	<-done
	w.equal("uploads", w.Uploads(w.bucket), nil)
}

// dieAt refuses every request from the numbered one on, so that nothing can be cleared up.
func dieAt(number int64) (inject func(s3test.Request) s3test.Fault, died func() bool) {
	var count atomic.Int64
	return func(s3test.Request) s3test.Fault {
		if count.Add(1) >= number {
			return denied
		}
		return s3test.Fault{}
	}, func() bool { return count.Load() >= number }
}

type row struct {
	Day  string `csv:"day" json:"day" parquet:"day"`
	Text string `csv:"text" json:"text" parquet:"text"`
}

func (w *world) writeRows(output s3.Output, encoder flow.Encoder[row], rows []row) error {
	p := flow.New(flow.Options{})
	s3.To(operators.FromSlice(p, rows), encoder, w.client, output)
	return p.Run(w.Context())
}

func TestReplayThatDiesAtAnyRequestEndsWithOneCopy(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	rows := []row{{"1", "a"}, {"2", "b"}, {"3", "c"}}
	want := []string{`{"text":"a"}`, `{"text":"b"}`, `{"text":"c"}`}
	for _, overwrite := range []bool{false, true} {
		for step := int64(1); ; step++ {
			prefix := fmt.Sprint(overwrite, step, "/")
			output := s3.Output{Path: w.url(prefix), PartitionBy: []string{"day"}, Overwrite: overwrite}
			if overwrite {
				w.check(w.writeRows(output, codec.JSON[row](), []row{{"0", "old"}}))
			}
			inject, died := dieAt(step)
			w.fake.Inject(inject)
			_ = w.writeRows(output, codec.JSON[row](), rows)
			w.fake.Inject(nil)
			complete := slices.Contains(w.Keys(output.Path), "_SUCCESS")
			if complete {
				got, err := w.read(s3.Input{Paths: []string{output.Path}})
				w.check(err)
				if !overwrite || !slices.Equal(got, []string{`{"text":"old"}`}) {
					w.equal("what the manifest lists", got, want)
				}
			} else if overwrite {
				t.Fatalf("step %d: the old output is gone", step)
			}
			if err := w.writeRows(output, codec.JSON[row](), rows); complete && !overwrite {
				w.fails(err, "earlier output")
			} else {
				w.check(err)
				w.equal("keys", w.Keys(output.Path), append([]string{"_SUCCESS"}, w.Parts(output.Path)...))
			}
			w.holds(prefix, want)
			if !died() {
				break
			}
		}
	}
}

func TestStateThatDiesAtAnyRequestEndsWithOneCopy(t *testing.T) {
	lines := smallChunks(t)
	w := fakeWorld(t)
	rounds := [][]string{lines[:1], lines[1:300], lines[300:]}
	for step := int64(1); ; step++ {
		prefix, state := fmt.Sprint(step, "/"), w.newState()
		inject, died := dieAt(step)
		w.fake.Inject(inject)
		_ = w.resume(state, s3.Output{Path: w.url(prefix)}, rounds...)
		w.fake.Inject(nil)
		w.check(w.resume(state, s3.Output{Path: w.url(prefix)}, rounds...))
		w.holds(prefix, lines)
		if blobs, _ := os.ReadDir(state.Dir + "/blobs"); len(blobs) > 0 {
			t.Fatalf("step %d: %d blobs are left", step, len(blobs))
		}
		for _, key := range w.Keys(w.url(prefix)) {
			w.Delete(w.url(prefix + key))
		}
		if !died() {
			if w.fake.Count(s3test.CompleteUpload) == 0 {
				t.Error("no part was uploaded in chunks")
			}
			return
		}
	}
}

// A second replay runs from start to end just before each request of the first.
func TestOfTwoReplaysAtMostOneSucceeds(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	for step, met := int64(1), true; met; step++ {
		prefix := fmt.Sprint(step, "/")
		var count atomic.Int64
		second := make(chan error, 1)
		w.fake.Inject(func(s3test.Request) s3test.Fault {
			if count.Add(1) == step {
				second <- w.write(s3.Output{Path: w.url(prefix)}, "second")
			}
			return s3test.Fault{}
		})
		var winners []string
		if w.write(s3.Output{Path: w.url(prefix)}, "first") == nil {
			winners = append(winners, "first")
		}
		met = len(second) > 0
		if met && <-second == nil {
			winners = append(winners, "second")
		}
		w.equal(fmt.Sprint("step ", step), w.Lines(w.url(prefix)), winners)
		if len(winners) != 1 || !slices.Contains(w.Keys(w.url(prefix)), "_SUCCESS") {
			t.Fatalf("step %d: %q succeeded, and left %q", step, winners, w.Keys(w.url(prefix)))
		}
	}
}

// The token comes off the run's marker at the last moment, as if another replay took this one for dead.
func TestOvertakenReplayTakesItsManifestBack(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	output := s3.Output{Path: w.url("out/"), Overwrite: true}
	w.check(w.write(output, "old"))
	before, manifest := w.Keys(output.Path), w.Get(output.Path+"_SUCCESS")
	var once sync.Once
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if r.Operation == s3test.PutObject && r.Key == "out/_SUCCESS" {
			once.Do(func() { w.Put(output.Path+w.Keys(output.Path)[0], "") })
		}
		return s3test.Fault{}
	})
	w.fails(w.write(output, "new"), "another run")
	w.equal("keys", w.Keys(output.Path), before)
	w.equal("manifest", []string{w.Get(output.Path + "_SUCCESS")}, []string{manifest})
}

func TestEmptyReplay(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.check(w.write(s3.Output{Path: w.url("out/")}))
	w.check(w.write(s3.Output{Path: w.url("one.txt")}))
	w.check(w.write(s3.Output{Path: w.url("rejects/")}, "old"))
	w.check(w.write(s3.Output{Path: w.url("rejects/"), OmitEmpty: true, Overwrite: true}))
	w.check(w.resume(w.newState(), s3.Output{Path: w.url("unused/")}))
	w.equal("keys", w.Keys(w.bucket), []string{"one.txt", "out/_SUCCESS"})
}

func TestOthersObjectsAreNeverRemoved(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.Put(w.url("notes/a.txt"), "mine")
	w.Put(w.url("spark/_SUCCESS"), "")
	w.check(w.resume(w.newState(), s3.Output{Path: w.url("rolling/")}, []string{"a"}))
	w.check(w.write(s3.Output{Path: w.url("unmarked/")}, "a"))
	w.Delete(w.url("unmarked/_SUCCESS"))
	before := w.Keys(w.bucket)
	for _, prefix := range []string{"notes/", "spark/", "rolling/", ""} {
		w.fails(w.write(s3.Output{Path: w.url(prefix)}, "b"), "name another output")
		w.fails(w.write(s3.Output{Path: w.url(prefix), Overwrite: true}, "b"), "only what a replay wrote")
	}
	w.fails(w.write(s3.Output{Path: w.url("unmarked/")}, "b"), "earlier output")
	w.equal("keys", w.Keys(w.bucket), before)
}

func TestSealedAndPartitionedParts(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	var rows []row
	for i, line := range numbered(12 << 10) { // more than the spools may keep in memory
		rows = append(rows, row{fmt.Sprintf("%03d", i/100), line})
	}
	for name, c := range map[string]struct {
		codec    codec.Codec[row]
		compress fs.Compression
	}{"plain": {codec.JSON[row](), ""}, "zstd": {codec.JSON[row](), fs.Zstd}, "parquet": {codec.Parquet[row](), ""}} {
		w.check(w.writeRows(s3.Output{Path: w.url(name), PartitionBy: []string{"day"}, Compress: c.compress}, c.codec, rows))
		got, err := operators.Collect(t.Context(), s3.From(flow.New(flow.Options{}), c.codec, w.client, s3.Input{Paths: []string{w.url(name)}}))
		w.check(err)
		if !slices.Equal(got, rows) {
			t.Errorf("%s: the %d rows read back differ from the %d written", name, len(got), len(rows))
		}
	}
}

func (w *world) checkOutput(url string, kind filesink.RunKind) error {
	return filesink.Check(w.Context(), filesink.Options{Path: url, Store: w.client.Store()}, kind)
}

func TestStateAndOutputAreBound(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	output, state, old := s3.Output{Path: w.url("out/")}, w.newState(), w.newState()
	rounds := [][]string{{"a"}, {"b"}, {"c"}, {"d"}}
	w.check(w.resume(state, output, rounds[:1]...))
	w.check(os.CopyFS(old.Dir, os.DirFS(state.Dir)))
	w.check(w.resume(state, output, rounds[:2]...))
	w.fails(w.resume(old, output, rounds...), "old copy")
	w.fails(w.resume(w.newState(), output, rounds...), "another state")

	writes := w.fake.Count(s3test.PutObject)
	w.fails(w.checkOutput(output.Path, filesink.FirstRun), "another state")
	w.fails(w.checkOutput(output.Path, filesink.AtomicRun), "not empty")
	w.check(w.checkOutput(output.Path, filesink.LaterRun))
	w.check(w.checkOutput(w.url("new/"), filesink.FirstRun))
	if w.fake.Count(s3test.PutObject) != writes {
		t.Error("a check has written")
	}

	claim := w.url("out/" + w.Keys(output.Path)[0])
	w.Delete(claim)
	w.fails(w.resume(w.newState(), output, rounds...), "earlier output")
	w.fails(w.resume(state, output, rounds...), claim)
	w.Put(claim, "")
	w.check(w.resume(state, output, rounds[:3]...))
	w.holds("out/", []string{"a", "b", "c"})

	taken := strings.Replace(w.Parts(output.Path)[2], "0002-", "0003-", 1)
	w.Put(output.Path+taken, "another's")
	w.fails(w.resume(state, output, rounds...), "move it away")
	w.Delete(output.Path + taken)
	w.check(w.resume(state, output, rounds...))
	w.holds("out/", []string{"a", "b", "c", "d"})
}

func TestRefusedOutputKeepsTheInput(t *testing.T) {
	w := fakeWorld(t)
	w.Server.Setenv()
	w.Put(w.url("in/a"), "a")
	state := w.newState()
	run := func() error {
		return state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
			input := s3.Input{Paths: []string{w.url("in/")}, After: after{Delete: true}}
			s3.Write(s3.From(p, codec.Lines(), w.client, input), codec.Lines(), w.url("out/"))
		})
	}
	w.fake.Inject(when(s3test.PutObject, isPart, denied))
	w.fails(run(), "PutObject is denied")
	w.equal("inputs", w.Keys(w.url("in/")), []string{"a"})
	w.fake.Inject(nil)
	w.check(run())
	w.equal("inputs", w.Keys(w.url("in/")), nil)
	w.holds("out/", []string{"a"})
}

func TestEndlessPipelineWaitsOutAnOutageAndSaysSo(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	core, logs := observer.New(zap.InfoLevel)
	w.fake.Inject(when(s3test.PutObject, isPart, s3test.Fault{Status: 503}))
	stop := w.start(flow.Options{Log: zap.New(core)}, func(p *flow.Pipeline) {
		in := flowtest.Rounds[string]{Items: [][]string{{"a"}, {"b"}}, Endless: true}.Read(p)
		s3.To(in, codec.Lines(), w.newClient(s3.Config{GiveUp: time.Nanosecond}), s3.Output{Path: w.url("out/"), RollInterval: -1})
	})
	w.await("a warning", func() bool { return logs.FilterMessageSnippet("the output is unavailable").Len() == 1 })
	w.fake.Inject(nil)
	w.await("both parts", func() bool { return len(w.Parts(w.url("out/"))) == 2 })
	stop()
	w.holds("out/", []string{"a", "b"})
	if logs.FilterMessage("the output is available again").Len() != 1 {
		t.Errorf("logged %v", logs.All())
	}
}

type laneStore struct {
	checkpoint.Store
	lane int
}

func (s laneStore) Owner() checkpoint.Owner {
	return checkpoint.Owner{ID: "abcdefghijkl", Lane: s.lane, Epoch: s.Store.Owner().Epoch}
}

func TestLanesShareAPrefixAndTidyOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	dir := t.TempDir()
	run := func(lane int, rounds ...[]string) {
		store, err := checkpoint.Open(fmt.Sprint(dir, "/", lane))
		if err == nil {
			defer store.Close()
			p := flow.New(flow.Options{Store: laneStore{store, lane}})
			s3.To(flowtest.Rounds[string]{Items: rounds}.Read(p), codec.Lines(), w.client, s3.Output{Path: w.url("out/")})
			err = p.Run(t.Context())
		}
		if err != nil {
			t.Error(err)
		}
	}
	var lanes sync.WaitGroup
	var want []string
	for lane := range 6 {
		a, b := fmt.Sprint(lane, "a"), fmt.Sprint(lane, "b")
		want = append(want, a, b)
		lanes.Go(func() {
			run(lane, []string{a})
			run(lane, []string{a}, []string{b})
		})
	}
	lanes.Wait()
	w.equal("lines", slices.Sorted(slices.Values(w.Lines(w.url("out/")))), want)

	others := []string{"out/part-0000000009-abcdefghijkl-11.txt", "out/part-0000000009-abcdefghijkl.txt"}
	for _, key := range append(others, "out/part-0000000009-abcdefghijkl-1.txt") {
		w.beginUpload(key)
	}
	heads := w.fake.Count(s3test.HeadObject)
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if prefix := r.URL.Query().Get("prefix"); r.Operation == s3test.ListObjects && !strings.HasSuffix(prefix, "-staged/abcdefghijkl-1/") {
			t.Errorf("opening a lane again has listed %q, and not only what it has staged", prefix)
		}
		return s3test.Fault{}
	})
	run(1)
	w.equal("uploads", w.Uploads(w.bucket), others)
	if w.fake.Count(s3test.HeadObject) != heads+1 {
		t.Error("opening a lane again should take one HEAD")
	}
}
