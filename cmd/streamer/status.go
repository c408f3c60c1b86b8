package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/streamer/streamer/internal/app/cluster"
	"github.com/streamer/streamer/internal/app/control"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/service"
	"github.com/streamer/streamer/internal/app/terminal"
	"github.com/streamer/streamer/internal/filesource"
)

// A status is what the command of that name prints.
type status struct {
	State    string           `json:"state"`
	Pipeline job.Status       `json:"pipeline"`
	Running  *control.Live    `json:"running"`
	Cluster  *cluster.Status  `json:"cluster,omitempty"`
	Counts   map[string]int64 `json:"files_by_status"`
	// Hidden counts the files that are done, and whose records may not be visible yet.
	Hidden int64 `json:"files_not_yet_visible"`
	// These sum the receipts.
	Bytes    int64         `json:"bytes"`
	Records  int64         `json:"records"`
	Rejected int64         `json:"rejected"`
	Files    []job.Receipt `json:"files,omitzero"`

	// done counts the finished files by the time of their commit.
	done map[time.Time]int64
}

func newStatus(console *terminal.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show a pipeline's progress, and a receipt for each input file", Args: argCount(0),
		Example: "  streamer status --files\n  streamer status -c pipeline.yaml --json\n  streamer status -c pipelines/ --check",
	}
	var o statusOptions
	cmd.Flags().BoolVar(&o.files, "files", false, "list every input file")
	cmd.Flags().BoolVar(&o.json, "json", false, "print one JSON object for each pipeline")
	cmd.Flags().BoolVar(&o.check, "check", false, "exit 1 if a pipeline is stopped, blocked or overdue, or has failed files")
	return withFiles(cmd, console, stateOption, func(c invocation, files []service.File) error { return c.showStatuses(files, o) })
}

type statusOptions struct{ files, json, check bool }

// showStatuses goes on after a pipeline whose file or state cannot be read.
func (c invocation) showStatuses(files []service.File, o statusOptions) error {
	out := bufio.NewWriter(c.OutOrStdout())
	var errs []error
	var separator string
	for _, f := range files {
		var s *status
		err := f.Err
		if err == nil {
			c.spec = f.Spec
			s, err = c.status(o.files)
		}
		switch {
		case err != nil && len(files) == 1:
			return err
		case err != nil:
			errs = append(errs, errors.New(service.InFile(f.Path, err).Error())) // exit code 1 and not 2, since the others are shown
			continue
		case o.json:
			_ = json.NewEncoder(out).Encode(s) // out keeps the error
		default:
			fmt.Fprint(out, separator)
			s.print(out)
			separator = "\n"
		}
		for _, problem := range s.Pipeline.Problems {
			if o.check && problem.Condition.FailsCheck() {
				errs = append(errs, fmt.Errorf("%s: %s", s.Pipeline.Name, terminal.Visible(problem.Text)))
			}
		}
	}
	return errors.Join(append(errs, out.Flush())...)
}

func (c invocation) status(withFiles bool) (s *status, err error) {
	s = &status{State: job.Shown(c.state().Place), Counts: map[string]int64{}, done: map[time.Time]int64{}}
	if withFiles {
		s.Files = []job.Receipt{}
	}
	if c.spec.Cluster == "" {
		s.Running, s.Pipeline, err = c.state().Status(c.Context(), s.add)
	} else {
		err = s.inspectCluster(c)
	}
	s.Pipeline.Name = cmp.Or(s.Pipeline.Name, c.spec.Name)
	slices.SortStableFunc(s.Files, func(a, b job.Receipt) int { return strings.Compare(a.Path, b.Path) })
	for i := range s.Files {
		s.Files[i].Hidden = s.Pipeline.Hides(s.Files[i].Receipt)
	}
	for committed, count := range s.done {
		if s.Pipeline.Hides(filesource.Receipt{Status: "done", Committed: committed}) {
			s.Hidden += count
		}
	}
	return s, err
}

// inspectCluster makes one status of a cluster's receipts, and of what its workers say.
func (s *status) inspectCluster(c invocation) (err error) {
	whole := &s.Pipeline
	s.Cluster, err = cluster.Inspect(c.Context(), c.spec, func(r filesource.Receipt) {
		s.add(r)
		whole.AddFile(r)
		if r.Committed.After(whole.LastCheckpoint) {
			whole.LastCheckpoint = r.Committed
		}
	})
	if err != nil {
		return err
	}
	whole.In, whole.Rejected = s.Records, s.Rejected
	for _, worker := range s.Cluster.Workers {
		for _, problem := range worker.Status.Problems {
			if problem.Condition != job.IsStarting && !slices.Contains(whole.Problems, problem) {
				whole.Problems = append(whole.Problems, problem)
			}
		}
	}
	if workers := s.Cluster.Workers; len(workers) > 0 && len(workers[0].Status.Stages) > 0 && workers[0].Status.Stages[0].Input != nil {
		input := workers[0].Status.Stages[0] // the oldest worker's, whose figures are only its share
		input.Records, input.Input = whole.In, &job.InputStatus{
			NewestData: whole.LastCheckpoint, Since: workers[0].Joined, ExpectEvery: input.Input.ExpectEvery, Backlog: s.Cluster.Backlog.Bytes,
		}
		whole.Stages = []job.StageStatus{input}
	}
	if len(s.Cluster.Workers) == 0 {
		whole.Stop("the cluster has no worker")
	}
	whole.Assess()
	return nil
}

func (s *status) add(r filesource.Receipt) {
	s.Counts[r.Status]++
	s.Bytes, s.Records, s.Rejected = s.Bytes+r.Bytes, s.Records+r.Records, s.Rejected+r.Rejected
	if r.Status == "done" {
		s.done[r.Committed]++
	}
	if s.Files != nil {
		s.Files = append(s.Files, job.Receipt{Receipt: r})
	}
}
