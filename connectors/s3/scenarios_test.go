package s3_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/filestore/filestoretest"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

var contract = scenario{"contract", func(w *world) {
	filestoretest.TestReading(w.T, w.client.Store(), w.url("contract"), func(path string, content []byte) error {
		w.Put(path, string(content))
		return nil
	})
	filestoretest.TestWriting(w.T, w.client.Store(), w.url("contract"))
}}

func TestOnFake(t *testing.T) {
	t.Parallel()
	runScenarios(fakeWorld(t), contract)
}

func TestOnMinIO(t *testing.T) {
	t.Parallel()
	runScenarios(newWorld(t, s3test.MinIO(t)), contract, scenario{"same bytes under a new ETag", sameBytesAreNotReadAgain})
}

func TestOnSeaweedFS(t *testing.T) {
	t.Parallel()
	runScenarios(newWorld(t, s3test.SeaweedFS(t)), contract)
}

// The contract's tests need a server that does not fail, so this one also covers their ground.
func TestOnFlakyServer(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.fake.Inject(s3test.Flaky(1, 0.1))
	runScenarios(w, scenario{"source suite", sourceSuite}, scenario{"sink suite", sinkSuite}, scenario{"remove and move", removeAndMove})
}

// A scenario is a test that runs on several servers.
type scenario struct {
	name string
	run  func(*world)
}

func runScenarios(w *world, more ...scenario) {
	for _, s := range append([]scenario{
		{"any key", anyKey}, {"large objects", largeObjects}, {"overwrite", overwrite}, {"stray uploads", strayUploads}, {"unused claim", unusedClaim},
	}, more...) {
		w.Run(s.name, func(t *testing.T) { s.run(w.on(t)) })
	}
}

func sourceSuite(w *world) {
	inputs := 0
	w.check(flowtest.TestSource(func() flowtest.Source {
		inputs++
		folder, objects := w.url(fmt.Sprintf("in%d/", inputs)), 0
		from := func(watch bool) func(*flow.Pipeline) flow.Stream[string] {
			return func(p *flow.Pipeline) flow.Stream[string] {
				return s3.From(p, codec.Lines(), w.client, s3.Input{Paths: []string{folder}, Watch: watch, Poll: 20 * time.Millisecond})
			}
		}
		return flowtest.Source{Read: from(false), Watch: from(true), Add: func(records []string) error {
			objects++
			w.Put(fmt.Sprint(folder, objects), text(records))
			return nil
		}}
	}))
}

func sinkSuite(w *world) {
	outputs := 0
	w.check(flowtest.TestSink(func() flowtest.Sink {
		outputs++
		prefix := w.url(fmt.Sprintf("out%d/", outputs))
		return flowtest.Sink{
			Write: func(in flow.Stream[string]) { s3.To(in, codec.Lines(), w.client, s3.Output{Path: prefix}) },
			Read:  func() ([]string, error) { return w.Lines(prefix), nil },
		}
	}))
}

func anyKey(w *world) {
	keys := []string{"a b", "a+b", "a%20b", "a%b", "a&b=c?d#e", "a'b<c>", "a:b@c", "größe/日本語", "x;y", "~(1)!$"}
	slices.Sort(keys)
	for _, key := range keys {
		w.Put(w.url("odd +%/"+key), key)
	}
	w.reads(w.url("odd +%"), keys...)
	for _, key := range keys {
		w.reads(w.url("odd +%/"+key), key)
	}
	w.check(w.write(s3.Output{Path: w.url("odd +%é/")}, "a"))
	w.reads(w.url("odd +%é/"), "a")
}

func largeObjects(w *world) {
	w.check(w.write(s3.Output{Path: w.url("large/one.txt")}, large()...))
	w.reads(w.url("large/one.txt"), large()...)
	w.check(w.resume(w.newState(), s3.Output{Path: w.url("large/rolling/")}, large()[:1], large()[1:300], large()[300:]))
	w.holds("large/rolling/", large())
}

func overwrite(w *world) {
	for _, path := range []string{w.url("twice/"), w.url("twice.txt")} {
		w.check(w.write(s3.Output{Path: path}, "old"))
		w.fails(w.write(s3.Output{Path: path}, "new"), "Output.Overwrite")
		w.fails(w.write(s3.Output{Path: path, Overwrite: true, Inputs: []string{"a.txt," + path}}, "new"), "would remove the input")
		w.reads(path, "old")
		w.check(w.write(s3.Output{Path: path, Overwrite: true}, "new"))
		w.reads(path, "new")
	}
	w.equal("keys", w.Keys(w.url("twice/")), append([]string{"_SUCCESS"}, w.Parts(w.url("twice/"))...))
	w.holds("twice/", []string{"new"})
}

func (w *world) beginUpload(key string) { w.beginUploadIn(w.bucket, key) }

func strayUploads(w *world) {
	w.beginUpload("stray/a=1/part-00003-abcdefghijkl.txt")
	w.check(w.write(s3.Output{Path: w.url("stray/")}, "a"))
	w.holds("stray/", []string{"a"})
}

func unusedClaim(w *world) {
	output := s3.Output{Path: w.url("unused/")}
	w.check(w.resume(w.newState(), output))
	w.check(w.resume(w.newState(), output, []string{"a"}))
	w.holds("unused/", []string{"a"})
}

func removeAndMove(w *world) {
	ctx, store := w.Context(), w.client.Store()
	policy := retry.Policy{Temporary: func(err error) bool { return errors.Is(err, filestore.ErrUnavailable) }, FirstPause: time.Millisecond}
	put := func(key, content string) filestore.Info {
		w.Put(w.url(key), content)
		info, err := retry.Get(ctx, policy, func(ctx context.Context) (filestore.Info, error) { return store.Stat(ctx, w.url(key)) })
		w.check(err)
		return info
	}
	// take removes an object, or moves it to a key, and repeats that as the file source does.
	take := func(info filestore.Info, key string, want error) {
		w.Helper()
		tries := 0
		err := policy.Do(ctx, func(ctx context.Context) error {
			tries++
			if key == "" {
				return store.Remove(ctx, info)
			}
			return store.Move(ctx, info, w.url(key))
		})
		if replyLost := tries > 1 && errors.Is(err, fs.ErrNotExist); !errors.Is(err, want) && !replyLost {
			w.Fatalf("got %v, want %v", err, want)
		}
	}
	stale, current, other := put("after/a b+", "1"), put("after/a b+", "2"), put("after/b", "3")
	take(stale, "", filestore.ErrChanged)
	take(stale, "after/done/a", filestore.ErrChanged)
	take(current, "after/b", fs.ErrExist)
	take(current, "after/done/a", nil)
	take(other, "", nil)
	w.equal("keys", w.Keys(w.url("after/")), []string{"done/a"})
	w.reads(w.url("after/"), "2")
}

func TestMoveOfHugeObjectCopiesInPieces(t *testing.T) {
	w := newWorld(t, s3test.MinIO(t))
	set(t, s3.CopyLimit, 5<<20)
	w.Put(w.url("in/a"), text(large()))
	_, err := w.read(s3.Input{Paths: []string{w.url("in/")}, After: after{MoveTo: w.url("done/")}})
	w.check(err)
	w.equal("keys", w.Keys(w.bucket), []string{"done/a"})
	w.reads(w.url("done/"), large()...)
}
