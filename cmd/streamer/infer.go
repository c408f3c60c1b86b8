package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
)

func newInfer(console *terminal.Console) *cobra.Command {
	return withSpec(&cobra.Command{
		Use:   "infer [INPUT…]",
		Short: "Print the fields and types of a sample of the input, as YAML",
		Example: `  streamer infer events/ > events.schema.yaml
  streamer run events/ --schema events.schema.yaml -o out/`,
	}, console, readingOption, func(c invocation) error { return job.Infer(c.Context(), c.spec, c.OutOrStdout(), c.log) })
}

// readingOption reports whether an option affects which records and fields are read.
func readingOption(o spec.Option) bool {
	switch o.Flag() {
	case "parse", "give-up", "log-level", "log-format":
		return true
	case "types", "schema", "after", "after-delay":
		return false
	}
	return !slices.Contains([]string{spec.StepsGroup, spec.OutputGroup, spec.OperationGroup}, o.Group())
}
