package main

import (
	"context"
	"errors"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/cluster"
	"github.com/streamer/streamer/internal/job"
	"github.com/streamer/streamer/internal/monitor"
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

func (s *status) printCluster(line func(label, format string, args ...any)) {
	amount := func(b cluster.Backlog) string {
		return english.Plural(int(b.Files), "file", "") + ", " + humanize.IBytes(uint64(max(0, b.Bytes)))
	}
	line("state", "%s, %s", s.State, english.Plural(len(s.Cluster.Workers), "worker", ""))
	for _, w := range s.Cluster.Workers {
		doing := "idle"
		if w.Reading.Files > 0 {
			doing = "reading " + amount(w.Reading)
		}
		if w.Leader {
			doing += "; finds the input"
		}
		for _, what := range w.Unreachable {
			doing += "; cannot reach " + what
		}
		line("worker", "%s, process %d: %s; %s records in %v", w.Host, w.PID, doing,
			humanize.Comma(w.Summary.In), time.Duration(w.Summary.Seconds)*time.Second)
	}
	line("backlog", "%s", amount(s.Cluster.Backlog))
	if !s.Cluster.Completed.IsZero() {
		line("completed", "%s", moment(s.Cluster.Completed))
	}
}
