package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/service"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
)

// withService has a command run the pipelines that its flags describe.
func withService(cmd *cobra.Command, console *terminal.Console, mode job.Mode) *cobra.Command {
	return withFiles(cmd, console, everyOption, func(c invocation, files []service.File) error { return c.serve(mode, files) })
}

// serve runs a service, and each of its pipelines as an invocation of its own.
func (c invocation) serve(mode job.Mode, files []service.File) error {
	s := &service.Service{
		Mode: mode, Several: mode == job.Run && c.flags.Several(), Process: c.spec, Log: c.log,
		Load: func() ([]service.File, error) { return service.Load(c.flags, c.args) },
	}
	if len(files) > 1 && !s.Several {
		return tooManyPipelines(len(files))
	}
	if mode == job.Run && c.Flags().Changed("config") {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		s.Reload = hangups
	}
	s.Logger = func(own *spec.Spec) *zap.Logger {
		log := c.console.Logger(own.LogLevel, c.logsJSON())
		if s.Several {
			return log.With(zap.String("pipeline", own.Name))
		}
		return log
	}
	s.Execute = func(ctx context.Context, v *service.Version, server *job.NATSServer) error {
		own := c
		own.ctx, own.spec, own.log = ctx, v.Spec, v.Log
		if s.Several {
			own.prefix = v.Spec.Name + ": "
		}
		return own.guarded(func(own invocation) error { return own.process(v.Program, s.Mode, server) })
	}
	return s.Run(c.Context(), files)
}
