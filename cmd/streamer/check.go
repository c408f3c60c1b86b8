package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/service"
	"github.com/streamer/streamer/internal/app/terminal"
)

func newCheck(console *terminal.Console) *cobra.Command {
	return withFiles(&cobra.Command{
		Use:     "check [INPUT…]",
		Short:   "Try a pipeline and show its first records, but write nothing",
		Example: "  streamer check inbox/ --where 'price > 100' -o out/\n  streamer check -c orders.yaml -c logs.yaml",
	}, console, everyOption, invocation.check)
}

// check goes on after a mistake in one file. The pipelines of a folder must be able to share a
// process, while files that are named one by one may be meant to run apart.
func (c invocation) check(files []service.File) error {
	conflicts := make([]error, len(files))
	if c.flags.Several() {
		conflicts = service.Conflicts(files, c.spec)
	}
	var errs []error
	for i, f := range files {
		if i > 0 {
			fmt.Fprintln(c.OutOrStdout())
		}
		err := f.Err
		if err == nil {
			err = job.Check(c.Context(), f.Spec, c.OutOrStdout(), c.console.Logger(f.Spec.LogLevel, c.logsJSON()))
		}
		switch _, refused := errors.AsType[job.Refusal](err); {
		case conflicts[i] == nil || refused:
		case c.flags.HasFolder():
			err = errors.Join(conflicts[i], err)
		default:
			c.log.Warn("this pipeline cannot share a process with the others", zap.Error(service.InFile(f.Path, conflicts[i])))
		}
		if len(files) > 1 {
			err = service.InFile(f.Path, err)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
