package fs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
)

var errBadInput = errors.New("bad input")

// newOutputJob makes a new directory the current one, and writes to out in it.
func newOutputJob(t *testing.T, rounds ...[]string) outputJob {
	t.Chdir(t.TempDir())
	return outputJob{Output: Output{Path: "out"}, rounds: rounds}
}

func outputHas(t *testing.T, root string, want ...string) {
	t.Helper()
	if got := outputTree(root); !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, want %q", root, got, want)
	}
}

func outputPut(t *testing.T, name string) {
	t.Helper()
	expect.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, []byte("mine"), 0o666)))
}

// whenWritten calls f once a batch has passed the job's output.
func whenWritten(f func()) func(flow.Stream[string]) {
	return func(in flow.Stream[string]) {
		Write(flow.Serial(in, func(_ context.Context, in, _ *flow.Batch[string]) error {
			if len(in.Items) > 0 {
				f()
			}
			return nil
		}), partEncoder{}, os.DevNull)
	}
}

func TestOutputConformance(t *testing.T) {
	for name, job := range map[string]outputJob{
		"plain":      {},
		"compressed": {Output: Output{Compress: Zstd, RollSize: 100}},
		"sealed":     {sealed: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expect.NoError(t, flowtest.TestSink(func() flowtest.Sink {
				job.Path = filepath.Join(t.TempDir(), "out")
				return flowtest.Sink{
					Write: func(in flow.Stream[string]) { To(in, partEncoder{job.sealed}, job.Output) },
					Read:  func() ([]string, error) { return visibleRecords(job.Path) },
				}
			}))
		})
	}
}

func TestOutputNamesPartsAndLeavesNothingElse(t *testing.T) {
	job := newOutputJob(t, []string{"a", "b", "!c", "d"})
	job.mustComplete(t)
	outputHas(t, "out", "_SUCCESS", "part-00000.txt", "part-00001.txt", "part-00002.txt")
	expect.NoError(t, manifestIsTrue("out"))
	if entries, _ := os.ReadDir("."); len(entries) != 1 {
		t.Errorf("beside the output: %v", entries)
	}
	job.Path = "one.txt"
	expect.Error(t, job.run(), "--select")
}

func TestOutputWithoutRecords(t *testing.T) {
	job := newOutputJob(t)
	job.PartitionBy = []string{"k"}
	job.mustComplete(t)
	outputHas(t, "out", "_SUCCESS")
	for _, name := range []string{"a.txt", "a.txt.gz", "a.txt.zst", "a.sealed"} {
		outputJob{Output: Output{Path: name}, sealed: name == "a.sealed"}.mustComplete(t)
		_, err := partRecords(name) // it has its header
		expect.NoError(t, err)
	}
}

func TestOutputOfBadRecordsCostsNothingUntilThereIsOne(t *testing.T) {
	job := newOutputJob(t)
	job.Path, job.OmitEmpty = "deep/out", true
	state := newFakeState("state")
	expect.NoError(t, errors.Join(job.run(), job.on(state).run()))
	if entries, _ := os.ReadDir("."); len(entries) > 0 {
		t.Fatalf("it made %v", entries)
	}

	// They may be cleared away between runs.
	job.rounds = [][]string{{"a"}}
	job.on(state).mustComplete(t)
	expect.NoError(t, os.RemoveAll("deep"))
	job.rounds = append(job.rounds, []string{"b"})
	expect.NoError(t, job.on(state).run())
	expect.NoError(t, outputJob{Output: job.Output, rounds: job.rounds[1:]}.complete())

	// Those of an earlier replay do not outlive one without any.
	job.Path, job.Overwrite = "out", true
	job.mustComplete(t)
	job.rounds = nil
	job.mustComplete(t)
}

func TestOutputLargeWrites(t *testing.T) {
	job := newOutputJob(t)
	for i := range 60 {
		job.rounds = append(job.rounds, []string{fmt.Sprint(i), strings.Repeat(fmt.Sprint(i), 50_000), "small"})
	}
	for _, job.Path = range []string{"a.txt", "a.txt.gz", "a.sealed", "parts", "sealed"} {
		job.sealed, job.RollSize = strings.Contains(job.Path, "sealed"), 200_000
		job.mustComplete(t)
	}
	if names, _ := visibleFiles("parts"); len(names) < 25 || len(names) > 30 {
		t.Errorf("5.5 MB in parts of 200 kB made %d", len(names))
	}
}

func TestOutputRefusesBeforeReading(t *testing.T) {
	newOutputJob(t)
	for _, name := range []string{"full/data", "full.txt", "spark/_SUCCESS"} {
		outputPut(t, name)
	}
	for _, test := range []struct {
		Output
		run   RunKind
		words string
	}{
		{Output{}, AtomicRun, "needs a path"},
		{Output{Path: "full"}, AtomicRun, "--overwrite"},
		{Output{Path: "full.txt"}, AtomicRun, "--overwrite"},
		{Output{Path: "full.txt/"}, AtomicRun, "not a directory"},
		{Output{Path: "full.txt/out"}, FirstRun, "not a directory"},
		{Output{Path: "full", Overwrite: true}, AtomicRun, "which data is not"},
		{Output{Path: "spark", Overwrite: true}, AtomicRun, "which _SUCCESS is not"},
		{Output{Path: "full.txt", Overwrite: true, Inputs: []string{"./full.txt"}}, AtomicRun, "the input"},
		{Output{Path: "full", Overwrite: true, Inputs: []string{"full/*"}}, AtomicRun, "the input"},
		{Output{Path: ".", Overwrite: true}, AtomicRun, "current directory"},
		{Output{Path: "spark"}, FirstRun, "earlier output"},
		{Output{Path: "out.csv"}, FirstRun, "name a directory"},
		{Output{Path: "out", Overwrite: true}, LaterRun, "without --state"},
		{Output{Path: "out", Compress: "lz4"}, AtomicRun, "gzip or zstd"},
		{Output{Path: "out.csv", Compress: Gzip}, AtomicRun, "in .gz"},
		{Output{Path: "out.csv", PartitionBy: []string{"a"}}, AtomicRun, "name a directory"},
		{Output{Path: "-", PartitionBy: []string{"a"}}, AtomicRun, "name a directory"},
		{Output{Path: "out", PartitionBy: []string{"a", "a"}}, AtomicRun, "each field once"},
		{Output{Path: "out", RollSize: -1}, AtomicRun, "--roll-size"},
	} {
		before := outputTree(".")
		expect.Error(t, CheckOutput(test.Output, test.run), test.words)
		job := outputJob{Output: test.Output, fail: errBadInput}
		if test.run != AtomicRun {
			job = job.on(newFakeState("state"))
		}
		expect.Error(t, job.run(), test.words)
		outputHas(t, ".", before...)
	}
	before := outputTree(".")
	expect.NoError(t, errors.Join(CheckOutput(Output{Path: "a/b"}, AtomicRun), CheckOutput(Output{Path: "full"}, FirstRun)))
	outputHas(t, ".", before...)
}

func TestOutputCannotHoldAnother(t *testing.T) {
	job := newOutputJob(t, []string{"a"})
	job.beside = func(in flow.Stream[string]) { Write(in, partEncoder{}, "out/rejects") }
	expect.Error(t, job.run(), "beside it")
	expect.NoError(t, job.on(newFakeState("state")).run())
	expect.NoError(t, outputJob{Output: Output{Path: "out/rejects"}, rounds: job.rounds}.complete())
}

func TestOverwriteSparesAFileAddedDuringTheRun(t *testing.T) {
	job := newOutputJob(t, []string{"a"})
	job.Overwrite = true
	job.mustComplete(t)
	job.beside = whenWritten(func() { _ = os.WriteFile("out/notes", nil, 0o666) })
	expect.Error(t, job.run(), "notes")
	outputHas(t, "out", "_SUCCESS", "notes", "part-00000.txt")
}

func TestSecondReplayLeavesALiveOneAlone(t *testing.T) {
	job := newOutputJob(t, []string{"a"})
	second, err := job, error(nil)
	job.beside = whenWritten(func() { err = second.run() })
	job.mustComplete(t)
	expect.Error(t, err, "another run")
}

func TestOutputFileCountDoesNotFollowCheckpoints(t *testing.T) {
	job := newOutputJob(t)
	for i := range 100 {
		job.rounds = append(job.rounds, []string{fmt.Sprint(i)}[:i%3%2])
	}
	job.rounds[0], job.RollInterval = []string{"first"}, time.Hour
	job.on(newFakeState("state")).mustComplete(t)
	names, _ := visibleFiles("out")
	if first, _ := partRecords(names[0]); len(names) != 2 || len(first) != 1 {
		t.Errorf("got %q, want the first record at once and the rest at the end", names)
	}
}

func TestOutputEndsAPartOnTimeWithoutNewInput(t *testing.T) {
	job := newOutputJob(t, []string{"a"}, []string{"b"}, []string{"c"})
	p := flow.New(flow.Options{})
	To(flowtest.Rounds[string]{Items: job.rounds, Endless: true}.Read(p), partEncoder{}, Output{Path: "out", RollInterval: 100 * time.Millisecond})
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	go func() {
		for ctx.Err() == nil && job.complete() != nil {
			time.Sleep(time.Millisecond)
		}
		stop()
	}()
	expect.NoError(t, p.Run(ctx))
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Fatal("the open part was not published")
	}
	stats, size := &p.Stages()[1].Stats, 0
	names := outputTree("out") // which has nothing hidden, since there is no state
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join("out", name))
		expect.NoError(t, err)
		size += len(content)
	}
	if stats.Records.Load() != 3 || stats.Files.Load() != int64(len(names)) || stats.Bytes.Load() != int64(size) {
		t.Errorf("counted %d records, %d files, %d bytes, for %q", stats.Records.Load(), stats.Files.Load(), stats.Bytes.Load(), names)
	}
}

func TestOutputPartitionsStayInside(t *testing.T) {
	job := newOutputJob(t, []string{"../../x,1", ",2", "..,3", "a b=%,4", "\x00\xff,5"})
	job.PartitionBy = []string{"k"}
	job.mustComplete(t)
	names, _ := filepath.Glob("out/*=*")
	for i := range names {
		names[i] = filepath.Base(names[i])
	}
	if want := []string{"k=%00%FF", "k=..", "k=..%2F..%2Fx", "k=__HIVE_DEFAULT_PARTITION__", "k=a b%3D%25"}; !slices.Equal(names, want) {
		t.Errorf("got the folders %q, want %q", names, want)
	}
	job.Path, job.rounds = "long", [][]string{{strings.Repeat("/", 90) + ",1"}}
	if err := job.run(); !errors.As(err, new(flow.Reject)) {
		t.Errorf("a value too long for a folder gave %v, want a bad record", err)
	}
	// This encoder knows nothing of CheckKeys, and yet the pipeline goes on.
	var rejects flowtest.Recorder[flow.Reject]
	job.beside = func(in flow.Stream[string]) { rejects.Record(in.Pipeline().Rejects()) }
	expect.NoError(t, job.run())
	expect.Equal(t, len(rejects.Items()), 1)
}
