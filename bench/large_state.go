package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// largeStateProbes have 100 million keys under 512 MiB at the default -size, and scale with it.
var largeStateProbes = []probe{
	{"100 million distinct keys under --max-memory 512MiB", withinTheLimit, func(b *bench) (string, error) {
		return b.largeState(100_000_000, "SELECT DISTINCT id FROM %s", "--select", "id", "--distinct", "id")
	}},
	{"50 million groups under --max-memory 512MiB", withinTheLimit, func(b *bench) (string, error) {
		return b.largeState(50_000_000, "SELECT id, count(*) AS n, sum(v) AS s FROM %s GROUP BY id", "--group-by", "id", "--agg", "n = count(), s = sum(v)")
	}},
	{"run with 100 million keys under --max-memory 512MiB", "at work within 5 s of a restart; pauses under 100 ms", (*bench).restartWithManyKeys},
}

const withinTheLimit = "within the limit; ⅓ of the speed without it; 1× DuckDB"

func (b *bench) memoryLimit() string { return fmt.Sprintf("%dMiB", max(b.mebibytes, 100)) }

// manyKeys returns a trial whose input has about a number of different ids, scaled by -size. One row
// in twenty-one repeats an earlier id.
func (b *bench) manyKeys(keys int, flags ...string) (trial, error) {
	keys = keys / 512 * b.mebibytes
	t := trial{job: job{flags: flags}, in: filepath.Join(b.dir, fmt.Sprint("keys-", keys, "-", b.seed)), out: filepath.Join(b.dir, "out")}
	t.files = t.in + "/*.csv"
	if _, err := os.Stat(t.in); err == nil {
		return t, nil
	}
	draft := t.in + ".draft"
	if err := os.MkdirAll(draft, 0o755); err != nil {
		return t, err
	}
	_, err := b.query(fmt.Sprintf(`COPY (SELECT 'u' || hash(CASE WHEN i %% 21 = 20 THEN hash(i) %% i ELSE i END, %d) %% 100000000000000 AS id, i %% 997 AS v
		FROM range(%d) t(i)) TO '%s/keys.csv'`, b.seed, keys/20*21, draft))
	if err != nil {
		return t, err
	}
	return t, os.Rename(draft, t.in)
}

func (b *bench) largeState(keys int, sql string, flags ...string) (string, error) {
	t, err := b.manyKeys(keys, flags...)
	if err != nil {
		return "", err
	}
	return b.underLimit(t, b.memoryLimit(), "SET preserve_insertion_order = false; ", fmt.Sprintf(sql, t.expand(sqlCSV)))
}

// underLimit times a job without and with a limit on memory, and DuckDB's query under the same limit.
func (b *bench) underLimit(t trial, limit, settings, query string) (string, error) {
	free, err := b.replay(t)
	if err != nil {
		return "", err
	}
	t.flags = slices.Concat(t.flags, []string{"--max-memory", limit})
	daemon, err := b.backlog(t)
	if err != nil {
		return "", err
	}
	limited, err := b.replay(t)
	if err != nil {
		return "", err
	}
	ours, err := b.digest(t, false)
	if err != nil {
		return "", err
	}
	figures := fmt.Sprintf("%s s at a peak of %d MiB; %s s without the limit", secondsCell(limited), limited.PeakKiB>>10, secondsCell(free))
	if daemon.ran() {
		figures += fmt.Sprintf("; run %s s at a peak of %d MiB", secondsCell(daemon), daemon.PeakKiB>>10)
	}
	timeDuckDB := func(limiting string) (timing, error) {
		statement := fmt.Sprintf("%s%sSET temp_directory = '%s'; COPY (%s) TO '%s/part.csv'",
			limiting, settings, filepath.Join(b.dir, "duckdb-spill"), query, t.out)
		return b.repeat(t, func() *exec.Cmd { return exec.Command(b.duckdb, "-c", sqlSettings+statement) }, untilExit)
	}
	duckDB, err := timeDuckDB(fmt.Sprintf("SET memory_limit = '%s'; ", limit))
	if err != nil && strings.Contains(err.Error(), "Out of Memory") {
		figures += "; DuckDB runs out of memory, and so is timed without the limit"
		duckDB, err = timeDuckDB("")
	}
	if err != nil {
		return "", fmt.Errorf("%s; but %w", figures, err)
	}
	if theirs, err := b.digest(t, false); err != nil || theirs != ours {
		return "", errors.Join(err, fmt.Errorf("the count and hash of DuckDB's records are %s, and of replay's %s", theirs, ours))
	}
	return fmt.Sprintf("%s; %s, at a peak of %d MiB", figures, compared("DuckDB", duckDB, []timing{limited}), duckDB.PeakKiB>>10), os.RemoveAll(t.out)
}

var pauseLine = regexp.MustCompile(`paused for a checkpoint.*?microseconds\D+(\d+)`)

// restartWithManyKeys has a daemon de-duplicate many ids, and times another until it has read one more file.
func (b *bench) restartWithManyKeys() (_ string, err error) {
	t, err := b.manyKeys(100_000_000, "--select", "id", "--distinct", "id", "--max-memory", b.memoryLimit(), "--log-level", "debug")
	if err != nil {
		return "", err
	}
	extra := filepath.Join(t.in, "later.csv")
	defer func() { err = errors.Join(err, os.RemoveAll(extra), os.RemoveAll(t.out)) }()
	catchUp := func() (took time.Duration, logged *processLog, err error) {
		daemon := exec.Command(b.binary, append([]string{"run", "--state", filepath.Join(t.out, ".state")}, t.streamerFlags()...)...)
		logged = newProcessLog()
		daemon.Stderr = logged
		began := time.Now()
		if err := daemon.Start(); err != nil {
			return 0, logged, err
		}
		err = logged.awaitCaughtUp()
		took = time.Since(began)
		return took, logged, errors.Join(err, stop(daemon))
	}
	if err := os.RemoveAll(t.out); err != nil {
		return "", err
	}
	_, logged, err := catchUp()
	if err != nil {
		return "", err
	}
	var pauses []float64
	for _, match := range pauseLine.FindAllStringSubmatch(logged.String(), -1) {
		microseconds, _ := strconv.ParseFloat(match[1], 64) // it is digits
		pauses = append(pauses, microseconds/1000)
	}
	if len(pauses) == 0 {
		return "", errors.New("the daemon has logged no checkpoint")
	}
	if err := os.WriteFile(extra, []byte("id,v\nnew,1\n"), 0o644); err != nil {
		return "", err
	}
	restart, _, err := catchUp()
	return fmt.Sprintf("restart %.2f s; %d checkpoints paused for a median of %.0f ms, and at most %.0f ms",
		restart.Seconds(), len(pauses), percentile(pauses, 50), slices.Max(pauses)), err
}
