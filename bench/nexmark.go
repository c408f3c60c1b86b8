package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streamer/streamer/bench/nexmark"
)

var flinkLibraries = flag.String("flink", "", "Flink's lib directory, as in PyPI's apache-flink-libraries; with it, Nexmark is timed on Flink too")

// nexmarkProbes returns a probe for each query of Nexmark.
func nexmarkProbes() (probes []probe) {
	for _, q := range nexmark.Queries {
		probes = append(probes, probe{"Nexmark " + q.Name, "1.5× DuckDB; 10× Flink", func(b *bench) (string, error) { return b.nexmark(q) }})
	}
	return probes
}

// nexmarkEvents generates the events, unless an earlier run has: 5 million at the usual -size.
func (b *bench) nexmarkEvents() (dir string, err error) {
	setting := nexmark.Setting{Seed: b.seed, Events: 5_000_000 * b.mebibytes / 512, PerSecond: 10_000, PerFile: 100_000}
	dir = filepath.Join(b.dir, fmt.Sprintf("nexmark-%d-%d", setting.Events, b.seed))
	if _, err := os.Stat(filepath.Join(dir, "side.csv")); err == nil { // which is written last
		return dir, nil
	}
	return dir, nexmark.Generate(dir, setting)
}

// nexmark times a query on each engine. It fails unless streamer's results are DuckDB's.
func (b *bench) nexmark(q nexmark.Query) (string, error) {
	events, err := b.nexmarkEvents()
	if err != nil {
		return "", err
	}
	t := trial{in: events, out: filepath.Join(b.dir, "out")}
	results := filepath.Join(t.out, "results")
	t.env = []string{"NEXMARK=" + events, "NEXMARK_OUT=" + results}
	pipeline := filepath.Join("examples", "nexmark", q.Name+".yaml")
	streamer := func(args ...string) *exec.Cmd {
		args = append(args, "-c", pipeline)
		if !q.OwnOutput {
			args = append(args, "-o", results+"/")
		}
		return exec.Command(b.binary, args...)
	}
	replay, err := b.repeat(t, func() *exec.Cmd { return streamer("replay") }, untilExit)
	if err != nil {
		return "", err
	}
	rows, err := q.Check(b.duckdb, events, results)
	if err != nil {
		return "", err
	}
	figures := []string{"replay " + secondsCell(replay) + " s"}
	ours := []timing{replay}
	if b.uses("run") {
		run, err := b.nexmarkBacklog(t, streamer)
		if err == nil {
			_, err = q.Check(b.duckdb, events, results)
		}
		if err != nil {
			return "", err
		}
		figures, ours = append(figures, "run "+secondsCell(run)+" s"), append(ours, run)
	}
	duckDB, err := b.repeat(t, func() *exec.Cmd { return exec.Command(b.duckdb, "-c", q.Copy(events, t.out)) }, untilExit)
	if err != nil {
		return "", err
	}
	figures = append(figures, compared("DuckDB", duckDB, ours))
	if *flinkLibraries != "" && q.Flink != nexmark.NoFlink {
		flink, err := b.flink(q, events, rows)
		if err != nil {
			return "", err
		}
		figures = append(figures, compared("Flink", flink, ours))
	}
	return strings.Join(figures, "; "), os.RemoveAll(t.out)
}

// compared returns a peer's time, and its ratio to each of ours.
func compared(name string, peer timing, ours []timing) string {
	var ratios []string
	for _, own := range ours {
		ratios = append(ratios, fmt.Sprintf("**%.1f×**", peer.median()/own.median()))
	}
	return fmt.Sprintf("%s %s s, %s", name, secondsCell(peer), strings.Join(ratios, " and "))
}

// nexmarkBacklog times `streamer run` over the events. Without a time to settle, it writes the
// windows that have closed before it stops. A replay that is not timed then adds the last ones.
func (b *bench) nexmarkBacklog(t trial, streamer func(...string) *exec.Cmd) (timing, error) {
	state := filepath.Join(t.out, "state")
	run, err := b.repeat(t, func() *exec.Cmd { return streamer("run", "--state", state, "--settle", "0") }, func(daemon *exec.Cmd, logged *processLog) error {
		return errors.Join(awaitInputs(logged), stop(daemon))
	})
	if err != nil {
		return run, err
	}
	finish := streamer("replay", "--state", state)
	finish.Env = append(os.Environ(), t.env...)
	_, err = output(finish)
	return run, err
}

// awaitInputs waits until each of a daemon's inputs has caught up.
func awaitInputs(logged *processLog) error {
	for began := time.Now(); !strings.Contains(logged.String(), "caught up"); time.Sleep(time.Millisecond) {
		if time.Since(began) > timeout {
			return errors.New("the daemon did not catch up")
		}
	}
	return nil
}

// flink times a query in a warm JVM. Its results are discarded, so only their number is compared.
func (b *bench) flink(q nexmark.Query, events string, rows int) (result timing, err error) {
	args := []string{"-Xmx8g", "-cp", filepath.Join(*flinkLibraries, "*"), filepath.Join("bench", "nexmark", "Flink.java"), q.FlinkSQL()}
	quiesce()
	printed, err := output(exec.Command("java", slices.Concat(args, nexmark.FlinkTables(events))...))
	if err != nil {
		return result, err
	}
	words := strings.Fields(printed)
	if len(words) < 2 || words[len(words)-2] != strconv.Itoa(rows) {
		return result, fmt.Errorf("the answer has %d rows, but Flink printed:\n%s", rows, printed)
	}
	seconds, err := strconv.ParseFloat(words[len(words)-1], 64)
	return timing{Seconds: []float64{0, seconds}}, err
}
