// Command bench times streamer and its peers (Polars, DuckDB, chDB and Spark) on generated files.
// A time counts only if the engines' outputs agree. It installs nothing.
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

// A bench holds the settings of one benchmark run. The flags in main describe them.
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
	engines := flag.String("engines", "run,library,portable,polars,duckdb,chdb,spark", "what to time besides replay")
	flag.StringVar(&b.duckdb, "duckdb", "duckdb", "DuckDB's command, which also compares outputs")
	flag.StringVar(&b.polarsPython, "polars", "python3", "a Python that has polars and chdb")
	flag.StringVar(&b.sparkPython, "spark", "python3", "a Python that has pyspark")
	flag.StringVar(&b.minio, "minio", "minio", "MinIO's server")
	flag.StringVar(&b.binary, "binary", "", "a prebuilt streamer; without it, the one in this repository is built")
	pagePath := flag.String("write", "", "put the results into this page, such as docs/performance.md, with a chart beside it; with -only, its other rows stay")
	flag.Parse()
	b.engines = strings.Split(*engines, ",")
	if err := b.main(*pagePath); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) main(pagePath string) (err error) {
	defer func() { b.s3.stop() }()
	if err := b.prepare(); err != nil {
		return err
	}
	results := report{setting: b.setting(), rows: map[string]row{}}
	if pagePath != "" {
		// A page that cannot take the results is refused before anything is timed.
		if _, err := results.updatePage(pagePath, b.isPartial()); err != nil {
			return err
		}
	}
	// A row that fails does not end the run, which can take half an hour.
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
		results.add(result.row())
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
		results.add(row{p.name, figures, p.target})
	}
	fmt.Print(results)
	if pagePath != "" {
		failures = append(failures, results.writePage(pagePath, b.isPartial()))
	}
	return errors.Join(failures...)
}

// isPartial reports whether -only has chosen some of the rows.
func (b *bench) isPartial() bool { return b.only.String() != "" }

// prepare checks that the peers are installed, and builds the programs that are timed.
func (b *bench) prepare() (err error) {
	const install = "PyPI has the peers: pip install polars duckdb-cli chdb deltalake pyspark"
	if _, err := exec.LookPath(b.duckdb); err != nil {
		return fmt.Errorf("%w\n%s", err, install)
	}
	for _, peer := range [][3]string{{"polars", b.polarsPython, "polars"}, {"chdb", b.polarsPython, "chdb"}, {"spark", b.sparkPython, "pyspark"}} {
		if b.uses(peer[0]) && exec.Command(peer[1], "-c", "import "+peer[2]).Run() != nil {
			return fmt.Errorf("%s lacks %s: name another Python, or leave %s out of -engines\n%s", peer[1], peer[2], peer[0], install)
		}
	}
	b.dir, err = filepath.Abs(b.dir)
	if err != nil {
		return err
	}
	build := exec.Command("go", "build", "-o", b.dir+"/", "./bench/library")
	if b.binary == "" {
		b.binary = filepath.Join(b.dir, "streamer")
		build.Args = append(build.Args, "./cmd/streamer")
	}
	// Some rows start streamer in another directory.
	b.binary, err = filepath.Abs(b.binary)
	if err != nil {
		return err
	}
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err = output(build)
	return err
}

func (b *bench) uses(engine string) bool { return slices.Contains(b.engines, engine) }

// newTrial generates or uploads a job's input, unless an earlier run has.
func (b *bench) newTrial(j job) (t trial, err error) {
	t = trial{job: j, out: filepath.Join(b.dir, "out")}
	if j.inMemory {
		t.out = filepath.Join(b.ramDisk, "streamer-bench")
	}
	t.in, err = b.input(j.data)
	if err != nil {
		return t, err
	}
	t.table, err = b.input("categories")
	if err != nil {
		return t, err
	}
	if j.s3 {
		t.in, err = b.upload(t.in)
		if err != nil {
			return t, err
		}
		t.env = b.s3.env(b.s3.address)
	}
	t.files, t.table = t.in+"/*"+datasets[j.data].extension, filepath.Join(t.table, "in-00000.csv")
	return t, nil
}

// measure times a job on each chosen engine. It fails if an output differs from replay's.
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
	}{{"replay", b.replay}, {"run", b.backlog}, {"library", b.library}, {"portable", b.portable}, {"polars", b.polars}, {"duckdb", b.duckDB}, {"chdb", b.chDB}, {"spark", b.spark}} {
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
		got, err := b.digest(t, engine.name == "run")
		if engine.name == "replay" {
			want = got
		}
		if err != nil || got != want || strings.HasPrefix(got, "0,") {
			return measured, errors.Join(err, fmt.Errorf("the count and hash of %s's records are %s, and of replay's %s", engine.name, got, want))
		}
		timing.written = sizeOf(t.out)
		measured.timings[engine.name] = timing
	}
	return measured, os.RemoveAll(t.out)
}

// sizeOf returns the bytes of the files in a folder and below it.
func sizeOf(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error { // the digest has read them all
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return nil
	})
	return size
}
