package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

// outputs are the three places that the daemon writes to, and their consumers.
type outputs struct {
	t                    *testing.T
	dir, prefix, subject string
	s3                   *s3test.FakeServer
	stream               jetstream.Stream
	// taken is from the directory, and published from the stream.
	taken, published *tally
}

func newOutputs(t *testing.T, dir string) *outputs {
	nats := natstest.Start(t)
	o := &outputs{t: t, dir: dir, subject: nats.URL + "/soak", s3: s3test.Fake(t), taken: newTally(), published: newTally()}
	o.prefix = o.s3.Bucket() + "/out/"
	// With the shortest duplicate window, the server hides no repeats.
	o.stream = natstest.CreateStream(t, nats.URL, jetstream.StreamConfig{
		Name: "SOAK", Subjects: []string{"soak"}, AllowAtomicPublish: true, Duplicates: 100 * time.Millisecond,
	})
	consumer, err := o.stream.OrderedConsumer(t.Context(), jetstream.OrderedConsumerConfig{})
	must(t, err)
	consuming, err := consumer.Consume(func(message jetstream.Msg) { o.published.add(string(message.Data())) })
	must(t, err)
	t.Cleanup(consuming.Stop)
	return o
}

func (o *outputs) flags() []string {
	return []string{"-o", o.dir + "/", "-o", o.prefix, "-o", o.subject}
}

// takeParts consumes the directory's parts, and removes them.
func (o *outputs) takeParts() {
	parts, _ := filepath.Glob(filepath.Join(o.dir, "part-*"))
	for _, part := range parts {
		content, err := os.ReadFile(part)
		must(o.t, err)
		for line := range strings.Lines(string(content)) {
			o.taken.add(strings.TrimSuffix(line, "\n"))
		}
		must(o.t, os.Remove(part))
	}
}

// check is given how many records each writer wrote.
func (o *outputs) check(written map[string]int) {
	o.takeParts()
	stored := newTally()
	for _, line := range o.s3.Lines(o.prefix) {
		stored.add(line)
	}
	if uploads := o.s3.Uploads(o.prefix); len(uploads) > 0 {
		o.t.Errorf("S3 has unfinished uploads: %q", uploads)
	}
	info, err := o.stream.Info(o.t.Context())
	must(o.t, err)
	if !eventually(func() bool { return o.published.total() == int(info.State.Msgs) }) {
		o.t.Errorf("%d of the stream's %d messages were consumed", o.published.total(), info.State.Msgs)
	}
	o.report("directory", o.taken, written)
	o.report("S3", stored, written)
	o.report("NATS", o.published, written)
}

func (o *outputs) report(name string, got *tally, written map[string]int) {
	faults := got.verdict(written)
	if len(faults) == 0 {
		o.t.Logf("%s: %d records, each once and in its file's order", name, got.total())
		return
	}
	o.t.Errorf("%s: %d faults, from\n%s\nto\n%s", name, len(faults), strings.Join(faults[:min(len(faults), 5)], "\n"),
		strings.Join(faults[max(0, len(faults)-3):], "\n"))
}
