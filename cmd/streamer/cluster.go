package main

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/cluster"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/monitor"
)

// work runs the pipeline as one worker of a cluster. server may be nil.
func (c invocation) work(plan *job.Plan, mode job.Mode, server *monitor.Server) error {
	ctx := c.Context()
	worker, err := cluster.Join(ctx, c.spec, plan, mode, c.log)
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
	if server != nil {
		server.Started(worker.Unreachable)
	}
	if mode == job.Run {
		c.log.Info("watching, as a worker", zap.Strings("inputs", plan.Inputs()), zap.String("state", job.Shown(plan.State)))
	}
	if err := worker.Run(ctx); err != nil && (mode == job.Replay || !errors.Is(err, context.Cause(ctx))) {
		return c.explain(err, plan)
	}
	c.report(worker.Summary(), mode)
	return nil
}
