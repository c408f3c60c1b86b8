package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A probe is a measurement that is not a job, such as a latency. It returns its figures as text.
type probe struct {
	name, target string
	measure      func(*bench) (string, error)
}

var probes = slices.Concat([]probe{
	{"Untuned pipelines", "a median of 2×; none under 1×", (*bench).untuned},
	{"Start to exit on one small file", "15 ms", (*bench).startUp},
	{"Share of CPU time in serial stages (and without the system call that writes the output)", "5%", (*bench).serialShares},
	{"The disk alone: a plain write and fsync of 1 GiB", "", (*bench).diskSpeed},
	{"S3 with 30 ms added to each request", "", (*bench).slowS3},
	{"Library: Map, Filter and Reduce over integers", "10× rill and plain channels", goBenchmark("./operators", "MapFilterReduce", "rill", "channels", "buffered-channels")},
	{"Library: CSV into structs, filter and sum", "4×", goBenchmark("./codec", "CSVIntoStructs", "encoding-csv")},
	{"Latency from a file's rename to a subscriber", "8 ms, 30 ms", func(b *bench) (string, error) { return b.subscriberLatency(0) }},
	{"Latency from a file's rename to its part", "8 ms, 30 ms", (*bench).partLatency},
	{"Latency to a subscriber beside 100,000 finished files", "twice the median; 2%", func(b *bench) (string, error) { return b.subscriberLatency(100_000) }},
	{"1,000,000 known files", "a restart in seconds; checkpoints as with 100", (*bench).millionFiles},
	{"Publishing to JetStream, against a bare PublishAsync loop with ids", "0.7×", (*bench).publishing},
	{"Cluster: two workers with a core each, against one", "1.7×", (*bench).twoCores},
	{"Cluster: two workers with a core each, against one, on an aggregate", "1.6×", (*bench).twoCoresAggregating},
	{"Cluster: 1, 2, 4 and 8 workers on S3 with 250 ms added to each request", "", (*bench).slowS3Scaling},
	{"Cluster: JetStream operations for each file", "", (*bench).operations},
	{"Cluster: from a worker's death until another resumes its files", "15 s", (*bench).takeover},
	largeSortProbe,
}, largeStateProbes, tableProbes, storeProbes, nexmarkProbes())

func (b *bench) startUp() (string, error) {
	t, err := b.newTrial(filter.withoutSpark("", "orders-tiny", 0))
	if err != nil {
		return "", err
	}
	timing, err := b.replay(t)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%.0f ms", timing.median()*1000), nil
}

// goBenchmark returns a probe that runs a Go benchmark, and compares its sub-benchmark
// "streamer" with those named by peers.
func goBenchmark(pkg, name string, peers ...string) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		printed, err := output(exec.Command("go", "test", pkg, "-run", "^$", "-bench", "^Benchmark"+name+"$", "-count", strconv.Itoa(b.runs)))
		if err != nil {
			return "", err
		}
		nanoseconds := map[string][]float64{}
		for _, line := range regexp.MustCompile(`(?m)^Benchmark\w+/(\S+?)(?:-\d+)?\s+\d+\s+([\d.]+) ns/op`).FindAllStringSubmatch(printed, -1) {
			value, _ := strconv.ParseFloat(line[2], 64)
			nanoseconds[line[1]] = append(nanoseconds[line[1]], value)
		}
		var ratios []string
		for _, peer := range peers {
			if nanoseconds[peer] == nil || nanoseconds["streamer"] == nil {
				return "", fmt.Errorf("no result for %s in:\n%s", peer, printed)
			}
			ratios = append(ratios, fmt.Sprintf("%.1f× %s", percentile(nanoseconds[peer], 50)/percentile(nanoseconds["streamer"], 50), peer))
		}
		return strings.Join(ratios, ", "), nil
	}
}
