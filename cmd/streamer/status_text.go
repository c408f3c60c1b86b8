package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/terminal"
)

// A lineFunc prints one labelled line of a status.
type lineFunc = func(label, format string, args ...any)

func (s *status) print(out io.Writer) {
	line := func(label, format string, args ...any) {
		fmt.Fprintf(out, "%-12s%s\n", label, terminal.Visible(fmt.Sprintf(format, args...)))
	}
	p := &s.Pipeline
	line("pipeline", "%s", p.Name)
	line("status", "%s", p.Verdict)
	for _, problem := range p.Problems[min(1, len(p.Problems)):] {
		line("", "%s", problem.Text)
	}
	if s.Cluster != nil {
		s.printCluster(line)
	} else {
		s.printProcess(line)
	}
	for _, stage := range p.Stages {
		s.printStage(line, stage)
	}
	if p.HeldBy != "" {
		line("event time", "waits for %s, which is not finished", p.HeldBy)
	}
	read, rejected := p.In, p.Rejected
	if p.Stages == nil { // no run has kept totals in the state
		read, rejected = s.Records, s.Rejected
	}
	line("records", "%s read, %s rejected", humanize.Comma(read), humanize.Comma(rejected))
	for _, cause := range p.Causes {
		line("rejected", "%s like %s", humanize.Comma(cause.Count), cause)
	}
	s.printFiles(line)
	if len(s.Files) > 0 {
		printReceipts(out, s.Files)
	}
}

func (s *status) printProcess(line lineFunc) {
	p, live := &s.Pipeline, s.Running
	if live == nil {
		line("state", "%s, not running", s.State)
	} else {
		line("state", "%s, running as process %d", s.State, live.PID)
		line("this run", "%v", live.Summary)
		line("backlog", "%s", size(live.BacklogBytes))
		for _, stage := range live.Unreachable {
			line("unreachable", "%s", stage)
		}
	}
	line("checkpoint", "%s", moment(p.LastCheckpoint))
	var sizes []string
	for i, bytes := range []int64{p.StateBytes, p.MemoryBytes, p.SpilledBytes} {
		if bytes > 0 {
			sizes = append(sizes, size(bytes)+" "+[]string{"stored", "in memory", "spilled to disk"}[i])
		}
	}
	if sizes != nil {
		line("state size", "%s", strings.Join(sizes, ", "))
	}
}

func (s *status) printStage(line lineFunc, stage job.StageStatus) {
	if in := stage.Input; in != nil {
		text := "no data yet"
		if !in.NewestData.IsZero() {
			text = fmt.Sprintf("newest data %s, %s ago", moment(in.NewestData), age(in.NewestData))
		}
		if s.Running != nil {
			text += "; backlog " + size(in.Backlog)
		}
		line("input", "%s: %s", strings.TrimSpace(stage.Branch+" "+stage.Detail), text)
	}
	if o := stage.Output; o != nil {
		text := fmt.Sprintf("%s written, %s committed, %s visible", humanize.Comma(o.Written), humanize.Comma(o.Committed), humanize.Comma(o.Visible))
		if o.Rescued > 0 {
			text += "; values in _rescued: " + humanize.Comma(o.Rescued)
		}
		if files := o.Written - s.Pipeline.Rejected; stage.Role == job.Rejects && files > 0 {
			text += "; notes of failed files among them: " + humanize.Comma(files)
		}
		line(string(stage.Role), "%s: %s", stage.Detail, text)
	}
	if !stage.Watermark.IsZero() {
		line("event time", "%s: %s, %s behind", stage.ID, moment(stage.Watermark), age(stage.Watermark))
	}
	if stage.Revised > 0 {
		line("revisions", "%s: %s", stage.ID, humanize.Comma(stage.Revised))
	}
}

func (s *status) printFiles(line lineFunc) {
	p := &s.Pipeline
	counts := []string{humanize.Comma(s.Counts["done"]-s.Hidden) + " done"}
	add := func(count int64, name string) {
		if count > 0 {
			counts = append(counts, humanize.Comma(count)+" "+name)
		}
	}
	add(s.Hidden, "committed and not yet visible")
	add(s.Counts["reading"], "reading")
	add(s.Counts["waiting"], "waiting")
	add(p.FailedFiles, "failed")
	add(s.Counts["failed"]-p.FailedFiles, "failed and since gone")
	add(s.Counts["skipped"], "skipped")
	line("files", "%s; %s read", strings.Join(counts, ", "), size(s.Bytes))
	for _, failure := range p.Failures {
		line("failed", "%s: %s", failure.Path, failure.Cause)
	}
	if p.FailedFiles > 0 {
		line("", "replace or remove a failed file, or mend the cause and use streamer redo --failed")
	}
}

func printReceipts(out io.Writer, receipts []job.Receipt) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSTATUS\tBYTES\tRECORDS\tREJECTED\tCOMMITTED\tFILE")
	for _, r := range receipts {
		file := r.Path
		if r.MovedTo != "" {
			file += " (moved to " + r.MovedTo + ")"
		} else if r.Gone {
			file += " (gone)"
		}
		if r.Hidden {
			r.Status, file = "committed", file+": not yet visible"
		}
		if r.Cause != "" {
			file += ": " + r.Cause
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\t%s\n", r.Status, r.Bytes, r.Records, r.Rejected, moment(r.Committed), terminal.Visible(file))
	}
	_ = table.Flush() // out keeps the error
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

func age(t time.Time) string { return job.Span(max(0, time.Since(t).Truncate(time.Second))) }

func moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Format(time.RFC3339)
}
