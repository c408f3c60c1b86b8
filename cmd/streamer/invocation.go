package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/control"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/service"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
)

// An invocation is a command with its flags read.
type invocation struct {
	*cobra.Command
	args    []string
	flags   *spec.Flags
	spec    *spec.Spec
	console *terminal.Console
	log     *zap.Logger
	// ctx, unless nil, is that of one pipeline. prefix names that pipeline, if it is one of several.
	ctx    context.Context
	prefix string
}

// Context ends when the command, or its pipeline, is to stop.
func (c invocation) Context() context.Context { return cmp.Or(c.ctx, c.Command.Context()) }

// withFiles gives a command the wanted flags of a spec, and has it run with the pipelines that
// they describe. There is at least one. The invocation's spec has the options of the whole process.
func withFiles(cmd *cobra.Command, console *terminal.Console, wanted func(spec.Option) bool, run func(invocation, []service.File) error) *cobra.Command {
	flags := addSpecFlags(cmd, wanted)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, err := service.Load(flags, args)
		if err != nil {
			return err
		}
		if len(files) == 0 {
			return job.Refuse(flags.NoFiles())
		}
		c := invocation{Command: cmd, args: args, flags: flags, spec: spec.Process(service.Specs(files)), console: console}
		c.log = console.Logger(c.spec.LogLevel, c.logsJSON())
		for _, flag := range flags.Overridden() {
			c.log.Warn("a flag is given more than once, and only its last value applies", zap.String("flag", flag))
		}
		return c.guarded(func(c invocation) error { return run(c, files) })
	}
	return cmd
}

// withSpecs is withFiles for a command that needs all its pipelines to load. It has an invocation for each.
func withSpecs(cmd *cobra.Command, console *terminal.Console, wanted func(spec.Option) bool, run func([]invocation) error) *cobra.Command {
	return withFiles(cmd, console, wanted, func(c invocation, files []service.File) error {
		var pipelines []invocation
		for _, f := range files {
			if f.Err != nil {
				return f.Err
			}
			c.spec = f.Spec
			pipelines = append(pipelines, c)
		}
		return run(pipelines)
	})
}

// withSpec is withSpecs for a command that takes one pipeline.
func withSpec(cmd *cobra.Command, console *terminal.Console, wanted func(spec.Option) bool, run func(invocation) error) *cobra.Command {
	return withSpecs(cmd, console, wanted, func(pipelines []invocation) error {
		if len(pipelines) > 1 {
			return tooManyPipelines(len(pipelines))
		}
		return run(pipelines[0])
	})
}

func tooManyPipelines(count int) error {
	return job.Refuse(fmt.Errorf("--config names %d pipelines, and this command takes one: run it once for each file", count))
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

func (c invocation) logsJSON() bool {
	return c.spec.LogFormat == "json" || c.spec.LogFormat == "" && !c.console.IsTerminal()
}

func (c invocation) state() control.State {
	return control.State{Place: job.StateOf(c.spec), Connection: job.Connection(c.spec)}
}

func everyOption(spec.Option) bool { return true }

func connectionOption(o spec.Option) bool { return o.Group() == spec.NATSGroup && o.Env() != "" }

func stateOption(o spec.Option) bool {
	return o.Flag() == "state" || o.Flag() == "cluster" || o.Flag() == "name" || connectionOption(o)
}
