package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsnotify/fsnotify"
)

// tableProbes need deltalake beside Polars, and Delta's jars in Spark.
var tableProbes = []probe{
	{"CSV into a Delta table", "2×", intoDelta(job{
		data: "orders", flags: []string{"--types", "id:int,ts:time,qty:int,price:decimal(9,2)"},
		polars: `pl.scan_csv(IN, schema={"id": pl.Int64, "ts": pl.Datetime("us", "UTC"), "customer": pl.String, "status": pl.String, ` +
			`"category": pl.String, "qty": pl.Int64, "price": pl.Decimal(9, 2), "note": pl.String})`,
		spark:    strings.Replace(sparkCSV, "ts string", "ts timestamp", 1),
		compared: "sum(id), max(ts)::BIGINT, sum(qty), sum(price), sum(length(customer || status || category)), sum(length(note))",
	})},
	{"Nested JSON into a Delta table", "2×", intoDelta(job{
		data: "events", polars: "pl.scan_ndjson(IN)", spark: "spark.read.schema(schema).json(IN)",
		compared: `sum(id), sum(length(type)), sum("user"['id']), sum(round(amount * 100)::BIGINT)`,
	})},
	{"Latency from a file's rename to its Delta commit", "30 ms", (*bench).commitLatency},
	{"Upserts of random keys: rows written for each one changed", "", (*bench).writeAmplification},
}

// intoDelta returns a probe that loads a job's input into a new table. It has deltalake
// compare the tables, by the aggregates that the job lists.
func intoDelta(j job) func(*bench) (string, error) {
	j.output = ".delta"
	return func(b *bench) (string, error) {
		t, err := b.newTrial(j)
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(t.out)
		measured, figures, want := result{timings: map[string]timing{}}, "", ""
		for _, engine := range [][3]string{{"replay"}, {"run"}, {"polars", b.polarsPython, j.polars}, {"spark", b.sparkPython, j.spark}} {
			var took timing
			switch name := engine[0]; {
			case name == "replay":
				took, err = b.replay(t)
			case !b.uses(name):
				continue
			case name == "run":
				took, err = b.backlog(t)
			default:
				took, err = b.python(t, engine[1], name, engine[2])
			}
			got, unread := b.python(t, b.polarsPython, "digest", j.compared)
			if err := cmp.Or(err, unread); err != nil {
				return "", err
			}
			if want = cmp.Or(want, got.Digest); got.Digest != want {
				return "", fmt.Errorf("the table of %s has %s, and that of replay %s", engine[0], got.Digest, want)
			}
			measured.timings[engine[0]] = took
			figures += fmt.Sprintf("%s %s s, %d MiB; ", engine[0], secondsCell(took), took.PeakKiB>>10)
		}
		if peer := measured.fastestPeer(); peer.ran() {
			figures += fmt.Sprintf("**%.2f×**", peer.median()/measured.timings["replay"].median())
		}
		return strings.TrimSuffix(figures, "; "), nil
	}
}

// commitLatency measures the latency to a version of a local Delta table.
func (b *bench) commitLatency() (_ string, err error) {
	// Without upkeep, each version is that of one file.
	box, err := b.watch(0, "-o", "out/", "--output-format", "delta", "--roll-interval", "10ms", "--upkeep", "off")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, stop(box.daemon)) }()
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return "", err
	}
	defer watcher.Close()
	log := filepath.Join(box.dir, "out", "_delta_log")
	if err := cmp.Or(os.MkdirAll(log, 0o755), watcher.Add(log)); err != nil {
		return "", err
	}
	arrived := make(chan struct{}, 1)
	go func() {
		for event := range watcher.Events {
			if event.Has(fsnotify.Create) && strings.HasSuffix(event.Name, ".json") {
				arrived <- struct{}{}
			}
		}
	}()
	return box.latency(arrived)
}

// writeAmplification loads a table with a key, and then updates random keys in single commits.
func (b *bench) writeAmplification() (string, error) {
	t, err := b.newTrial(job{data: "orders"})
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(t.out)
	table, changes := filepath.Join(t.out, "table"), filepath.Join(t.out, "changes.csv")
	upsert := func(input string) error {
		_, err := output(exec.Command(b.binary, "replay", input, "--types", "id:int", "-o", table, "--output-format", "delta", "--key", "id"))
		return err
	}
	// No version expires, so the folder has all that was ever written.
	written := func() (rows, files int, err error) {
		counts, err := b.query("SELECT sum(num_rows), count(*) FROM parquet_file_metadata('" + table + "/*.parquet')")
		if err == nil {
			_, err = fmt.Sscanf(counts, "%d,%d", &rows, &files)
		}
		return rows, files, err
	}
	if err := cmp.Or(os.RemoveAll(t.out), upsert(t.in)); err != nil {
		return "", err
	}
	rows, files, err := written()
	figures := []string{fmt.Sprintf("of %d rows in %d files", rows, files)}
	for _, keys := range slices.DeleteFunc([]int{1, 100, 10_000, 1_000_000}, func(keys int) bool { return keys > rows }) {
		before := rows
		_, err = b.query(fmt.Sprintf("COPY (FROM read_csv('%s', all_varchar=true) ORDER BY hash(id, %d) LIMIT %[2]d) TO '%s'", t.files, keys, changes))
		if err := cmp.Or(err, upsert(changes)); err != nil {
			return "", err
		}
		if rows, _, err = written(); err != nil {
			return "", err
		}
		figures = append(figures, fmt.Sprintf("%d in a commit: %.0f", keys, float64(rows-before)/float64(keys)))
	}
	return strings.Join(figures, "; "), err
}
