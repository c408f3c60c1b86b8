package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// A meter counts the records that pass a point between steps, and the rejects so far.
type meter struct{ records, rejects atomic.Int64 }

func (m *meter) total() int64 { return m.records.Load() + m.rejects.Load() }

func (j *Job) measure(records record.Stream) record.Stream {
	m := new(meter)
	j.meters = append(j.meters, m)
	return m.measure(records)
}

func (m *meter) measure(records record.Stream) record.Stream {
	count := func(_ context.Context, in, out *flow.Batch[record.Block]) error {
		rows := 0
		for i := range in.Items {
			rows += len(in.Items[i].Rows)
		}
		m.records.Add(int64(rows))
		for i := range in.Rejects {
			if !in.Rejects[i].WholeFile {
				m.rejects.Add(1)
			}
		}
		out.Items, out.Origins = in.Items, in.Origins
		return nil
	}
	return flow.Apply(records, func() flow.Step[record.Block, record.Block] { return count })
}

// A Summary accounts for what a job has done in this run. Unless it is Reshaped,
// In = Out + Filtered + Rejected + InFailedFiles.
type Summary struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// In counts the records read, bad ones too, and Out those that the last step passed on.
	In       int64 `json:"in"`
	Out      int64 `json:"out"`
	Filtered int64 `json:"filtered"`
	Rejected int64 `json:"rejected"`
	// InFailedFiles counts the records that were read from files that a step then failed.
	InFailedFiles int64 `json:"in_failed_files,omitempty"`
	// Revised counts the results that late records have changed after they were written.
	Revised int64 `json:"revised,omitempty"`
	// Reshaped says that a step combines or splits records.
	Reshaped    bool  `json:"reshaped,omitempty"`
	FailedFiles int64 `json:"failed_files,omitempty"`
	// Undelivered counts the files that were skipped because they were still being delivered.
	Undelivered int64         `json:"undelivered,omitempty"`
	ShortRows   int64         `json:"short_rows,omitempty"`
	Seconds     float64       `json:"seconds"`
	Outputs     []OutputCount `json:"outputs"`
	Rejects     string        `json:"rejects,omitempty"`
}

// An OutputCount says how many records an output was given.
type OutputCount struct {
	To      string `json:"to"`
	Records int64  `json:"records"`
}

func (j *Job) summary() Summary {
	stats, last := &j.Pipeline.Stats, j.meters[len(j.meters)-1]
	s := j.program.emptySummary()
	s.In, s.Rejected, s.FailedFiles = j.joined.total(), stats.Rejected.Load(), stats.FailedFiles.Load()
	s.Seconds = time.Since(j.started).Round(time.Millisecond).Seconds()
	// An output may still reject what the steps have passed.
	s.Filtered = j.unrouted.Load()
	s.Out = max(0, last.records.Load()-s.Filtered-max(0, s.Rejected-last.rejects.Load()))
	for _, source := range j.sources {
		s.Files += source.Stats.Files.Load()
		s.Bytes += source.Stats.Bytes.Load()
		s.Undelivered += source.Stats.Skipped.Load()
	}
	for _, part := range j.withInputs() {
		part.addSteps(&s)
	}
	for i, sink := range j.sinks {
		s.Outputs[i].Records = sink.Stats.Records.Load()
	}
	if s.Rejected+s.FailedFiles > 0 && j.program.rejects != nil {
		s.Rejects = j.program.rejects.name
	}
	return s
}

// addSteps counts what the job's own sources have read, and what its own steps have done with records.
func (j *Job) addSteps(s *Summary) {
	if len(j.program.spec.Input.Paths) > 0 {
		skipped := j.decoder.SkippedRows.Load()
		s.In, s.Filtered = s.In+j.meters[0].total()+skipped, s.Filtered+skipped
		s.ShortRows += j.decoder.ShortRows.Load()
	}
	for i, step := range j.program.steps {
		failed := j.stages[i].Stats.Skipped.Load()
		s.InFailedFiles += failed
		s.Revised = cmp.Or(j.stages[i].Stats.Revised.Load(), s.Revised)
		if step.filters() {
			s.Filtered += max(0, j.meters[i].total()-j.meters[i+1].total()-failed)
		}
	}
}

// emptySummary returns the summary before any job has run.
func (p *Program) emptySummary() (s Summary) {
	s.Reshaped = slices.ContainsFunc(p.allSteps(), step.reshapes)
	for _, output := range p.outputs {
		s.Outputs = append(s.Outputs, OutputCount{To: output.name})
	}
	return s
}

// plus adds the summary of another job of the same program.
func (s Summary) plus(other Summary) Summary {
	s.Files, s.Bytes, s.In, s.Out = s.Files+other.Files, s.Bytes+other.Bytes, s.In+other.In, s.Out+other.Out
	s.Filtered, s.Rejected, s.ShortRows = s.Filtered+other.Filtered, s.Rejected+other.Rejected, s.ShortRows+other.ShortRows
	s.FailedFiles, s.InFailedFiles = s.FailedFiles+other.FailedFiles, s.InFailedFiles+other.InFailedFiles
	s.Revised += other.Revised
	s.Undelivered, s.Seconds = s.Undelivered+other.Undelivered, max(s.Seconds, other.Seconds)
	s.Rejects, s.Outputs = cmp.Or(s.Rejects, other.Rejects), slices.Clone(s.Outputs)
	for i, output := range other.Outputs {
		s.Outputs[i].Records += output.Records
	}
	return s
}

// String returns the summary as one line.
func (s Summary) String() string {
	var line strings.Builder
	add := func(wanted bool, format string, args ...any) {
		if wanted {
			fmt.Fprintf(&line, format, args...)
		}
	}
	add(s.Files > 0 || s.In == 0, "%s, ", counted(s.Files, "file"))
	add(true, "%s in: ", counted(s.In, "record"))
	add(!s.Reshaped, "%s out + %s filtered + %s rejected", humanize.Comma(s.Out), humanize.Comma(s.Filtered), humanize.Comma(s.Rejected))
	add(s.Reshaped, "%s filtered, %s rejected, %s out", humanize.Comma(s.Filtered), humanize.Comma(s.Rejected), counted(s.Out, "result"))
	add(s.InFailedFiles > 0, " + %s in failed files", humanize.Comma(s.InFailedFiles))
	add(s.Revised > 0, "; %s", counted(s.Revised, "revision"))
	add(s.ShortRows > 0, "; %s", counted(s.ShortRows, "short row"))
	add(s.FailedFiles > 0, "; %s failed", counted(s.FailedFiles, "file"))
	add(s.Undelivered > 0, "; %s skipped as still being delivered", counted(s.Undelivered, "file"))
	add(true, "; %v; to ", time.Duration(s.Seconds*float64(time.Second)).Round(time.Millisecond))
	for i, output := range s.Outputs {
		add(i > 0, ", ")
		add(true, "%s", output.To)
		add(output.Records != s.Out, " (%s)", humanize.Comma(output.Records))
	}
	add(s.Rejects != "", "; rejects in %s", s.Rejects)
	return line.String()
}

func counted(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}
