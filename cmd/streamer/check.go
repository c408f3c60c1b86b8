package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/service"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
)

func newCheck(console *terminal.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check [INPUT…]",
		Short:   "Try a pipeline and show its first records, but write nothing",
		Example: "  streamer check inbox/ --where 'price > 100' -o out/\n  streamer check -c orders.yaml -c logs.yaml",
	}
	flags := addSpecFlags(cmd, everyOption)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		files, err := service.Load(flags, args)
		if err != nil {
			return err
		} else if len(files) == 0 {
			return job.Refuse(flags.NoFiles())
		}
		c := invocation{Command: cmd, args: args, spec: spec.Process(service.Specs(files)), console: console}
		return c.invoke(flags, func(c invocation) error { return c.check(files, flags.HasFolder()) })
	}
	return cmd
}

// check goes on after a mistake in one file. together says that the pipelines are meant for one process.
func (c invocation) check(files []service.File, together bool) error {
	var errs []error
	var claims service.Claims
	for i, f := range files {
		if i > 0 {
			fmt.Fprintln(c.OutOrStdout())
		}
		err := f.Mistake
		if err == nil {
			clash := cmp.Or(claims.Add(f), f.Spec.JoinProcess(c.spec))
			err = job.Check(c.Context(), f.Spec, c.OutOrStdout(), c.console.Logger(f.Spec.LogLevel, c.logsJSON()))
			if clash != nil && together {
				err = errors.Join(job.Refuse(clash), err)
			} else if clash != nil {
				c.log.Warn("this pipeline cannot share a process with the others", zap.Error(service.InFile(f.Path, clash)))
			}
		}
		if len(files) > 1 {
			err = service.InFile(f.Path, err)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
