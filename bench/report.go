package main

import (
	"cmp"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

var (
	peers = []string{"polars", "duckdb", "chdb", "spark"}
	// mainEngines and otherEngines are the columns of seconds in the two tables of jobs.
	mainEngines  = []string{"replay", "run", "library", "portable", "polars", "duckdb", "chdb", "spark"}
	otherEngines = []string{"replay", "run", "library", "polars", "duckdb", "chdb"}
)

// A result holds the timings of one job.
type result struct {
	job
	timings map[string]timing // by engine
}

// fastestPeer returns the timing of the fastest peer, which is empty if no peer ran.
func (r result) fastestPeer() (fastest timing) {
	for _, peer := range peers {
		if t := r.timings[peer]; t.ran() && (!fastest.ran() || t.median() < fastest.median()) {
			fastest = t
		}
	}
	return fastest
}

func (r result) row() row {
	engines := otherEngines
	if slices.Contains(namesOf(mainJobs), r.name) {
		engines = mainEngines
	}
	cells := row{r.name}
	for _, engine := range engines {
		cells = append(cells, secondsCell(r.timings[engine]))
	}
	ratio, target, memory := "", "", fmt.Sprint(r.timings["replay"].PeakKiB>>10)
	if r.target > 0 {
		target = fmt.Sprintf("%g×", r.target)
	}
	if peer := r.fastestPeer(); peer.ran() {
		times := peer.median() / r.timings["replay"].median()
		ratio, memory = fmt.Sprintf("**%.2f×**", times), fmt.Sprintf("%s / %d", memory, peer.PeakKiB>>10)
		if r.output == ".parquet" {
			ratio += fmt.Sprintf(", with %.2f× the bytes", float64(r.timings["replay"].written)/float64(peer.written))
		}
		if times < r.target {
			target += " (missed)"
		}
	}
	return append(cells, ratio, target, memory)
}

// secondsCell returns a median with three decimals below 1 s, two below 10 s, and else one.
func secondsCell(t timing) string {
	if !t.ran() {
		return ""
	}
	decimals := 2 - int(math.Floor(math.Log10(min(max(t.median(), 0.1), 10))))
	return fmt.Sprintf("%.*f", decimals, t.median())
}

// A row holds the cells of one line of a table. The first is the name of a job or a probe.
type row []string

func (r row) String() string { return "| " + strings.Join(r, " | ") + " |" }

// A report holds the rows that were measured, and says under which conditions.
type report struct {
	setting string
	rows    map[string]row // by name
}

// add also logs the row, to show progress.
func (r report) add(measured row) {
	log.Print(measured)
	r.rows[measured[0]] = measured
}

// String returns the report as Markdown. It leaves out a table that has no rows.
func (r report) String() string {
	var text strings.Builder
	table := func(title, columns, align string, names []string) {
		var rows strings.Builder
		for _, name := range names {
			if measured, ok := r.rows[name]; ok {
				fmt.Fprintln(&rows, measured)
			}
		}
		if rows.Len() > 0 {
			fmt.Fprintf(&text, "\n### %s\n\n| %s |\n|---|%s\n%s", title, columns, strings.Repeat(align, strings.Count(columns, "|")), &rows)
		}
	}
	var probeNames []string
	for _, p := range probes {
		probeNames = append(probeNames, p.name)
	}
	const comparison = " | Ratio | Target | MiB: streamer / that peer"
	fmt.Fprintln(&text, r.setting)
	table("Main jobs", "Seconds | `replay` | `run` | Library | Portable | Polars | DuckDB | chDB | Spark"+comparison, "--:|", namesOf(mainJobs))
	table("Numbers, many groups and Parquet", "Seconds | `replay` | `run` | Library | Polars | DuckDB | chDB"+comparison, "--:|", namesOf(typedJobs))
	table("db-benchmark's questions", "Seconds | `replay` | `run` | Library | Polars | DuckDB | chDB"+comparison, "--:|", namesOf(groupByJobs))
	table("Other inputs and steps", "Seconds | `replay` | `run` | Library | Polars | DuckDB | chDB"+comparison, "--:|", namesOf(otherJobs))
	table("Latency, NATS, the library and the cluster", "What | Measured | Target", "---|", probeNames)
	return text.String()
}

func namesOf(jobs []job) (names []string) {
	for _, j := range jobs {
		names = append(names, j.name)
	}
	return names
}

// setting returns the sentences above the tables, which name the machine, the versions and the data.
func (b *bench) setting() string {
	version := func(name string, command ...string) string {
		text, _ := output(exec.Command(command[0], command[1:]...))
		if number := regexp.MustCompile(`\d+\.[\d.]+`).FindString(text); number != "" && b.uses(strings.ToLower(name)) {
			return ", " + name + " " + number
		}
		return ""
	}
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	_, model, _ := strings.Cut(regexp.MustCompile(`model name.*`).FindString(string(cpus)), ": ")
	return fmt.Sprintf("Measured on %d cores (%s) with %s%s%s%s%s. Inputs of %d MiB, seed %d; medians of up to %d runs.",
		runtime.NumCPU(), cmp.Or(model, runtime.GOARCH), runtime.Version(),
		version("Polars", b.polarsPython, "-c", "import polars; print(polars.__version__)"), version("DuckDB", b.duckdb, "--version"),
		version("chDB", b.polarsPython, "-c", "import chdb; print(chdb.__version__)"), version("Spark", b.sparkPython, "-c", "import pyspark; print(pyspark.__version__)"), b.mebibytes, b.seed, b.runs)
}
