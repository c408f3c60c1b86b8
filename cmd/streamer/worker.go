package main

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/cluster"
	"github.com/streamer/streamer/internal/app/job"
)

// work runs the pipeline as one worker of a cluster.
func (c invocation) work(program *job.Program, mode job.Mode) error {
	ctx := c.Context()
	worker, err := cluster.Join(ctx, c.spec, program, mode, c.log)
	if mode == job.Run && err != nil && ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer worker.Close()
	if !worker.Completed.IsZero() {
		c.console.Say("the cluster completed this replay at " + moment(worker.Completed) + ", so nothing is left to do; another --name runs it again")
		return nil
	}
	program.Started(worker.Unreachable)
	if mode == job.Run {
		c.log.Info("watching, as a worker", zap.Strings("inputs", program.Inputs()), zap.String("state", job.Shown(program.State)))
	}
	if err := worker.Run(ctx); err != nil && (mode == job.Replay || !errors.Is(err, context.Cause(ctx))) {
		return c.explain(err, program)
	}
	c.report(worker.Summary(), mode)
	return nil
}
