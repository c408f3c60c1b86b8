package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

var peers = []string{"polars", "duckdb", "spark"}

type result struct {
	job
	timings map[string]timing // by engine
}

// fastestPeer returns an empty timing if none ran.
func (r result) fastestPeer() (fastest timing) {
	for _, peer := range peers {
		if t := r.timings[peer]; t.ran() && (!fastest.ran() || t.median() < fastest.median()) {
			fastest = t
		}
	}
	return fastest
}

func (r result) isMain() bool {
	return slices.ContainsFunc(mainJobs, func(j job) bool { return j.name == r.name })
}

func (r result) String() string {
	cells := []string{r.name}
	for _, engine := range slices.Concat([]string{"replay", "run", "library", "portable"}, peers) {
		switch t := r.timings[engine]; {
		case t.ran():
			cells = append(cells, fmt.Sprintf("%.*f", 2-int(math.Floor(math.Log10(min(max(t.median(), 0.1), 10)))), t.median()))
		case r.isMain() || engine != "portable" && engine != "spark":
			cells = append(cells, "")
		}
	}
	ratio, target, memory := "", "", fmt.Sprint(r.timings["replay"].PeakKiB>>10)
	if r.target > 0 {
		target = fmt.Sprintf("%g×", r.target)
	}
	if peer := r.fastestPeer(); peer.ran() {
		times := peer.median() / r.timings["replay"].median()
		ratio, memory = fmt.Sprintf("**%.2f×**", times), fmt.Sprintf("%s / %d", memory, peer.PeakKiB>>10)
		if times < r.target {
			target += " (missed)"
		}
	}
	return "| " + strings.Join(append(cells, ratio, target, memory), " | ") + " |"
}

type results struct {
	setting string
	jobs    []result
	probes  [][3]string
}

func (r results) tables() string {
	var main, other, probes strings.Builder
	for _, job := range r.jobs {
		if job.isMain() {
			fmt.Fprintln(&main, job)
		} else {
			fmt.Fprintln(&other, job)
		}
	}
	for _, probe := range r.probes {
		fmt.Fprintf(&probes, "| %s |\n", strings.Join(probe[:], " | "))
	}
	table := func(title, columns, align, rows string) string {
		if rows == "" {
			return ""
		}
		return fmt.Sprintf("\n### %s\n\n| %s |\n|---|%s\n%s", title, columns, strings.Repeat(align, strings.Count(columns, "|")), rows)
	}
	const verdict = " | Ratio | Target | MiB: streamer / that peer"
	return r.setting + "\n" +
		table("Main jobs", "Seconds | `replay` | `run` | Library | Portable | Polars | DuckDB | Spark"+verdict, "--:|", main.String()) +
		table("Other inputs and steps", "Seconds | `replay` | `run` | Library | Polars | DuckDB"+verdict, "--:|", other.String()) +
		table("Latency, NATS, the library and the cluster", "What | Measured | Target", "---|", probes.String())
}

// setting names the machine and the versions.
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
	return fmt.Sprintf("Measured on %d cores (%s) with %s%s%s%s. Inputs of %d MiB, seed %d; medians of up to %d runs.",
		runtime.NumCPU(), cmp.Or(model, runtime.GOARCH), runtime.Version(),
		version("Polars", b.polarsPython, "-c", "import polars; print(polars.__version__)"), version("DuckDB", b.duckdb, "--version"),
		version("Spark", b.sparkPython, "-c", "import pyspark; print(pyspark.__version__)"), b.mebibytes, b.seed, b.runs)
}

// write replaces what is between the page's two marks.
func (r results) write(page string) error {
	const mark = "<!-- written by bench -->\n"
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	parts := strings.Split(string(text), mark)
	if len(parts) != 3 {
		return fmt.Errorf("%s needs two lines %q", page, mark)
	}
	parts[1] = r.tables()
	return errors.Join(os.WriteFile(page, []byte(strings.Join(parts, mark)), 0o644),
		os.WriteFile(strings.TrimSuffix(page, filepath.Ext(page))+".svg", []byte(r.chart()), 0o644))
}

// chart draws the main jobs as bars, each job to the scale of its slowest engine.
func (r results) chart() string {
	const left, longest, barHeight = 330, 360, 15
	var body strings.Builder
	y := 14
	for _, job := range r.jobs {
		if !job.isMain() {
			continue
		}
		slowest := 0.0
		for _, t := range job.timings {
			slowest = max(slowest, t.median())
		}
		fmt.Fprintf(&body, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y+12, html.EscapeString(job.name))
		for _, engine := range [][3]string{{"replay", "streamer", "#0b7a75"}, {"polars", "Polars", "#9aa5b1"}, {"duckdb", "DuckDB", "#9aa5b1"}, {"spark", "Spark", "#9aa5b1"}} {
			if t := job.timings[engine[0]]; t.ran() {
				width := longest * t.median() / slowest
				fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%[2]d">%.2[10]f s</text>`+"\n",
					left-6, y+12, engine[1], left, y+1, width, barHeight-2, engine[2], left+width+6, t.median())
				y += barHeight
			}
		}
		y += 12
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="12" fill="#1f2933">`+
		"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", y, &body)
}
