package nats_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// verbatim is the encoder of items that are chunks already.
type verbatim struct{ flow.Encoder[flow.Chunk] }

func (verbatim) Encode(chunks flow.Stream[flow.Chunk], _ flow.Target) flow.Stream[flow.Chunk] {
	return chunks
}

func chunk(data string, keys ...string) flow.Chunk {
	return flow.Chunk{Data: []byte(data), Keys: keys, Records: 1}
}

func publishChunks(t *testing.T, output nats.Output, chunks ...flow.Chunk) (rejects []flow.Reject) {
	t.Helper()
	var recorder flowtest.Recorder[flow.Reject]
	expect.NoError(t, run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
		nats.To(flowtest.Rounds[flow.Chunk]{Items: [][]flow.Chunk{chunks}}.Read(p), verbatim{}, output)
		recorder.Record(p.Rejects())
	}))
	return recorder.Items()
}

func TestFieldFillsOneTokenReversibly(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t).URL
	values := []string{"plain", "", "_", "a.b", "*", ">", "two words", "\r\nPUB x 0", "%2E", "Zürich", "\xff\x00", "a\u00a0b"}
	var chunks []flow.Chunk
	for _, value := range values {
		chunks = append(chunks, chunk("x", value, "k"))
	}
	publishChunks(t, nats.Output{URL: server + "/out.{user.city}.end.{k}"}, chunks...)
	var got []string
	for _, message := range natstest.Messages(t, server, "out.*.end.k") {
		token := strings.Split(message.Subject(), ".")[1]
		value, err := url.PathUnescape(token)
		expect.NoError(t, err)
		if token == "_" {
			value = ""
		}
		got = append(got, value)
	}
	wantSame(t, got, values)
}

func TestHeadersSayWhereARecordCameFrom(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t).URL
	first, second := chunk("1"), chunk("2")
	first.Origin = flow.Origin{File: &flow.File{Path: "in/a b.csv"}, Line: 7, Offset: 120}
	second.Origin = flow.Origin{File: &flow.File{Path: "x\r\nNats-Rollup: all ", Redone: true}, Line: 1}
	publishChunks(t, nats.Output{URL: server + "/out"}, first, second, chunk("3"))
	var got []string
	for _, message := range natstest.Messages(t, server, "out") {
		h := message.Headers()
		got = append(got, strings.Join([]string{h.Get(nats.HeaderFile), h.Get(nats.HeaderLine), h.Get(nats.HeaderOffset), h.Get(nats.HeaderRedo)}, "|"))
	}
	wantSame(t, got, []string{"in/a b.csv|7|120|", "x%0D%0ANats-Rollup:%20all%20|1|0|true", "|||"})
}

func TestPack(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, "max_payload: 2000").URL
	large := strings.Repeat("x", 1000)
	publishChunks(t, nats.Output{URL: server + "/out.{k}", Pack: 3},
		chunk("1", "a"), chunk("", "a"), chunk("3", "a"), chunk("4", "a"), chunk("5", "b"), chunk(large, "b"), chunk(large, "b"))
	var got []string
	for _, message := range natstest.Messages(t, server, "out.*") {
		got = append(got, fmt.Sprintf("%s %s %s", message.Subject(), message.Headers().Get(nats.HeaderRecords), message.Data()))
	}
	wantSame(t, got, []string{"out.a 3 1\n\n3\n", "out.a 1 4\n", "out.b 2 5\n" + large + "\n", "out.b 1 " + large + "\n"})
}

// Every size around the limit is either delivered or rejected; none is refused
// by the server after its checkpoint.
func TestOversizeRecordsAreRejected(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, config jetstream.StreamConfig) {
		server := natstest.Start(t).URL
		config.MaxMsgSize, config.Subjects = 1000, []string{"out.*"}
		natstest.CreateStream(t, server, config)
		origin := flow.Origin{File: &flow.File{Path: "in/a", Redone: true}, Line: 1 << 62, Offset: 1 << 62}
		var chunks []flow.Chunk
		for size := 1100; size > 0; size-- {
			chunks = append(chunks, flow.Chunk{Data: make([]byte, size), Keys: []string{"k"}, Records: 1, Origin: origin})
		}
		rejects := publishChunks(t, nats.Output{URL: server + "/out.{k}"}, append(chunks, chunk("x", strings.Repeat(".", 2000)))...)
		stored := len(natstest.Messages(t, server, "out.*"))
		if stored < 500 || stored+len(rejects) != 1101 || len(rejects[0].Record) != 1100 {
			t.Fatalf("%d stored and %d rejected", stored, len(rejects))
		}
		expect.Error(t, rejects[0], "in/a", "1100 bytes", "max_payload")
		expect.Error(t, rejects[len(rejects)-1], "subject has 6004 bytes")
	})
}

func TestOversizeRejectsAreCutToFit(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, "max_payload: 10000").URL
	lines := []string{strings.Repeat("x", 10_000), "fits", strings.Repeat("\x00<\xff\"", 2500), "\xff" + strings.Repeat("x", 10_000), strings.Repeat("日", 4000)}
	expect.NoError(t, run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
		publishing(nats.Output{URL: server + "/out"}, lines)(p)
		nats.Publish(p.Rejects(), codec.Rejects(), server+"/rejects")
	}))
	wantSame(t, natstest.Bodies(t, server, "out"), lines[1:2])
	rejects := natstest.Bodies(t, server, "rejects")
	if len(rejects) != 4 || strings.Contains(rejects[3], "base64") || len(rejects[0]) < 5000 || !strings.Contains(rejects[1], "of the record's 10000 bytes are kept") {
		t.Errorf("got the rejects %.300q", rejects)
	}
}

func TestStreamsAreCreatedAndNeverAltered(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t).URL
	js := natstest.Connect(t, server)
	theirs := natstest.CreateStream(t, server, jetstream.StreamConfig{Name: "THEIRS", Subjects: []string{"their.>", "part.a"}})
	before := fmt.Sprint(must(theirs.Info(t.Context())).Config)
	for subject, want := range map[string]string{"orders.{k}": "would create stream ORDERS", "their.x": "nats stream edit THEIRS"} {
		description, err := natsclient.Connection{}.CheckOutput(t.Context(), server+"/"+subject)
		expect.NoError(t, err)
		if !strings.Contains(description, want) {
			t.Errorf("the check of %s says %q", subject, description)
		}
	}
	_, err := natsclient.Connection{}.CheckOutput(t.Context(), server+"/part.{k}")
	expect.Error(t, err, "THEIRS stores only part of part.*")

	log, logs := newLog()
	expect.NoError(t, run(t.Context(), flow.Options{Log: log}, func(p *flow.Pipeline) {
		in := flowtest.Rounds[flow.Chunk]{Items: [][]flow.Chunk{{chunk("x", "k")}}}.Read(p)
		for _, subject := range []string{"orders.big", "orders.{k}", "orders", "their.x"} {
			nats.Publish(in, verbatim{}, server+"/"+subject)
		}
	}))
	var streams []string
	for info := range js.ListStreams(t.Context()).Info() {
		streams = append(streams, fmt.Sprint(info.Config.Subjects, info.Config.AllowAtomicPublish, info.State.Msgs))
	}
	if after := fmt.Sprint(must(theirs.Info(t.Context())).Config); after != before {
		t.Errorf("the stream was %s and became %s", before, after)
	}
	slices.Sort(streams)
	wantSame(t, streams, []string{"[orders.*] true 2", "[orders] true 1", "[their.> part.a] false 1"})
	if logs.FilterMessage("created a stream").Len() != 2 || logs.FilterMessageSnippet("does not allow atomic").Len() != 1 {
		t.Errorf("logged %v", logs.All())
	}
}

func TestMistakenURLs(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"http://h/a":                 "looks like nats://",
		"nats:///a":                  "HOST:PORT",
		"nats://h:1":                 "name a subject",
		"nats://h:1/a..b":            "no subject token",
		"nats://h:1/a.*":             "no subject token",
		"nats://h:1/a.x{b}":          "no subject token",
		"nats://h:1/a.{b}x":          "no subject token",
		"nats://h:1/a b":             "no subject token",
		"nats://h:1,tls://g:2/a":     "same scheme",
		"nats://h:1/{a}.b":           "a word of your own",
		"nats://h:1/$JS.API.{a}":     "a word of your own",
		"nats://u:hush@h:1/a.":       "nats://h:1/a.",
		"nats://u:hush/hush@h:1/a":   "%2F",
		"nats://u:1234/hush@h:1/a":   "%2F",
		"nats://u:hush%zz@h:1/a":     "percent-encoded",
		"nats://hush,hush@h:1/a":     "percent-encoded",
		"nats://u:hush#hush@h:1/a":   "percent-encoded",
		"nats://u:hush@h:port/a":     "HOST:PORT",
		"nats://hush@h:1,hush@g:2/*": "nats://h:1,g:2/*",
	} {
		output := nats.Output{URL: url}
		for _, err := range []error{output.Validate(), run(t.Context(), flow.Options{}, publishing(output))} {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
				t.Errorf("%s gives %v, want %q and no secret", url, err, want)
			}
		}
	}
	for _, subject := range []string{"", "a.>.b", "a.{b}", "a*"} {
		expect.Error(t, nats.Input{URL: "nats://h:1/" + subject}.Validate(), "name a subject")
	}
}

// endlessLines emits for as long as the pipeline lets it.
type endlessLines struct{ emitted chan struct{} }

func (endlessLines) Endless() bool { return true }

func (e endlessLines) Read(_ context.Context, _ []byte, out *flow.Emitter[string]) error {
	for line := strings.Repeat("x", 256<<10); ; e.emitted <- struct{}{} {
		if len(e.emitted) == cap(e.emitted) {
			return errors.New("the source was not held back")
		}
		if err := out.Emit(flow.Batch[string]{Items: []string{line}}, nil); err != nil {
			return err
		}
	}
}

func TestSpoolIsBounded(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t).URL
	stream := natstest.CreateStream(t, server, jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out"}, MaxMsgs: 1, Discard: jetstream.DiscardNew})
	log, logs := newLog()
	source := endlessLines{make(chan struct{}, 200)} // 50 MiB
	wait := background(func() error {
		return run(t.Context(), flow.Options{Log: log, Workers: 2, Interval: time.Hour}, func(p *flow.Pipeline) {
			nats.Publish(flow.From(p.Stage("lines"), source), codec.Lines(), server+"/out")
		})
	})
	waitFor(t, "the stream to be full", func() bool {
		return logs.FilterMessageSnippet("waiting for NATS;").Len() > 0 || len(source.emitted) == cap(source.emitted)
	})
	expect.NoError(t, natstest.Connect(t, server).DeleteStream(t.Context(), stream.CachedInfo().Config.Name))
	expect.Error(t, wait(), "lost messages")
}
