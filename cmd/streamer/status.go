package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/streamer/streamer/internal/app/cluster"
	"github.com/streamer/streamer/internal/app/control"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/terminal"
	"github.com/streamer/streamer/internal/filesource"
)

// failuresShown is how many failed files a status without --files names.
const failuresShown = 10

// A status is what the command of that name prints.
type status struct {
	State    string               `json:"state"`
	Running  *control.Live        `json:"running"`
	Cluster  *cluster.Status      `json:"cluster,omitempty"`
	Counts   map[string]int64     `json:"files_by_status"`
	Bytes    int64                `json:"bytes"`
	Records  int64                `json:"records"`
	Rejected int64                `json:"rejected"`
	Files    []filesource.Receipt `json:"files,omitzero"`

	failures []filesource.Receipt
}

func newStatus(console *terminal.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show a pipeline's progress, and a receipt for each input file", Args: argCount(0),
		Example: "  streamer status --files\n  streamer status -c pipeline.yaml --json",
	}
	withFiles := cmd.Flags().Bool("files", false, "list every input file")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object")
	return withSpec(cmd, console, stateOption, func(c invocation) (err error) {
		s := &status{State: job.Shown(c.state().Place), Counts: map[string]int64{}}
		if *withFiles {
			s.Files = []filesource.Receipt{}
		}
		if c.spec.Cluster == "" {
			s.Running, err = c.state().Status(c.Context(), s.add)
		} else {
			s.Cluster, err = cluster.Inspect(c.Context(), c.spec, s.add)
			slices.SortStableFunc(s.Files, func(a, b filesource.Receipt) int { return strings.Compare(a.Path, b.Path) })
		}
		if err != nil {
			return err
		}
		out := bufio.NewWriter(c.OutOrStdout())
		if *asJSON {
			err = json.NewEncoder(out).Encode(s)
		} else {
			s.print(out)
		}
		return cmp.Or(err, out.Flush())
	})
}

func (s *status) add(r filesource.Receipt) {
	s.Counts[r.Status]++
	s.Bytes, s.Records, s.Rejected = s.Bytes+r.Bytes, s.Records+r.Records, s.Rejected+r.Rejected
	if s.Files != nil {
		s.Files = append(s.Files, r)
	} else if r.Status == "failed" && len(s.failures) < failuresShown {
		s.failures = append(s.failures, r)
	}
}

func (s *status) print(out io.Writer) {
	line := func(label, format string, args ...any) {
		fmt.Fprintf(out, "%-12s%s\n", label, terminal.Visible(fmt.Sprintf(format, args...)))
	}
	if live := s.Running; s.Cluster != nil {
		s.printCluster(line)
	} else if live == nil {
		line("state", "%s, not running", s.State)
	} else {
		line("state", "%s, running as process %d", s.State, live.PID)
		line("this run", "%v", live.Summary)
		line("backlog", "%s", humanize.IBytes(uint64(max(0, live.BacklogBytes))))
		line("checkpoint", "%s", moment(live.LastCheckpoint))
		if live.HeldBy != "" {
			line("event time", "waits for %s, which is not finished", live.HeldBy)
		}
		for _, stage := range live.Unreachable {
			line("unreachable", "%s", stage)
		}
	}
	var counts []string
	for _, name := range []string{"done", "reading", "waiting", "failed", "skipped"} {
		if count := s.Counts[name]; count > 0 || name == "done" {
			counts = append(counts, humanize.Comma(count)+" "+name)
		}
	}
	line("files", "%s", strings.Join(counts, ", "))
	line("records", "%s read from %s, %s rejected", humanize.Comma(s.Records), humanize.IBytes(uint64(s.Bytes)), humanize.Comma(s.Rejected))
	for _, r := range s.failures {
		line("failed", "%s: %s", r.Path, r.Cause)
	}
	if s.Counts["failed"] > 0 {
		line("", "once the cause is mended, streamer redo --failed reads failed files again")
	}
	if len(s.Files) > 0 {
		printReceipts(out, s.Files)
	}
}

func (s *status) printCluster(line func(label, format string, args ...any)) {
	amount := func(b cluster.Backlog) string {
		return english.Plural(int(b.Files), "file", "") + ", " + humanize.IBytes(uint64(max(0, b.Bytes)))
	}
	line("state", "%s, %s", s.State, english.Plural(len(s.Cluster.Workers), "worker", ""))
	for _, w := range s.Cluster.Workers {
		doing := "idle"
		if w.Reading.Files > 0 {
			doing = "reading " + amount(w.Reading)
		}
		if w.Leader {
			doing += "; finds the input"
		}
		for _, what := range w.Unreachable {
			doing += "; cannot reach " + what
		}
		line("worker", "%s, process %d: %s; %s records in %v", w.Host, w.PID, doing,
			humanize.Comma(w.Summary.In), time.Duration(w.Summary.Seconds)*time.Second)
	}
	line("backlog", "%s", amount(s.Cluster.Backlog))
	if !s.Cluster.Completed.IsZero() {
		line("completed", "%s", moment(s.Cluster.Completed))
	}
}

func printReceipts(out io.Writer, receipts []filesource.Receipt) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSTATUS\tBYTES\tRECORDS\tREJECTED\tCOMMITTED\tFILE")
	for _, r := range receipts {
		file := r.Path
		if r.MovedTo != "" {
			file += " (moved to " + r.MovedTo + ")"
		} else if r.Gone {
			file += " (gone)"
		}
		if r.Cause != "" {
			file += ": " + r.Cause
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\t%s\n", r.Status, r.Bytes, r.Records, r.Rejected, moment(r.Committed), terminal.Visible(file))
	}
	_ = table.Flush() // out keeps the error
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Format(time.RFC3339)
}
