package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// These regular expressions match the names of functions in a CPU profile.
const (
	// serial matches the steps that run on one worker at a time, and the goroutine that
	// hands out the reads.
	serial = `flow\.Serial|filesource\.\(\*reader.*\)\.Read$`
	// waiting matches a worker that waits for its turn at such a step.
	waiting = `turnstile\)\.enter`
	// writing matches the system call that writes the output.
	writing = `os\.\(\*File\)\.Write$`
)

// serialShares measures how much of each local main job's CPU time could not be spread over
// more cores. It gives that with and without the system call that writes the output.
func (b *bench) serialShares() (string, error) {
	const enough = 3 * time.Second
	var shares []string
	for _, j := range mainJobs {
		if j.s3 {
			continue
		}
		t, err := b.newTrial(j)
		if err != nil {
			return "", err
		}
		var profiles []string
		for began := time.Now(); time.Since(began) < enough; {
			profile := filepath.Join(b.dir, fmt.Sprintf("%d.prof", len(profiles)))
			replay := exec.Command(b.binary, append([]string{"replay"}, t.streamerFlags()...)...)
			replay.Env, profiles = append(os.Environ(), "STREAMER_CPU_PROFILE="+profile), append(profiles, profile)
			if err := os.RemoveAll(t.out); err != nil {
				return "", err
			}
			if _, err := output(replay); err != nil {
				return "", err
			}
		}
		all, err := b.serialShare(profiles, waiting)
		if err != nil {
			return "", err
		}
		own, err := b.serialShare(profiles, waiting+"|"+writing)
		if err != nil {
			return "", err
		}
		shares = append(shares, fmt.Sprintf("%s: %.1f%% (%.1f%%)", j.name, all, own))
	}
	return strings.Join(shares, "<br>"), nil
}

// serialShare returns the percentage of the samples that are serial and do not match ignore.
func (b *bench) serialShare(profiles []string, ignore string) (percent float64, err error) {
	arguments := []string{"tool", "pprof", "-top", "-nodefraction=0", "-nodecount=0", "-focus", serial, "-ignore", ignore, b.binary}
	top, err := output(exec.Command("go", append(arguments, profiles...)...))
	share := regexp.MustCompile(`accounting for \S+, ([\d.]+)% of`).FindStringSubmatch(top)
	if share == nil {
		return 0, errors.Join(err, fmt.Errorf("no share in:\n%s", top))
	}
	return strconv.ParseFloat(share[1], 64)
}

// diskSpeed measures a plain write and fsync. Streamer syncs its output, so no job can write faster.
func (b *bench) diskSpeed() (string, error) {
	const mebibytes = 1024
	file, err := os.Create(filepath.Join(b.dir, "disk"))
	if err != nil {
		return "", err
	}
	quiesce()
	block, began := []byte(strings.Repeat("x", 1<<20)), time.Now()
	for i := 0; i < mebibytes && err == nil; i++ {
		_, err = file.Write(block)
	}
	err = errors.Join(err, file.Sync())
	return fmt.Sprintf("%.0f MiB a second", mebibytes/time.Since(began).Seconds()), errors.Join(err, file.Close(), os.Remove(file.Name()))
}
