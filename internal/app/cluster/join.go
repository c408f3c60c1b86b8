package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/nats/natsstore"
)

// Join makes this process a worker, unless the cluster has another pipeline.
func Join(ctx context.Context, s *spec.Spec, program *job.Program, mode job.Mode, log *zap.Logger) (*Worker, error) {
	// Opening the state checks the server's version and, for run, waits until it is up.
	options := natsstore.Options{Connection: natsclient.Connection(job.Connection(s)), ReadOnly: true, Wait: mode == job.Run, Log: log}
	if store, err := natsstore.Open(ctx, program.State, options); err == nil {
		_ = store.Close()
	} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, context.DeadlineExceeded) { // an election may take longer
		return nil, err
	}
	c, err := connect(s, log)
	if err != nil {
		return nil, err
	}
	w := &Worker{cluster: c, program: program, mode: mode, id: rand.Text()[:12], joined: time.Now()}
	ctx, end := c.untilDenied(ctx)
	defer end(nil)
	repeat := retryRequest
	if mode == job.Run {
		repeat = c.retryThroughOutage
	}
	err = repeat(ctx, func(ctx context.Context) (err error) {
		err = c.openBuckets(ctx, true)
		if err == nil {
			err = w.define(ctx)
		}
		if err == nil {
			w.Completed, _, err = get[time.Time](ctx, c.state, completeKey)
		}
		if err == nil {
			w.queue, err = c.openQueue(ctx)
		}
		if err == nil && len(program.Shuffles()) > 0 {
			w.shuffles, err = c.openShuffles(ctx)
		}
		return err
	})
	if err != nil {
		c.conn.Close()
		return nil, fmt.Errorf("joining cluster %s at %s: %w", s.Name, job.Shown(s.Cluster), cmp.Or(context.Cause(ctx), err))
	}
	return w, nil
}

// define saves the pipeline's definition, if this is the first worker or may replace it.
func (w *Worker) define(ctx context.Context) error {
	own := w.program.Definition()
	saved, revision, err := get[[]string](ctx, w.state, definitionKey)
	if err != nil || slices.Equal(saved, own) {
		return err
	}
	if revision != 0 {
		if !w.spec.Redefine || saved[0] != own[0] {
			return definitionMismatch(saved, own)
		}
		if err := checkShuffles(saved, own); err != nil {
			return err
		}
		if workers, err := w.workers(ctx); err != nil {
			return err
		} else if len(workers) > 0 {
			return job.Refuse(fmt.Errorf("--redefine needs all workers stopped, and process %d on %s is running", workers[0].PID, workers[0].Host))
		}
	}
	return set(ctx, w.state, definitionKey, own, revision)
}

// checkDefinition stops a worker that was frozen, and has missed a --redefine.
func (w *Worker) checkDefinition(ctx context.Context) error {
	if saved, revision, err := get[[]string](ctx, w.state, definitionKey); err == nil && revision != 0 && !slices.Equal(saved, w.program.Definition()) {
		return definitionMismatch(saved, w.program.Definition())
	}
	return nil
}

// checkShuffles refuses a new definition that would look for a key's state in another partition.
func checkShuffles(saved, own []string) error {
	shuffles := func(lines []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.HasPrefix(line, job.ShuffleLine) }), "; ")
	}
	if was, now := shuffles(saved), shuffles(own); was != "" && was != now {
		return job.Refuse(fmt.Errorf("--redefine cannot change how the state is divided\n  cluster: %s\n  here:    %s\nchange that back, or use another --name", was, cmp.Or(now, "(no step with state)")))
	}
	return nil
}

// definitionMismatch returns the refusal that shows the first option that differs.
func definitionMismatch(saved, own []string) error {
	at := 0
	for at < min(len(saved), len(own)) && saved[at] == own[at] {
		at++
	}
	advice := "use the same options as the other workers, or another --name"
	if at > 0 {
		advice += "; to change the pipeline, stop them all and add --redefine"
	}
	const end = "(nothing more)"
	return job.Refuse(fmt.Errorf("a different pipeline has this name\n  cluster: %s\n  here:    %s\n%s",
		slices.Concat(saved, []string{end})[at], slices.Concat(own, []string{end})[at], advice))
}
