package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

const (
	fullSetting  = "Measured on 2 cores (CPU) with go1.26, Polars 1.4, Spark 4.1. Inputs of 512 MiB, seed 2; medians of up to 5 runs."
	sparkLeftOut = "Measured on 2 cores (CPU) with go1.26, Polars 1.4. Inputs of 512 MiB, seed 2; medians of up to 5 runs."
)

// reportOf returns a report in which replay took so many seconds for each job, and Polars 9.
func reportOf(setting string, seconds float64, jobs ...job) report {
	r := report{setting: setting, rows: map[string]row{}}
	for _, j := range jobs {
		r.rows[j.name] = result{j, map[string]timing{"replay": {Seconds: []float64{0, seconds}}, "polars": {Seconds: []float64{0, 9}}}}.row()
	}
	return r
}

// publish writes a page that has every job at 1 s, and a probe.
func publish(t *testing.T) (path string) {
	path = filepath.Join(t.TempDir(), "page.md")
	expect.NoError(t, os.WriteFile(path, []byte("before\n"+mark+mark+"after\n"), 0o644))
	all := reportOf(fullSetting, 1, allJobs()...)
	all.rows[probes[0].name] = row{probes[0].name, "8 ms", ""}
	expect.NoError(t, all.writePage(path, false))
	return path
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	expect.NoError(t, err)
	return string(text)
}

func TestChosenRowsReplaceOnlyThemselves(t *testing.T) {
	path, chosen := publish(t), []job{mainJobs[1], otherJobs[2]}
	before, after := reportOf(fullSetting, 1, chosen...), reportOf(sparkLeftOut, 3, chosen...)
	want := read(t, path)
	for name := range after.rows {
		want = strings.Replace(want, before.rows[name].String(), after.rows[name].String(), 1)
	}
	expect.NoError(t, after.writePage(path, true))
	expect.Equal(t, read(t, path), want)

	chart := read(t, strings.TrimSuffix(path, ".md")+".svg")
	expect.Equal(t, strings.Count(chart, ">3.00 s<"), 1)
	expect.Equal(t, strings.Count(chart, ">1.00 s<"), len(mainJobs)-1)
}

func TestAFullRunReplacesTheWholeReport(t *testing.T) {
	path, elsewhere := publish(t), reportOf("Measured elsewhere.", 3, mainJobs[0])
	expect.NoError(t, elsewhere.writePage(path, false))
	expect.Equal(t, read(t, path), "before\n"+mark+elsewhere.String()+mark+"after\n")
}

func TestRowsOfAnotherSettingAreNotMixedIn(t *testing.T) {
	path := publish(t)
	want := read(t, path)
	otherSeed := reportOf(strings.Replace(fullSetting, "seed 2", "seed 1", 1), 3, mainJobs[0])
	expect.Error(t, otherSeed.writePage(path, true), "measured differently", "seed 2", "seed 1")
	expect.Equal(t, read(t, path), want)
}

// A row whose job has been renamed would vanish from the page at the next -write.
func TestThePublishedReportIsReadBackUnchanged(t *testing.T) {
	published := strings.Split(read(t, "../docs/performance.md"), mark)[1]
	expect.Equal(t, parseReport(published).String(), published)
}
