package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// libraryJobs times the program in bench/library on each local job that it can do.
func (b *bench) libraryJobs() (string, error) {
	program := filepath.Join(b.dir, "library")
	if _, err := output(exec.Command("go", "build", "-o", program, "./bench/library")); err != nil {
		return "", err
	}
	var ratios []string
	for _, j := range allJobs() {
		known := slices.ContainsFunc([]job{filter, jsonFilter, mainJobs[0]}, func(other job) bool {
			return slices.Equal(j.flags, other.flags) && j.output == other.output
		})
		if !known || j.s3 || j.stdin || j.outputs > 0 || datasets[j.data].public != "" {
			continue
		}
		ratio, err := b.libraryRatio(program, j)
		if err != nil {
			return "", fmt.Errorf("%s: %w", j.name, err)
		}
		ratios = append(ratios, fmt.Sprintf("%s: %.2f×", j.name, ratio))
	}
	return strings.Join(ratios, "<br>"), nil
}

// libraryRatio compares with the peer that is the faster on the job's format.
func (b *bench) libraryRatio(program string, j job) (float64, error) {
	t, err := b.newTrial(j)
	if err != nil {
		return 0, err
	}
	own, err := b.repeat(t, func() *exec.Cmd { return exec.Command(program, t.extension(), t.in, t.out+"/0/") }, untilExit)
	if err != nil {
		return 0, err
	}
	got, err := b.fingerprint(t, false)
	if err != nil {
		return 0, err
	}
	timePeer := b.polars
	if j.output == ".jsonl" {
		timePeer = b.duckDB
	}
	peer, err := timePeer(t)
	if err != nil {
		return 0, err
	}
	if want, err := b.fingerprint(t, false); err != nil || got != want {
		return 0, errors.Join(err, fmt.Errorf("the count and hash of the library's records are %s, and of the peer's %s", got, want))
	}
	return peer.median() / own.median(), nil
}
