// Command bench times streamer beside Polars, DuckDB and Spark on generated
// files, once it has checked that their outputs agree. It installs nothing.
// Run it from the top of the repository: go run ./bench
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type bench struct {
	dir, ramDisk, public, binary      string
	mebibytes, runs                   int
	seed                              uint64
	only                              *regexp.Regexp
	engines                           []string
	duckdb, polarsPython, sparkPython string
	minio                             string

	s3 *objectStore // started on first use
}

func main() {
	log.SetFlags(0)
	b := &bench{only: regexp.MustCompile("")}
	flag.StringVar(&b.dir, "dir", filepath.Join(os.TempDir(), "streamer-bench"), "where inputs are kept and outputs written; all jobs need 25 GiB")
	flag.StringVar(&b.ramDisk, "ram-disk", "/dev/shm", "a directory in memory, with room for twice -size")
	flag.StringVar(&b.public, "public", "../shared/data", "the public test data; jobs on it are left out where it is absent")
	flag.IntVar(&b.mebibytes, "size", 512, "the usual size of an input, in MiB")
	flag.IntVar(&b.runs, "runs", 3, "timed runs of each job, after one that warms up")
	flag.Uint64Var(&b.seed, "seed", 1, "chooses the generated data")
	flag.TextVar(b.only, "only", b.only, "run only the rows whose names match this regular expression")
	engines := flag.String("engines", "run,library,portable,polars,duckdb,spark", "what to time besides replay")
	flag.StringVar(&b.duckdb, "duckdb", "duckdb", "DuckDB's command, which also compares outputs")
	flag.StringVar(&b.polarsPython, "polars", "python3", "a Python that has polars")
	flag.StringVar(&b.sparkPython, "spark", "python3", "a Python that has pyspark")
	flag.StringVar(&b.minio, "minio", "minio", "MinIO's server")
	page := flag.String("write", "", "put the results into this page, as in docs/performance.md, with a chart beside it")
	flag.Parse()
	b.engines = strings.Split(*engines, ",")
	if err := b.main(*page); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) main(page string) (err error) {
	defer func() { b.s3.stop() }()
	if err := b.prepare(); err != nil {
		return err
	}
	// A row that fails is left out, so that the others' half hour is not lost.
	var results results
	var failures []error
	fail := func(name string, err error) {
		log.Printf("%s: %v", name, err)
		failures = append(failures, fmt.Errorf("%s: failed", name))
	}
	for _, j := range allJobs() {
		if !b.only.MatchString(j.name) {
			continue
		}
		result, err := b.measure(j)
		if errors.Is(err, os.ErrNotExist) && datasets[j.data].public != "" {
			log.Printf("%s: left out, as %s is absent", j.name, b.public)
			continue
		}
		if err != nil {
			fail(j.name, err)
			continue
		}
		log.Print(result)
		results.jobs = append(results.jobs, result)
	}
	for _, p := range probes {
		if !b.only.MatchString(p.name) {
			continue
		}
		figures, err := p.measure(b)
		if err != nil {
			fail(p.name, err)
			continue
		}
		log.Printf("%s: %s", p.name, figures)
		results.probes = append(results.probes, [3]string{p.name, figures, p.target})
	}
	results.setting = b.setting()
	if fmt.Print(results.tables()); page != "" {
		failures = append(failures, results.write(page))
	}
	return errors.Join(failures...)
}

func (b *bench) prepare() (err error) {
	const install = "conda-forge has the peers: micromamba create -n peers -c conda-forge polars duckdb-cli pyspark openjdk=21 minio-server"
	if _, err := exec.LookPath(b.duckdb); err != nil {
		return fmt.Errorf("%w\n%s", err, install)
	}
	for _, peer := range [][3]string{{"polars", b.polarsPython, "polars"}, {"spark", b.sparkPython, "pyspark"}} {
		if b.uses(peer[0]) && exec.Command(peer[1], "-c", "import "+peer[2]).Run() != nil {
			return fmt.Errorf("%s lacks %s: name another Python with -%s, or leave it out of -engines\n%s", peer[1], peer[2], peer[0], install)
		}
	}
	if b.dir, err = filepath.Abs(b.dir); err != nil {
		return err
	}
	b.binary = filepath.Join(b.dir, "streamer")
	build := exec.Command("go", "build", "-o", b.dir+"/", "./cmd/streamer", "./bench/library")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err = output(build)
	return err
}

func (b *bench) uses(engine string) bool { return slices.Contains(b.engines, engine) }

func (b *bench) newTrial(j job) (t trial, err error) {
	t = trial{job: j, out: filepath.Join(b.dir, "out")}
	if j.inMemory {
		t.out = filepath.Join(b.ramDisk, "streamer-bench")
	}
	if t.in, err = b.input(j.data); err != nil {
		return t, err
	}
	if t.table, err = b.input("categories"); err != nil {
		return t, err
	}
	if j.s3 {
		if t.in, err = b.upload(t.in); err != nil {
			return t, err
		}
		t.env = b.s3.env(b.s3.address)
	}
	t.files, t.table = t.in+"/*"+datasets[j.data].extension, filepath.Join(t.table, "in-00000.csv")
	return t, nil
}

func (b *bench) measure(j job) (result, error) {
	measured := result{job: j, timings: map[string]timing{}}
	t, err := b.newTrial(j)
	if err != nil {
		return measured, err
	}
	var want string
	for _, engine := range []struct {
		name string
		time func(trial) (timing, error)
	}{{"replay", b.replay}, {"run", b.backlog}, {"library", b.library}, {"portable", b.portable}, {"polars", b.polars}, {"duckdb", b.duckDB}, {"spark", b.spark}} {
		if engine.name != "replay" && !b.uses(engine.name) {
			continue
		}
		timing, err := engine.time(t)
		if err != nil {
			return measured, err
		}
		if !timing.ran() {
			continue
		}
		got, err := b.fingerprint(t, engine.name == "run")
		if engine.name == "replay" {
			want = got
		}
		if err != nil || got != want || strings.HasPrefix(got, "0,") {
			return measured, errors.Join(err, fmt.Errorf("the count and hash of %s's records are %s, and of replay's %s", engine.name, got, want))
		}
		measured.timings[engine.name] = timing
	}
	return measured, os.RemoveAll(t.out)
}
