package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/record"
)

// onlyCommands refuses any argument of a command that only groups subcommands, and suggests one.
func onlyCommands(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, command := range cmd.Commands() {
		if command.IsAvailableCommand() {
			names = append(names, command.Name())
		}
	}
	if meant := spec.Suggest(args[0], names); meant != "" {
		return job.Refuse(fmt.Errorf("unknown command %q: did you mean %q? See %s --help", args[0], meant, cmd.CommandPath()))
	}
	return job.Refuse(fmt.Errorf("unknown command %q: put one of these first: %s", job.Shown(args[0]), strings.Join(names, ", ")))
}

func argCount(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == n {
			return nil
		}
		return job.Refuse(fmt.Errorf("wrong number of arguments: use %s", cmd.UseLine()))
	}
}

func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return job.Refuse(fmt.Errorf("%w: see %s --help", err, cmd.CommandPath()))
	}
	typed := "--" + unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		typed, _, _ = strings.Cut("-"+letters, "=") // the value may be secret
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if meant := spec.Suggest(strings.TrimLeft(typed, "-"), names); meant != "" {
		return job.Refuse(fmt.Errorf("unknown flag %s: did you mean --%s? See %s --help", typed, meant, cmd.CommandPath()))
	}
	return job.Refuse(fmt.Errorf("unknown flag %s: see %s --help", typed, cmd.CommandPath()))
}

// guarded turns a panic of a command, or of its pipeline, into an error without a stack.
func (c invocation) guarded(run func(invocation) error) error {
	err := flow.Guard(func() error { return run(c) })
	if fault, ok := errors.AsType[*flow.PanicError](err); ok {
		c.log.Debug("panic", zap.ByteString("stack", fault.Stack))
		return fmt.Errorf("%w\n(this is a fault in streamer: please report it, with the log of --log-level debug)", err)
	}
	return err
}

// explain adds advice to the error of a run.
func (c invocation) explain(err error, program *job.Program) error {
	reject, rejected := errors.AsType[flow.Reject](err)
	_, fieldMissing := errors.AsType[*record.MissingField](err)
	_, panicked := errors.AsType[*flow.PanicError](err)
	switch stopped := errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(c.Context())); {
	case panicked:
		return err
	case readerGone(err) && len(c.spec.Outputs) > 1:
		return errors.New("standard output was closed, so the other outputs are unfinished: let its reader take everything, or use --limit")
	case stopped && program.State == "":
		return errors.New("interrupted before the output was committed")
	case stopped:
		return errors.New("interrupted: the same command goes on from here")
	case errors.Is(err, fs.ErrNotExist) && slices.ContainsFunc(c.args, func(arg string) bool { return strings.HasPrefix(err.Error(), "input "+arg+":") }):
		return fmt.Errorf("%w\n(check the path; if it was meant as part of a flag's value, put that value in quotes)", err)
	case !rejected || c.spec.Rejects != "":
		return err
	case fieldMissing:
		return fmt.Errorf("%w\n(correct the name, or write \"text\" in quotes; if only some files lack the field, --rejects DEST sets those aside)", err)
	case reject.WholeFile:
		return fmt.Errorf("%w\n(--rejects DEST sets such files aside and goes on)", err)
	}
	return fmt.Errorf("%w\n(--rejects DEST sets bad records aside and goes on)", err)
}
