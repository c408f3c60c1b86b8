package main

import (
	"github.com/spf13/cobra"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/terminal"
)

func newCheck(console *terminal.Console) *cobra.Command {
	return withSpec(&cobra.Command{
		Use:     "check [INPUT…]",
		Short:   "Try a pipeline and show its first records, but write nothing",
		Example: "  streamer check inbox/ --where 'price > 100' -o out/\n  streamer check -c pipeline.yaml",
	}, console, everyOption, func(c invocation) error { return job.Check(c.Context(), c.spec, c.OutOrStdout(), c.log) })
}
