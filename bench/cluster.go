package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// A cluster is the worker processes of one backfill, and their NATS server.
type cluster struct {
	trial
	nats *server.Server
	name string
	// pinned gives each worker a core of its own. The NATS server runs on the same cores.
	pinned bool
}

// withCluster starts a NATS server for the length of a measurement.
func (b *bench) withCluster(j job, measure func(*cluster) (string, error)) (string, error) {
	t, err := b.newTrial(j)
	if err != nil {
		return "", err
	}
	nats, err := b.startNATS()
	if err != nil {
		return "", err
	}
	defer nats.WaitForShutdown()
	defer nats.Shutdown()
	return measure(&cluster{trial: t, nats: nats})
}

// firstWorker gives the cluster a new name, so that it starts without state, and returns
// the command of its first worker.
func (b *bench) firstWorker(c *cluster) *exec.Cmd {
	c.name = strconv.FormatInt(time.Now().UnixNano(), 36)
	return b.worker(c, 0)
}

func (b *bench) worker(c *cluster, number int) *exec.Cmd {
	args := slices.Concat([]string{b.binary, "replay", "--cluster", c.nats.ClientURL(), "--name", c.name}, c.streamerFlags())
	if c.pinned {
		args = append([]string{"taskset", "-c", strconv.Itoa(number)}, args...)
	}
	command := exec.Command(args[0], args[1:]...)
	command.Env = append(os.Environ(), c.env...)
	return command
}

// timeWorkers times a backfill, from the workers' start to the last one's exit.
func (b *bench) timeWorkers(c *cluster, workers int) (timing, error) {
	return b.repeat(c.trial, func() *exec.Cmd { return b.firstWorker(c) }, func(first *exec.Cmd, logged *processLog) (err error) {
		all := []*exec.Cmd{first}
		for number := 1; number < workers; number++ {
			next := b.worker(c, number)
			next.Stderr = logged
			all, err = append(all, next), errors.Join(err, next.Start())
		}
		for _, worker := range all {
			err = errors.Join(err, worker.Wait())
		}
		return err
	})
}

// timeSizes returns the median seconds of a backfill for each number of workers. It fails if
// an output differs from that of a single process.
func (b *bench) timeSizes(c *cluster, sizes ...int) (seconds []float64, err error) {
	once := *b
	once.runs = 0
	if _, err := once.replay(c.trial); err != nil {
		return nil, err
	}
	want, err := b.digest(c.trial, false)
	if err != nil {
		return nil, err
	}
	for _, workers := range sizes {
		timing, err := b.timeWorkers(c, workers)
		if err != nil {
			return nil, err
		}
		if got, err := b.digest(c.trial, false); err != nil || got != want {
			return nil, errors.Join(err, fmt.Errorf("the count and hash of %d workers' records are %s, and of replay's %s", workers, got, want))
		}
		seconds = append(seconds, timing.median())
	}
	return seconds, nil
}

// twoCores measures how much faster two workers are than one on a filter.
func (b *bench) twoCores() (string, error) { return b.twoCoresOn(filter) }

// twoCoresAggregating is twoCores on an aggregate.
func (b *bench) twoCoresAggregating() (string, error) { return b.twoCoresOn(sumByCategory) }

func (b *bench) twoCoresOn(j job) (string, error) {
	var figures []string
	for _, data := range []string{"orders", "orders-tenfold"} {
		figure, err := b.withCluster(j.withoutSpark("", data, 0), func(c *cluster) (string, error) {
			c.pinned = true
			seconds, err := b.timeSizes(c, 1, 2)
			if err != nil {
				return "", err
			}
			mebibytes := b.mebibytes * max(datasets[data].scale, 1)
			return fmt.Sprintf("%.2f× on %d MiB (%.2f s, %.2f s)", seconds[0]/seconds[1], mebibytes, seconds[0], seconds[1]), nil
		})
		if err != nil {
			return "", err
		}
		figures = append(figures, figure)
	}
	return strings.Join(figures, "; "), nil
}

// onSlowS3 measures a cluster whose S3 requests are delayed so much that the number of cores
// does not limit its speed.
func (b *bench) onSlowS3(measure func(*cluster) (string, error)) (string, error) {
	return b.withCluster(filter.withoutSpark("", "orders-objects", 0).with(onS3), func(c *cluster) (string, error) {
		proxy, err := b.s3.delayed(250 * time.Millisecond)
		if err != nil {
			return "", err
		}
		defer proxy.Close()
		c.env = b.s3.env(proxy.Addr().String())
		return measure(c)
	})
}

// slowS3Scaling measures how the rate of objects grows with the number of workers.
func (b *bench) slowS3Scaling() (string, error) {
	return b.onSlowS3(func(c *cluster) (string, error) {
		brief := *b
		brief.runs = 1 // these runs are long, and their times differ little
		seconds, err := brief.timeSizes(c, 1, 2, 4, 8)
		var rates []string
		for _, took := range seconds {
			rates = append(rates, fmt.Sprintf("%.0f", float64(datasets[c.data].files)/took))
		}
		return strings.Join(rates, ", ") + " objects a second", err
	})
}

// operations counts the messages that two workers send to NATS in a backfill, for each file.
func (b *bench) operations() (string, error) {
	var figures []string
	for _, j := range []job{filter.withoutSpark("small objects", "orders-objects", 0).with(onS3), filter.withoutSpark("large files", "orders", 0)} {
		figure, err := b.withCluster(j, func(c *cluster) (string, error) {
			once := *b
			once.runs = 0
			if _, err := once.timeWorkers(c, 2); err != nil {
				return "", err
			}
			for c.nats.NumClients() > 0 {
				time.Sleep(time.Millisecond)
			}
			connections, err := c.nats.Connz(&server.ConnzOptions{State: server.ConnAll})
			if err != nil {
				return "", err
			}
			var sent int64
			for _, connection := range connections.Conns {
				sent += connection.InMsgs
			}
			files := float64(cmp.Or(datasets[c.data].files, 8))
			stored := c.nats.GlobalAccount().JetStreamUsage().Store
			return fmt.Sprintf("%.3g for %s, leaving %.0f bytes each", float64(sent)/files, j.name, float64(stored)/files), nil
		})
		if err != nil {
			return "", err
		}
		figures = append(figures, figure)
	}
	return strings.Join(figures, "; "), nil
}

// takeover kills the leader while it reads, and times how soon a new worker resumes its files.
func (b *bench) takeover() (string, error) {
	return b.onSlowS3(func(c *cluster) (string, error) {
		var seconds []float64
		for range b.runs {
			took, err := b.takeOverOnce(c)
			if err != nil {
				return "", err
			}
			seconds = append(seconds, took.Seconds())
		}
		return fmt.Sprintf("median %.1f s, longest %.1f s", percentile(seconds, 50), slices.Max(seconds)), nil
	})
}

func (b *bench) takeOverOnce(c *cluster) (time.Duration, error) {
	if err := os.RemoveAll(c.out); err != nil {
		return 0, err
	}
	leader, logged := b.firstWorker(c), newProcessLog()
	successor := b.worker(c, 1)
	successor.Stderr = logged
	if err := leader.Start(); err != nil {
		return 0, err
	}
	// A part that is still open shows that the worker is in the middle of an item.
	err := waitUntil(func() bool {
		drafts, _ := filepath.Glob(filepath.Join(c.out, "0", ".streamer-*", "*", "*-1*")) // the pattern is valid
		return len(drafts) > 0
	})
	_, _ = leader.Process.Kill(), leader.Wait()
	died := time.Now()
	if err := errors.Join(err, successor.Start()); err != nil {
		return 0, err
	}
	err = waitUntil(func() bool { return strings.Contains(logged.String(), "taking over") })
	took := time.Since(died)
	_, _ = successor.Process.Kill(), successor.Wait()
	return took, err
}

// waitUntil polls a condition until it holds or the timeout has passed.
func waitUntil(holds func() bool) error {
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return context.DeadlineExceeded
		}
	}
	return nil
}
