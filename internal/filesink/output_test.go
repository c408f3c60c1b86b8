package filesink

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

// newJob makes a new directory the current one, and writes to out in it.
func newJob(t *testing.T, rounds ...[]string) testJob {
	t.Chdir(t.TempDir())
	return testJob{Options: Options{Path: "out"}, rounds: rounds}
}

func expectTree(t *testing.T, root string, want ...string) {
	t.Helper()
	if got := listTree(root); !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, want %q", root, got, want)
	}
}

func putFile(t *testing.T, name string) {
	t.Helper()
	expect.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, []byte("mine"), 0o666)))
}

// whenWritten calls f once a batch has passed the job's output.
func whenWritten(f func()) func(flow.Stream[string]) {
	return func(in flow.Stream[string]) {
		To(flow.Serial(in, func(_ context.Context, in, _ *flow.Batch[string]) error {
			if len(in.Items) > 0 {
				f()
			}
			return nil
		}), partEncoder{}, Options{Path: os.DevNull})
	}
}

// The conformance suite for stores covers plain parts.
func TestCompressedAndSealedPartsAreExactlyOnce(t *testing.T) {
	for name, job := range map[string]testJob{
		"compressed": {Options: Options{Compress: Zstd, RollSize: 100}},
		"sealed":     {sealed: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expect.NoError(t, flowtest.TestSink(func() flowtest.Sink {
				job.Path = filepath.Join(t.TempDir(), "out")
				return flowtest.Sink{
					Write: func(in flow.Stream[string]) { To(in, partEncoder{job.sealed}, job.Options) },
					Read:  func() ([]string, error) { return visibleRecords(job.Path) },
				}
			}))
		})
	}
}

func TestOutputNamesPartsAndLeavesNothingElse(t *testing.T) {
	job := newJob(t, []string{"a", "b", "!c", "d"})
	job.mustComplete(t)
	expectTree(t, "out", "_SUCCESS", "part-00000.txt", "part-00001.txt", "part-00002.txt")
	expect.NoError(t, manifestIsTrue("out"))
	if entries, _ := os.ReadDir("."); len(entries) != 1 {
		t.Errorf("beside the output: %v", entries)
	}
	job.Path = "one.txt"
	expect.Error(t, job.run(), "operators.Map")
}

func TestOutputWithoutRecords(t *testing.T) {
	job := newJob(t)
	job.PartitionBy = []string{"k"}
	job.mustComplete(t)
	expectTree(t, "out", "_SUCCESS")
	for _, name := range []string{"a.txt", "a.txt.gz", "a.txt.zst", "a.sealed"} {
		testJob{Options: Options{Path: name}, sealed: name == "a.sealed"}.mustComplete(t)
		_, err := partRecords(name) // it has its header
		expect.NoError(t, err)
	}
}

func TestOutputOfBadRecordsCostsNothingUntilThereIsOne(t *testing.T) {
	job := newJob(t)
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
	expect.NoError(t, testJob{Options: job.Options, rounds: job.rounds[1:]}.complete())

	// A replay without bad records removes those of the replay that it overwrites.
	job.Path, job.Overwrite = "out", true
	job.mustComplete(t)
	job.rounds = nil
	job.mustComplete(t)
}

func TestOutputLargeWrites(t *testing.T) {
	job := newJob(t)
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
	newJob(t)
	for _, name := range []string{"full/data", "full.txt", "spark/_SUCCESS"} {
		putFile(t, name)
	}
	for _, test := range []struct {
		Options
		run   RunKind
		words string
	}{
		{Options{}, AtomicRun, "needs a path"},
		{Options{Path: "full"}, AtomicRun, "Output.Overwrite"},
		{Options{Path: "full.txt"}, AtomicRun, "Output.Overwrite"},
		{Options{Path: "full.txt/"}, AtomicRun, "not a directory"},
		{Options{Path: "full.txt/out"}, FirstRun, "not a directory"},
		{Options{Path: "full", Overwrite: true}, AtomicRun, "which data is not"},
		{Options{Path: "spark", Overwrite: true}, AtomicRun, "which _SUCCESS is not"},
		{Options{Path: "full.txt", Overwrite: true, Inputs: []string{"./full.txt"}}, AtomicRun, "the input"},
		{Options{Path: "full", Overwrite: true, Inputs: []string{"full/*"}}, AtomicRun, "the input"},
		{Options{Path: ".", Overwrite: true}, AtomicRun, "current directory"},
		{Options{Path: "spark"}, FirstRun, "earlier output"},
		{Options{Path: "out.csv"}, FirstRun, "name a directory"},
		{Options{Path: "out", Overwrite: true}, LaterRun, "without flow.Options.Store"},
		{Options{Path: "out", Compress: "lz4"}, AtomicRun, "gzip or zstd"},
		{Options{Path: "out.csv", Compress: Gzip}, AtomicRun, "in .gz"},
		{Options{Path: "out.csv", PartitionBy: []string{"a"}}, AtomicRun, "name a directory"},
		{Options{Path: "-", PartitionBy: []string{"a"}}, AtomicRun, "name a directory"},
		{Options{Path: "out", PartitionBy: []string{"a", "a"}}, AtomicRun, "each field once"},
		{Options{Path: "out", RollSize: -1}, AtomicRun, "Output.RollSize"},
	} {
		before := listTree(".")
		expect.Error(t, Check(t.Context(), test.Options, test.run), test.words)
		job := testJob{Options: test.Options, fail: errBadInput}
		if test.run != AtomicRun {
			job = job.on(newFakeState("state"))
		}
		expect.Error(t, job.run(), test.words)
		expectTree(t, ".", before...)
	}
	before := listTree(".")
	expect.NoError(t, errors.Join(Check(t.Context(), Options{Path: "a/b"}, AtomicRun), Check(t.Context(), Options{Path: "full"}, FirstRun)))
	expectTree(t, ".", before...)
}

func TestOutputCannotHoldAnother(t *testing.T) {
	job := newJob(t, []string{"a"})
	job.beside = func(in flow.Stream[string]) { To(in, partEncoder{}, Options{Path: "out/rejects"}) }
	expect.Error(t, job.run(), "beside it")
	expect.NoError(t, job.on(newFakeState("state")).run())
	expect.NoError(t, testJob{Options: Options{Path: "out/rejects"}, rounds: job.rounds}.complete())
}

func TestOutputMayBeNamedAsAnotherStageIs(t *testing.T) {
	job := newJob(t, []string{"a"})
	job.Path = "where"
	job.beside = func(in flow.Stream[string]) { in.Pipeline().Stage("output where") }
	job.mustComplete(t)
}

func TestOutputKeepsItsStateWhenItIsGivenAName(t *testing.T) {
	job, state := interruptedJob(t, false)
	job.Name = "orders"
	job.on(state).mustComplete(t)
	expect.Error(t, job.on(newFakeState("other")).run(), "orders: it belongs to another state")
}

func TestOverwriteSparesAFileAddedDuringTheRun(t *testing.T) {
	job := newJob(t, []string{"a"})
	job.Overwrite = true
	job.mustComplete(t)
	job.beside = whenWritten(func() { _ = os.WriteFile("out/notes", nil, 0o666) })
	expect.Error(t, job.run(), "notes")
	expectTree(t, "out", "_SUCCESS", "notes", "part-00000.txt")
}

func TestSecondReplayLeavesALiveOneAlone(t *testing.T) {
	job := newJob(t, []string{"a"})
	second, err := job, error(nil)
	job.beside = whenWritten(func() { err = second.run() })
	job.mustComplete(t)
	expect.Error(t, err, "another run")
}

func TestOutputFileCountDoesNotFollowCheckpoints(t *testing.T) {
	job := newJob(t)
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
	job := newJob(t, []string{"a"}, []string{"b"}, []string{"c"})
	p := flow.New(flow.Options{})
	To(flowtest.Rounds[string]{Items: job.rounds, Endless: true}.Read(p), partEncoder{}, Options{Path: "out", RollInterval: 100 * time.Millisecond})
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
	names := listTree("out") // which has nothing hidden, since there is no state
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
	job := newJob(t, []string{"../../x,1", ",2", "..,3", "a b=%,4", "\x00\xff,5"})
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
	// This encoder ignores CheckKeys, so the sink itself must reject the record and go on.
	var rejects flowtest.Recorder[flow.Reject]
	job.beside = func(in flow.Stream[string]) { rejects.Record(in.Pipeline().Rejects()) }
	expect.NoError(t, job.run())
	expect.Equal(t, len(rejects.Items()), 1)
}
