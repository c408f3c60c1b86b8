package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/terminal"
)

func newWhy(console *terminal.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "why FILE:LINE [INPUT…]",
		Short:   "Show one record after each step, and where it goes; write nothing",
		Example: "  streamer why inbox/may.csv:1207 -c orders.yaml\n  streamer why may.csv:3 --where 'price > 100' --select id",
	}
	var file string
	var line int64
	withSpecs(cmd, console, everyOption, func(pipelines []invocation) error {
		read := false
		for _, c := range pipelines {
			if len(c.spec.Input.Paths)+len(c.spec.Inputs) == 0 {
				archive, _, _ := strings.Cut(file, "!/")
				c.spec.Input.Paths = []string{archive}
			}
			findings, err := job.Why(c.Context(), c.spec, file, line, len(pipelines) == 1, c.log)
			if errors.Is(err, job.ErrNotAnInput) {
				continue
			} else if err != nil {
				return err
			}
			read = true
			if len(pipelines) > 1 {
				findings = append([]job.Finding{{Label: "pipeline", Text: c.spec.Name}}, findings...)
			}
			for _, finding := range findings {
				fmt.Fprintf(cmd.OutOrStdout(), "%-10s%s\n", finding.Label, terminal.Visible(finding.Text))
			}
		}
		if !read {
			return fmt.Errorf("no input has %s: it lies elsewhere, or is excluded, hidden or not ready", job.Shown(file))
		}
		return nil
	})
	withInputs := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) > 0 {
			colon := strings.LastIndexByte(args[0], ':')
			file = args[0][:max(colon, 0)]
			line, err = strconv.ParseInt(args[0][colon+1:], 10, 64)
		}
		if err != nil || file == "" || line < 1 {
			return job.Refuse(errors.New("name a record by its file and its line from 1, as in streamer why orders.csv:12"))
		}
		return withInputs(cmd, args[1:])
	}
	return cmd
}
