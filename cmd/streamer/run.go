package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
)

func newReplay(console *terminal.Console) *cobra.Command {
	return withService(&cobra.Command{
		Use:   "replay [INPUT…]",
		Short: "Read what is there now, commit the output, and exit",
		Example: `  streamer replay '*.csv' --where 'price > 100' --select 'id, price' -o out/
  streamer replay books/ --explode 'word = split(line, " ")' \
      --group-by word --agg 'n = count()' --sort -n --limit 10`,
	}, console, job.Replay)
}

func newRun(console *terminal.Console) *cobra.Command {
	return withService(&cobra.Command{
		Use:   "run [INPUT…]",
		Short: "Read what is there, then keep watching; Ctrl-C commits and exits",
		Example: `  streamer run inbox/ --where 'price > 100' -o out/ \
      -o 'nats://127.0.0.1:4222/orders.{status}' --serve-nats 127.0.0.1:4222
  streamer run -c pipeline.yaml --http 9090`,
	}, console, job.Run)
}

// process runs a pipeline, together with its state and its control socket.
func (c invocation) process(program *job.Program, mode job.Mode, server *job.NATSServer) (err error) {
	ctx := c.Context()
	if paths := c.spec.Input.Paths; len(paths) == 1 && len(c.spec.Steps) == 0 && spec.IsYAML(paths[0]) {
		c.log.Warn("reading a YAML file as lines; if it describes a pipeline, put -c before it", zap.String("path", job.Shown(paths[0])))
	}
	store, err := program.Open(ctx, server)
	if mode == job.Run && err != nil && ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	if store != nil {
		defer func() { err = cmp.Or(err, store.Close()) }()
	}
	if c.spec.Cluster != "" {
		return c.work(program, mode)
	}

	for {
		err := c.runJob(program, mode, store)
		if !job.MustRepeat(err) {
			return err
		}
		c.log.Info("reading the input again: later records need wider Parquet columns than the first; --types or --schema saves this")
	}
}

func (c invocation) runJob(program *job.Program, mode job.Mode, store checkpoint.Store) error {
	removeBar := func() {}
	options := job.Options{Store: store}
	if info, err := os.Stdout.Stat(); err == nil && !info.Mode().IsRegular() && c.console.IsTerminal() {
		options.BeforeStdout = func() { removeBar() } // the records may go to the same screen
	}
	j, err := program.Build(options)
	if err != nil {
		return err
	}
	if program.State != "" {
		if stop, err := c.state().Serve(j); err != nil {
			c.log.Warn("status and redo cannot reach this process", zap.Error(err))
		} else {
			defer stop()
		}
	}
	if mode == job.Run {
		c.logStart(program, store)
	} else {
		removeBar = c.console.ShowProgress(func() (read, left int64) {
			s := j.Snapshot()
			return s.Bytes, s.Unread()
		})
	}
	err = j.Run(c.Context())
	removeBar()
	if err != nil {
		return c.explain(err, program)
	}
	c.report(j.Snapshot().Summary, mode)
	return nil
}

// report prints the summary. It is JSON in a daemon whose log is JSON, and in a replay
// only if --log-format asks for that.
func (c invocation) report(summary job.Summary, mode job.Mode) {
	if c.spec.LogFormat == "json" || mode == job.Run && c.logsJSON() {
		c.log.Info(summary.String(), zap.Reflect("summary", summary))
	} else if c.log.Core().Enabled(zap.InfoLevel) {
		c.console.Say(c.prefix + summary.String())
	}
	paths, _ := c.spec.Input.Sources()
	readsFiles, hasState := paths != nil || c.spec.Inputs != nil, mode == job.Run || c.spec.State != ""
	if summary.FailedFiles > 0 && readsFiles && hasState {
		c.log.Warn("a failed file is tried again only if it changes, or after streamer redo --failed")
	}
}

func (c invocation) logStart(program *job.Program, store checkpoint.Store) {
	message := "watching"
	if store.Owner().Epoch > 1 {
		message = "watching, from where the last run ended"
	}
	c.log.Info(message, zap.Strings("inputs", program.Inputs()), zap.String("state", job.Shown(program.State)))
}
