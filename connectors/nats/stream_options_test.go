package nats_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

func TestSubjectTransform(t *testing.T) {
	t.Parallel()
	for name, transform := range map[string]jetstream.SubjectTransformConfig{
		"prefix":    {Source: ">", Destination: "kept.>"},
		"wildcard":  {Source: "out.*", Destination: "kept.{{wildcard(1)}}"},
		"partition": {Source: "out.*", Destination: "kept.{{partition(3,1)}}.$1"},
		"split":     {Source: "out.*", Destination: "kept.{{split(1,-)}}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, lines := natstest.Start(t).URL, numbered("a", 100)
			natstest.CreateStream(t, url, jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.*"}, AllowAtomicPublish: true, SubjectTransform: &transform})
			build := publishing(nats.Output{URL: url + "/out.a-b"}, lines)
			expect.NoError(t, crashAfterPublishing(t, build).Run(t.Context(), flow.Options{}, build))
			expect.Error(t, newState(t).Run(t.Context(), flow.Options{}, build), "fresh state would repeat")

			var got flowtest.Recorder[string]
			expect.NoError(t, run(t.Context(), flow.Options{}, reading(nats.Input{URL: url + "/out.*"}, &got)))
			wantSame(t, got.Items(), lines)
			expect.Error(t, run(t.Context(), flow.Options{}, reading(nats.Input{URL: url + "/out.a-b"}, &got)), "stream OUT has a subject_transform", "(out.*)")
		})
	}
}

func TestTransformWithinTheSubjectChangesNothing(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	natstest.CreateStream(t, url, jetstream.StreamConfig{
		Name: "IN", Subjects: []string{"in.*", "other"}, SubjectTransform: &jetstream.SubjectTransformConfig{Source: "in.old", Destination: "in.new"},
	})
	for _, subject := range []string{"in.old", "other", "in.new"} {
		expect.NoError(t, publish(natstest.Connect(t, url), subject, subject))
	}
	for subject, want := range map[string][]string{"in.*": {"in.old", "in.new"}, "other": {"other"}} {
		var got flowtest.Recorder[string]
		expect.NoError(t, run(t.Context(), flow.Options{}, reading(nats.Input{URL: url + "/" + subject}, &got)))
		wantSame(t, got.Items(), want)
	}
}

func TestRepublishedMessagesAllArrive(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		source              string
		copyAllowsBatches   bool
		wantCopies          int
		wantBatchesPossible bool
	}{
		"into an ordinary stream":          {"out.*", false, 200, false},
		"into an atomic stream":            {"out.*", true, 200, true},
		"part of it into an atomic stream": {"out.a", true, 100, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := natstest.Start(t).URL
			natstest.CreateStream(t, url, jetstream.StreamConfig{Name: "COPY", Subjects: []string{"copy"}, AllowAtomicPublish: c.copyAllowsBatches})
			natstest.CreateStream(t, url, jetstream.StreamConfig{
				Name: "OUT", Subjects: []string{"out.*"}, AllowAtomicPublish: true, RePublish: &jetstream.RePublish{Source: c.source, Destination: "copy"},
			})
			output := nats.Output{URL: url + "/out.{k}"}
			var chunks []flow.Chunk
			for _, line := range numbered("a", 100) {
				chunks = append(chunks, chunk(line, "a"), chunk(line, "b"))
			}
			publishChunks(t, output, chunks...)
			natstest.Await(t, url, "copy", c.wantCopies)
			expect.Equal(t, []int{len(ours(t, url, "out.*")), len(ours(t, url, "copy"))}, []int{200, c.wantCopies})

			// State in NATS cannot do without batches.
			err := run(t.Context(), flow.Options{Name: "fenced", Store: openStore(t, url+"/state", nats.StoreOptions{})}, func(p *flow.Pipeline) {
				nats.To(flowtest.Rounds[flow.Chunk]{}.Read(p), verbatim{}, output)
			})
			if c.wantBatchesPossible {
				expect.NoError(t, err)
			} else {
				expect.Error(t, err, "make OUT a source of stream COPY", "republish")
			}
		})
	}
}
