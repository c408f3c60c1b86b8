package s3_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

var refusals = []s3test.Fault{
	denied,
	{Status: 400, Code: "KMS.DisabledException"},
	{Status: 400, Code: "KMS.KMSInvalidStateException"},
}

func TestBriefDenialFailsNoObject(t *testing.T) {
	for _, fault := range append(refusals, s3test.Fault{Status: 400, Code: "KMS.ThrottlingException"}) {
		w := fakeWorld(t)
		set(t, s3.DenialGrace, time.Hour)
		var want []string
		for i := range 50 {
			want = append(want, fmt.Sprintf("%02d", i))
			w.Put(w.url("in/"+want[i]), want[i])
		}
		w.fake.Inject(when(s3test.GetObject, func(r s3test.Request) bool { return r.Number <= 4 }, fault))
		w.reads(w.url("in/"), want...)
	}
}

func TestBriefDenialStopsNoWatcher(t *testing.T) {
	for _, operation := range []string{s3test.ListObjects, s3test.CopyObject, s3test.DeleteObject} {
		t.Run(operation, func(t *testing.T) {
			w := fakeWorld(t)
			set(t, s3.DenialGrace, time.Hour)
			w.Put(w.url("in/a"), "a")
			expect := w.watch(s3.Input{Paths: []string{w.url("in/")}, Poll: often, After: after{MoveTo: w.url("done/"), Delay: -1}})
			w.await("the first move", func() bool { return len(w.Keys(w.url("in/"))) == 0 })
			var tries atomic.Int64
			w.fake.Inject(when(operation, func(s3test.Request) bool { return tries.Add(1) <= 3 }, denied))
			w.Put(w.url("in/b"), "b")
			expect("a", "b")
			w.await("the second move", func() bool { return len(w.Keys(w.url("in/"))) == 0 && tries.Load() > 3 })
		})
	}
}

func TestBriefDenialStopsNoOutput(t *testing.T) {
	lines := smallChunks(t)
	for _, operation := range []string{s3test.PutObject, s3test.CreateUpload, s3test.UploadPart, s3test.CompleteUpload} {
		w := fakeWorld(t)
		set(t, s3.DenialGrace, time.Hour)
		var tries atomic.Int64
		w.fake.Inject(when(operation, func(r s3test.Request) bool { return isPart(r) && tries.Add(1) <= 2 }, denied))
		state, output := w.newState(), s3.Output{Path: w.url("out/")}
		w.check(w.resume(state, output, lines[:1]))
		w.check(w.resume(state, output, lines[:1], lines[1:]))
		w.holds("out/", lines)
		if tries.Load() <= 2 {
			t.Errorf("%s was tried %d times", operation, tries.Load())
		}
	}
}

func TestLastingDenialLetsOthersPassAndIsResumedLater(t *testing.T) {
	for _, fault := range refusals {
		w := fakeWorld(t)
		set(t, s3.DenialGrace, 100*time.Millisecond)
		w.Put(w.url("in/a"), text(large()))
		w.Put(w.url("in/b"), "b")
		var seen flowtest.Recorder[string]
		var rejects flowtest.Recorder[flow.Reject]
		state := w.newState()
		run := func() {
			w.check(state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
				seen.Record(s3.From(p, codec.Lines(), w.client, s3.Input{Paths: []string{w.url("in/")}}))
				rejects.Record(p.Rejects())
			}))
		}
		// Half of the object arrives, and the rest is denied.
		w.fake.Inject(func(r s3test.Request) s3test.Fault {
			if r.Operation != s3test.GetObject || r.Key != "in/a" {
				return s3test.Fault{}
			}
			if r.Header.Get("Range") == "" {
				return s3test.Fault{CutBody: true}
			}
			return fault
		})
		run()
		reached := len(seen.Items()) - 1
		if reached <= 0 || len(rejects.Items()) != 1 || !strings.Contains(rejects.Items()[0].Error(), fault.Code) {
			t.Fatalf("read %d lines, with the rejects %v", reached+1, rejects.Items())
		}
		var resumed atomic.Bool
		w.fake.Inject(func(r s3test.Request) s3test.Fault {
			var offset int
			if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d", &offset); err == nil && offset > (reached-100)<<10 {
				resumed.Store(true)
			}
			return s3test.Fault{}
		})
		run()
		if !resumed.Load() {
			t.Error("no request began near the offset that had been reached")
		}
		w.equal("before the denial", seen.Items()[:reached], large()[:reached])
		w.equal("after it", seen.Items()[reached+1:], large()[reached:])
	}
}
