package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// serialShares says how much of each local main job could not use more cores:
// the steps at which workers take turns, and the goroutine that plans the reads.
// Waiting for a turn is no work of a step.
func (b *bench) serialShares() (string, error) {
	const serial, waiting, enough = `flow\.Serial|files\.\(\*reader.*\)\.Read$`, `turnstile\)\.enter`, 3 * time.Second
	var shares []string
	for _, j := range mainJobs {
		if j.s3 {
			continue
		}
		t, err := b.newTrial(j)
		if err != nil {
			return "", err
		}
		arguments := []string{"tool", "pprof", "-top", "-nodefraction=0", "-nodecount=0", "-focus", serial, "-ignore", waiting, b.binary}
		for began := time.Now(); time.Since(began) < enough; {
			profile := filepath.Join(b.dir, fmt.Sprintf("%d.prof", len(arguments)))
			replay := exec.Command(b.binary, append([]string{"replay"}, t.streamerFlags()...)...)
			replay.Env, arguments = append(os.Environ(), "STREAMER_CPU_PROFILE="+profile), append(arguments, profile)
			if err := os.RemoveAll(t.out); err != nil {
				return "", err
			}
			if _, err := output(replay); err != nil {
				return "", err
			}
		}
		report, err := output(exec.Command("go", arguments...))
		share := regexp.MustCompile(`accounting for \S+, ([\d.]+%) of`).FindStringSubmatch(report)
		if share == nil {
			return "", errors.Join(err, fmt.Errorf("no share in:\n%s", report))
		}
		shares = append(shares, j.name+": "+share[1])
	}
	return strings.Join(shares, "<br>"), nil
}

// diskSpeed is what bounds a job that writes much, since streamer syncs its output.
func (b *bench) diskSpeed() (string, error) {
	const mebibytes = 1024
	file, err := os.Create(filepath.Join(b.dir, "disk"))
	if err != nil {
		return "", err
	}
	settle()
	block, began := []byte(strings.Repeat("x", 1<<20)), time.Now()
	for i := 0; i < mebibytes && err == nil; i++ {
		_, err = file.Write(block)
	}
	err = errors.Join(err, file.Sync())
	return fmt.Sprintf("%.0f MiB a second", mebibytes/time.Since(began).Seconds()), errors.Join(err, file.Close(), os.Remove(file.Name()))
}
