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

// A team is the workers of one backfill, each a process.
type team struct {
	trial
	nats *server.Server
	name string
	// pinned holds each worker to a core of its own. The NATS server shares those cores.
	pinned bool
}

func (b *bench) withTeam(j job, measure func(*team) (string, error)) (string, error) {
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
	return measure(&team{trial: t, nats: nats})
}

// first returns the first worker of a new cluster.
func (b *bench) first(t *team) *exec.Cmd {
	t.name = strconv.FormatInt(time.Now().UnixNano(), 36)
	return b.worker(t, 0)
}

func (b *bench) worker(t *team, number int) *exec.Cmd {
	args := slices.Concat([]string{b.binary, "replay", "--cluster", t.nats.ClientURL(), "--name", t.name}, t.streamerFlags())
	if t.pinned {
		args = append([]string{"taskset", "-c", strconv.Itoa(number)}, args...)
	}
	command := exec.Command(args[0], args[1:]...)
	command.Env = append(os.Environ(), t.env...)
	return command
}

// share times workers from their start to the last one's exit.
func (b *bench) share(t *team, workers int) (timing, error) {
	return b.repeat(t.trial, func() *exec.Cmd { return b.first(t) }, func(first *exec.Cmd, logged *messages) (err error) {
		all := []*exec.Cmd{first}
		for number := 1; number < workers; number++ {
			next := b.worker(t, number)
			next.Stderr = logged
			all, err = append(all, next), errors.Join(err, next.Start())
		}
		for _, worker := range all {
			err = errors.Join(err, worker.Wait())
		}
		return err
	})
}

// scale returns the median seconds of teams of some sizes, whose outputs must equal that of one process.
func (b *bench) scale(t *team, sizes ...int) (seconds []float64, err error) {
	once := *b
	once.runs = 0
	if _, err := once.replay(t.trial); err != nil {
		return nil, err
	}
	want, err := b.fingerprint(t.trial, false)
	if err != nil {
		return nil, err
	}
	for _, workers := range sizes {
		timing, err := b.share(t, workers)
		if err != nil {
			return nil, err
		}
		if got, err := b.fingerprint(t.trial, false); err != nil || got != want {
			return nil, errors.Join(err, fmt.Errorf("the count and hash of %d workers' records are %s, and of replay's %s", workers, got, want))
		}
		seconds = append(seconds, timing.median())
	}
	return seconds, nil
}

func (b *bench) twoCores() (string, error) {
	var figures []string
	for _, data := range []string{"orders", "orders-tenfold"} {
		figure, err := b.withTeam(filter.on("", data, 0), func(t *team) (string, error) {
			t.pinned = true
			seconds, err := b.scale(t, 1, 2)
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

// onFarS3 delays requests by enough that waiting, and not the cores, sets the pace.
func (b *bench) onFarS3(measure func(*team) (string, error)) (string, error) {
	return b.withTeam(filter.on("", "orders-objects", 0).with(onS3), func(t *team) (string, error) {
		proxy, err := b.s3.delayed(250 * time.Millisecond)
		if err != nil {
			return "", err
		}
		defer proxy.Close()
		t.env = b.s3.env(proxy.Addr().String())
		return measure(t)
	})
}

func (b *bench) farCluster() (string, error) {
	return b.onFarS3(func(t *team) (string, error) {
		brief := *b
		brief.runs = 1 // they are long, and differ little
		seconds, err := brief.scale(t, 1, 2, 4, 8)
		var rates []string
		for _, took := range seconds {
			rates = append(rates, fmt.Sprintf("%.0f", float64(datasets[t.data].files)/took))
		}
		return strings.Join(rates, ", ") + " objects a second", err
	})
}

// operations counts all that two workers send to the server, from joining to leaving.
func (b *bench) operations() (string, error) {
	var figures []string
	for _, j := range []job{filter.on("small objects", "orders-objects", 0).with(onS3), filter.on("large files", "orders", 0)} {
		figure, err := b.withTeam(j, func(t *team) (string, error) {
			once := *b
			once.runs = 0
			if _, err := once.share(t, 2); err != nil {
				return "", err
			}
			for t.nats.NumClients() > 0 {
				time.Sleep(time.Millisecond)
			}
			connections, err := t.nats.Connz(&server.ConnzOptions{State: server.ConnAll})
			if err != nil {
				return "", err
			}
			var sent int64
			for _, connection := range connections.Conns {
				sent += connection.InMsgs
			}
			files := float64(cmp.Or(datasets[t.data].files, 8))
			stored := t.nats.GlobalAccount().JetStreamUsage().Store
			return fmt.Sprintf("%.3g for %s, leaving %.0f bytes each", float64(sent)/files, j.name, float64(stored)/files), nil
		})
		if err != nil {
			return "", err
		}
		figures = append(figures, figure)
	}
	return strings.Join(figures, "; "), nil
}

// takeover kills the leader while it reads, and starts another worker.
func (b *bench) takeover() (string, error) {
	return b.onFarS3(func(t *team) (string, error) {
		var seconds []float64
		for range b.runs {
			took, err := b.takeOverOnce(t)
			if err != nil {
				return "", err
			}
			seconds = append(seconds, took.Seconds())
		}
		return fmt.Sprintf("median %.1f s, longest %.1f s", percentile(seconds, 50), slices.Max(seconds)), nil
	})
}

func (b *bench) takeOverOnce(t *team) (time.Duration, error) {
	if err := os.RemoveAll(t.out); err != nil {
		return 0, err
	}
	victim, logged := b.first(t), newMessages()
	heir := b.worker(t, 1)
	heir.Stderr = logged
	if err := victim.Start(); err != nil {
		return 0, err
	}
	// A part that is still open shows that the worker is in the middle of an item.
	err := until(func() bool {
		drafts, _ := filepath.Glob(filepath.Join(t.out, "0", ".streamer-*", "*", "*-1*")) // the pattern is valid
		return len(drafts) > 0
	})
	_, _ = victim.Process.Kill(), victim.Wait()
	died := time.Now()
	if err := errors.Join(err, heir.Start()); err != nil {
		return 0, err
	}
	err = until(func() bool { return strings.Contains(logged.String(), "taking over") })
	took := time.Since(died)
	_, _ = heir.Process.Kill(), heir.Wait()
	return took, err
}

func until(holds func() bool) error {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return context.DeadlineExceeded
		}
	}
	return nil
}
