package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/control"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
)

// An invocation is a command with its flags read.
type invocation struct {
	*cobra.Command
	args    []string
	spec    *spec.Spec
	console *terminal.Console
	log     *zap.Logger
	// ctx, unless nil, is that of one pipeline. prefix names that pipeline, if it is one of several.
	ctx    context.Context
	prefix string
}

// Context ends when the command, or its pipeline, is to stop.
func (c invocation) Context() context.Context { return cmp.Or(c.ctx, c.Command.Context()) }

// withSpec gives a command the spec's flags that it wants, and has it run with the spec.
func withSpec(cmd *cobra.Command, console *terminal.Console, wanted func(spec.Option) bool, run func(invocation) error) *cobra.Command {
	flags := addSpecFlags(cmd, wanted)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := flags.Spec(args)
		if err != nil {
			return job.Refuse(err)
		}
		return invocation{Command: cmd, args: args, spec: s, console: console}.invoke(flags, run)
	}
	return cmd
}

// addSpecFlags adds the wanted flags to a command, after its own.
func addSpecFlags(cmd *cobra.Command, wanted func(spec.Option) bool) *spec.Flags {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.NoOptDefVal == "" {
			flag.Value = &onlyOnce{Value: flag.Value}
		}
	})
	flags := new(spec.Flags)
	flags.Register(cmd.Flags(), wanted)
	completeChoices(cmd)
	return flags
}

// onlyOnce is a flag's value that refuses to be replaced.
type onlyOnce struct {
	pflag.Value
	set bool
}

func (o *onlyOnce) Set(text string) error {
	if o.set {
		return errors.New("this flag can be given only once")
	}
	o.set = true
	return o.Value.Set(text)
}

// invoke sets up the log and calls run.
func (c invocation) invoke(flags *spec.Flags, run func(invocation) error) error {
	c.log = c.console.Logger(c.spec.LogLevel, c.logsJSON())
	for _, flag := range flags.Overridden() {
		c.log.Warn("a flag is given more than once, and only its last value applies", zap.String("flag", flag))
	}
	return c.guarded(run)
}

func (c invocation) logsJSON() bool {
	return c.spec.LogFormat == "json" || c.spec.LogFormat == "" && !c.console.IsTerminal()
}

func (c invocation) state() control.State {
	return control.State{Place: job.StateOf(c.spec), Connection: job.Connection(c.spec)}
}

func everyOption(spec.Option) bool { return true }

func connectionOption(o spec.Option) bool { return o.Env() != "" }

func stateOption(o spec.Option) bool {
	return o.Flag() == "state" || o.Flag() == "cluster" || o.Flag() == "name" || connectionOption(o)
}
