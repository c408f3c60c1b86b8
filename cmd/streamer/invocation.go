package main

import (
	"github.com/spf13/cobra"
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
}

// withSpec gives a command the spec's flags that it wants, and has it run with the spec.
func withSpec(cmd *cobra.Command, console *terminal.Console, wanted func(spec.Option) bool, run func(invocation) error) *cobra.Command {
	var flags spec.Flags
	flags.Register(cmd.Flags(), wanted)
	completeChoices(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := flags.Spec(args)
		if err != nil {
			return job.Refuse(err)
		}
		call := invocation{Command: cmd, args: args, spec: s, console: console}
		call.log = console.Logger(s.LogLevel, call.logsJSON())
		return call.guarded(run)
	}
	return cmd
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
