package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
	"github.com/streamer/streamer/internal/testutil/tabletest"
)

// outputs are the four places that the daemon writes to, and their consumers.
type outputs struct {
	t                           *testing.T
	dir, prefix, subject, table string
	s3                          *s3test.FakeServer
	stream                      jetstream.Stream
	// taken counts the directory's records, and published the stream's.
	taken, published *tally
	// takenCopy keeps the directory's records, to explain a failure.
	takenCopy *os.File
}

func newOutputs(t *testing.T, dir string) *outputs {
	nats := natstest.Start(t)
	o := &outputs{t: t, dir: filepath.Join(dir, "out"), subject: nats.URL + "/soak", s3: s3test.Fake(t), taken: newTally(), published: newTally()}
	o.table = filepath.Join(dir, "table")
	o.takenCopy = createLog(t, filepath.Join(dir, "output.txt"))
	o.prefix = o.s3.Bucket() + "/out/"
	// The duplicate window is the shortest that NATS allows, so that the server hides no repeats.
	o.stream = natstest.CreateStream(t, nats.URL, jetstream.StreamConfig{
		Name: "SOAK", Subjects: []string{"soak"}, AllowAtomicPublish: true, Duplicates: 100 * time.Millisecond,
	})
	consumer, err := o.stream.OrderedConsumer(t.Context(), jetstream.OrderedConsumerConfig{})
	expect.NoError(t, err)
	consuming, err := consumer.Consume(func(message jetstream.Msg) { o.published.add(string(message.Data())) })
	expect.NoError(t, err)
	t.Cleanup(consuming.Stop)
	return o
}

// flags returns the daemon's flags for the outputs. The table commits often and keeps no
// old version, so that kills also hit its upkeep.
func (o *outputs) flags() []string {
	path := filepath.Join(filepath.Dir(o.dir), "outputs.yaml")
	expect.NoError(o.t, os.WriteFile(path, fmt.Appendf(nil, `outputs:
  - {to: %q, format: lines}
  - {to: %q, format: lines}
  - {to: %q, format: lines}
  - {to: %q, format: delta, roll-interval: 200ms, keep-versions: 0s}
`, o.dir+"/", o.prefix, o.subject, o.table), 0o644))
	return []string{"-c", path}
}

// tableRows counts the table's records. Its rows have no order, so it sorts them.
func (o *outputs) tableRows() *tally {
	type row struct {
		Line string `parquet:"line"`
	}
	rows, err := tabletest.ReadDelta[row](nil, o.table)
	expect.NoError(o.t, err)
	numbers := map[row]int{}
	for _, r := range rows {
		var written record
		_, _ = fmt.Sscan(r.Line, &written.writer, &written.file, &written.number) // the tally notes a damaged line
		numbers[r] = written.number
	}
	slices.SortFunc(rows, func(a, b row) int { return numbers[a] - numbers[b] })
	counted := newTally()
	for _, r := range rows {
		counted.add(r.Line)
	}
	return counted
}

// takeParts counts the directory's parts and removes them, as a consumer would.
func (o *outputs) takeParts() {
	parts, _ := filepath.Glob(filepath.Join(o.dir, "part-*"))
	for _, part := range parts {
		content, err := os.ReadFile(part)
		expect.NoError(o.t, err)
		_, err = o.takenCopy.Write(content)
		expect.NoError(o.t, err)
		for line := range strings.Lines(string(content)) {
			o.taken.add(strings.TrimSuffix(line, "\n"))
		}
		expect.NoError(o.t, os.Remove(part))
	}
}

// check compares each output with what was written.
func (o *outputs) check(written []history) {
	o.takeParts()
	stored := newTally()
	for _, line := range o.s3.Lines(o.prefix) {
		stored.add(line)
	}
	if uploads := o.s3.Uploads(o.prefix); len(uploads) > 0 {
		o.t.Errorf("S3 has unfinished uploads: %q", uploads)
	}
	info, err := o.stream.Info(o.t.Context())
	expect.NoError(o.t, err)
	if !eventually(func() bool { return o.published.total() == int(info.State.Msgs) }) {
		o.t.Errorf("%d of the stream's %d messages were consumed", o.published.total(), info.State.Msgs)
	}

	var previous []string
	for _, output := range []struct {
		name string
		got  *tally
	}{{"directory", o.taken}, {"S3", stored}, {"NATS", o.published}, {"Delta table", o.tableRows()}} {
		faults := output.got.faults(written)
		switch {
		case len(faults) == 0:
			o.t.Logf("%s: %d records, each once, whole and, except in a table, in its file's order", output.name, output.got.total())
		case slices.Equal(faults, previous):
			o.t.Errorf("%s: the same faults", output.name)
		default:
			o.t.Errorf("%s:\n%s", output.name, strings.Join(faults, "\n"))
		}
		previous = faults
	}
}
