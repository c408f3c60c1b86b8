package s3_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

type after = fs.After

const often = 20 * time.Millisecond

func TestWhatURLsName(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.reads(w.bucket)
	for _, key := range []string{"in/a.log", "in/sub/b.txt", "in/_hidden", "input2/c.log", "one"} {
		w.Put(w.url(key), key)
	}
	w.Put(w.url("in/sub_$folder$"), "marker")
	w.reads(w.url("in"), "in/a.log", "in/sub/b.txt")
	w.fake.Inject(when(s3test.HeadObject, always, denied))
	w.reads(w.url("in"), "in/a.log", "in/sub/b.txt")
	w.fake.Inject(nil)
	w.Put(w.url("in"), "")
	w.reads(w.url("in"), "in/a.log", "in/sub/b.txt")
	w.reads(w.url("one")+","+w.url("input2/"), "input2/c.log", "one")
	w.reads(w.url("in*/*.log"), "in/a.log", "input2/c.log")
	w.reads(strings.Replace(w.url("**/b.txt"), "s3:", "s3a:", 1), "in/sub/b.txt")
	w.reads(w.bucket, "in/a.log", "in/sub/b.txt", "input2/c.log", "one")
	_, err := w.read(s3.Input{Paths: []string{w.url("inp")}})
	w.fails(err, w.url("inp*"))
}

func TestEveryPageIsListedAndEachObjectCostsOneRequest(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	var want []string
	for i := range 2500 {
		want = append(want, fmt.Sprintf("%04d", i))
		w.Put(w.url("in/"+want[i]), want[i])
	}
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if r.Operation != s3test.ListObjects {
			return s3test.Fault{}
		}
		return map[int]s3test.Fault{1: {EmptyPage: true}, 3: {EmptyPage: true}, 4: {Status: 500}, 5: {CutBody: true}}[r.Number]
	})
	w.reads(w.url("in/"), want...)
	if lists, gets, heads := w.fake.Count(s3test.ListObjects), w.fake.Count(s3test.GetObject), w.fake.Count(s3test.HeadObject); lists != 7 || gets != 2500 || heads != 0 {
		t.Errorf("%d listings, %d GETs and %d HEADs, want 7, 2500 and 0", lists, gets, heads)
	}

	w.Put(w.url("in0"), "next")
	got, err := w.read(s3.Input{Paths: []string{w.bucket}, Exclude: []string{"in"}})
	w.check(err)
	w.equal("beside an excluded folder", got, []string{"next"})
	if lists := w.fake.Count(s3test.ListObjects) - 7; lists != 2 {
		t.Errorf("%d listings, want 2: the excluded folder should be jumped over", lists)
	}
}

func TestWatchUsesNoCursor(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.Put(w.url("in/m"), "m")
	expect := w.watch(s3.Input{Paths: []string{w.url("in/")}, Poll: often})
	expect("m")
	w.Put(w.url("in/c"), "smaller key")
	expect("m", "smaller key")
	w.fake.Backdate(48 * time.Hour)
	w.Put(w.url("in/a"), "older")
	expect("m", "smaller key", "older")
}

func TestOverwrittenObjectIsReadOnlyIfItsBytesDiffer(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.Put(w.url("in/a"), "1\n")
	expect := w.watch(s3.Input{Paths: []string{w.url("in/")}, Poll: often})
	expect("1")
	w.Put(w.url("in/a"), "2\n")
	expect("1", "2")
	w.Put(w.url("in/a"), "2\n3\n")
	expect("1", "2", "3")
}

// The fake has one ETag for the same bytes however they were uploaded, and MinIO has not.
func sameBytesAreNotReadAgain(w *world) {
	w.Put(w.url("in/a.txt"), text(large()))
	expect := w.watch(s3.Input{Paths: []string{w.url("in/")}, Poll: often})
	expect(large()...)
	w.check(w.write(s3.Output{Path: w.url("in/a.txt"), Overwrite: true}, large()...))
	w.Put(w.url("in/b.txt"), "last")
	expect(append(numbered(len(large())), "last")...)
}

func TestFailedListingIsNotEmpty(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.Put(w.url("in/a"), "a")
	expect := w.watch(s3.Input{Paths: []string{w.url("in/")}, Poll: often, KeepReceipts: time.Nanosecond})
	want := []string{"a"}
	expect(want...)
	for name, fault := range map[string]s3test.Fault{"busy": {Status: 503}, "expired": {Status: 403, Code: "ExpiredToken"}} {
		before := w.fake.Count(s3test.ListObjects)
		w.fake.Inject(when(s3test.ListObjects, always, fault))
		w.await("failed listings", func() bool { return w.fake.Count(s3test.ListObjects) > before+5 })
		w.fake.Inject(nil)
		w.Put(w.url("in/"+name), name)
		want = append(want, name)
		expect(want...)
	}
}

func TestBucketsWithTheSameKeysShareAState(t *testing.T) {
	w := fakeWorld(t)
	w.Server.Setenv()
	other, state := w.Bucket(), w.newState()
	w.Put(w.url("in/a"), "same")
	w.Put(other+"/in/a", "same")
	var seen flowtest.Recorder[string]
	for range 3 {
		w.check(state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) { seen.Record(s3.Read(p, codec.Lines(), w.url("in"), other+"/in")) }))
	}
	w.equal("lines", seen.Items(), []string{"same", "same"})
}

func TestArchivedObjectIsReportedAndReadOnceRestored(t *testing.T) {
	w := fakeWorld(t)
	w.Server.Setenv()
	w.Put(w.url("in/a"), "a")
	w.fake.Inject(when(s3test.GetObject, always, s3test.Fault{Status: 403, Code: "InvalidObjectState"}))
	_, err := w.read(s3.Input{Paths: []string{w.url("in/")}})
	w.fails(err, "archived")

	var seen flowtest.Recorder[string]
	var rejects flowtest.Recorder[flow.Reject]
	state := w.newState()
	for range 2 {
		w.check(state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
			seen.Record(s3.Read(p, codec.Lines(), w.url("in/")))
			rejects.Record(p.Rejects())
		}))
		w.fake.Inject(nil)
	}
	w.equal("lines", seen.Items(), []string{"a"})
	if len(rejects.Items()) != 1 {
		t.Errorf("%d reports, want 1", len(rejects.Items()))
	}
}

func TestDeleteSparesWhatArrivesAtTheLastMoment(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.Put(w.url("in/a"), "first\n")
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if r.Operation == s3test.DeleteObject && r.Number == 1 {
			w.Put(w.url("in/a"), "second\n")
		}
		return s3test.Fault{}
	})
	expect := w.watch(s3.Input{Paths: []string{w.url("in/")}, Poll: often, After: after{Delete: true, Delay: -1}})
	expect("first", "second")
	w.await("the removal", func() bool { return len(w.Keys(w.bucket)) == 0 })
}

func TestInterruptedMoveLeavesOneCopy(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.Put(w.url("in/sub/a"), "a")
	input := s3.Input{Paths: []string{w.url("in/")}, After: after{MoveTo: w.url("done/")}}
	w.fake.Inject(when(s3test.DeleteObject, always, denied))
	_, err := w.read(input)
	w.fails(err, "denied")
	w.fake.Inject(nil)
	_, err = w.read(input)
	w.check(err)
	w.equal("keys", w.Keys(w.bucket), []string{"done/sub/a"})
}

func TestRemovalThatFailedIsFinishedByTheNextRun(t *testing.T) {
	t.Parallel()
	for redelivered, want := range map[bool][]string{false: {"a"}, true: {"a", "a"}} {
		w := fakeWorld(t)
		state, seen := w.newState(), new(flowtest.Recorder[string])
		run := func() error {
			return state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
				seen.Record(s3.From(p, codec.Lines(), w.client, s3.Input{Paths: []string{w.url("in/")}, After: after{Delete: true}}))
			})
		}
		w.fake.Backdate(time.Minute)
		w.Put(w.url("in/a"), "a")
		w.fake.Backdate(0)
		w.fake.Inject(when(s3test.DeleteObject, always, denied))
		w.fails(run(), "denied")
		w.fake.Inject(nil)
		if redelivered {
			w.Delete(w.url("in/a"))
			w.Put(w.url("in/a"), "a")
		}
		w.check(run())
		w.equal("lines", seen.Items(), want)
		w.equal("inputs", w.Keys(w.url("in/")), nil)
	}
}
