package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// largeSortProbe sorts ten times -size, which is 5 GiB by default, in as much memory as -size.
var largeSortProbe = probe{"A sort of 5 GiB under --max-memory 512MiB", "within the limit; ⅓ of the speed without it; 1× DuckDB", (*bench).largeSort}

func (b *bench) largeSort() (string, error) {
	t, err := b.newTrial(job{data: "orders-tenfold", flags: []string{"--sort", "-price,id"}, compared: "row_number() OVER (), id, customer, " + money("price")})
	if err != nil {
		return "", err
	}
	free, err := b.replay(t)
	if err != nil {
		return "", err
	}
	limit := fmt.Sprintf("%dMiB", max(b.mebibytes, 128))
	t.flags = slices.Concat(t.flags, []string{"--max-memory", limit})
	limited, err := b.replay(t)
	if err != nil {
		return "", err
	}
	ours, err := b.digest(t, false)
	if err != nil {
		return "", err
	}
	statement := fmt.Sprintf("SET memory_limit = '%s'; SET temp_directory = '%s'; COPY (FROM %s ORDER BY price DESC, id) TO '%s/part.csv'",
		limit, filepath.Join(b.dir, "duckdb-spill"), t.expand(sqlCSV), t.out)
	duckDB, err := b.repeat(t, func() *exec.Cmd { return exec.Command(b.duckdb, "-c", sqlSettings+statement) }, untilExit)
	if err != nil {
		return "", err
	}
	if theirs, err := b.digest(t, false); err != nil || theirs != ours {
		return "", errors.Join(err, fmt.Errorf("the count and hash of DuckDB's records are %s, and of replay's %s", theirs, ours))
	}
	return fmt.Sprintf("%s s at a peak of %d MiB; %s s without the limit; %s, at a peak of %d MiB", secondsCell(limited), limited.PeakKiB>>10,
		secondsCell(free), compared("DuckDB", duckDB, []timing{limited}), duckDB.PeakKiB>>10), os.RemoveAll(t.out)
}
