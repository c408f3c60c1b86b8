package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/terminal"
)

func newCheck(console *terminal.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check [INPUT…]",
		Short:   "Try a pipeline and show its first records, but write nothing",
		Example: "  streamer check inbox/ --where 'price > 100' -o out/\n  streamer check -c orders.yaml -c logs.yaml",
	}
	flags := addSpecFlags(cmd, everyOption)
	checkFile := func(file string, args []string) error {
		s, err := flags.SpecOf(file, args)
		if err != nil {
			return job.Refuse(err)
		}
		return invocation{Command: cmd, args: args, spec: s, console: console}.invoke(flags, func(c invocation) error {
			return job.Check(c.Context(), c.spec, c.OutOrStdout(), c.log)
		})
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		files, err := flags.Files()
		if err == nil && len(files) == 0 {
			err = flags.NoFiles()
		}
		if err != nil {
			return job.Refuse(err)
		}
		// A mistake in one file does not keep the others from being checked.
		var errs []error
		for i, file := range files {
			if i > 0 {
				fmt.Fprintln(cmd.OutOrStdout())
			}
			err := checkFile(file, args)
			if err != nil && len(files) > 1 && !strings.HasPrefix(err.Error(), file) {
				err = fmt.Errorf("%s: %w", file, err)
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	}
	return cmd
}
