package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/streamer/streamer/bench/untuned"
)

var untunedJobs = flag.Int("untuned", 50, "how many random pipelines are timed")

// untuned times random pipelines, which -seed chooses. It logs each, and then the worst.
func (b *bench) untuned() (string, error) {
	type outcome struct {
		ratio   float64
		command string
	}
	var failures []error
	outcomes := map[string][]outcome{} // by engine
	for number := range *untunedJobs {
		drawn := untuned.Draw(b.seed, number)
		command := fmt.Sprintf("%d: %s to %s, %q", number, drawn.Input, drawn.Output, drawn.Flags)
		measured, err := b.measure(job{
			data: "trips-" + drawn.Input, output: "." + drawn.Output, flags: drawn.Flags, sql: drawn.SQL, polars: drawn.Polars, chdb: leftOut,
			compared: strings.Join(drawn.Exact, ", "), approximate: drawn.Approximate,
		})
		peer := measured.fastestPeer()
		if err != nil || !peer.ran() {
			failures = append(failures, fmt.Errorf("%s: %w", command, cmp.Or(err, errors.New("no peer is among -engines"))))
			continue
		}
		for _, engine := range []string{"replay", "run"} {
			if own := measured.timings[engine]; own.ran() {
				outcomes[engine] = append(outcomes[engine], outcome{peer.median() / own.median(), command})
				log.Printf("%.2f× in %s s through %s, %s", peer.median()/own.median(), secondsCell(own), engine, command)
			}
		}
	}
	var figures []string
	for _, engine := range []string{"replay", "run"} {
		all := slices.SortedFunc(slices.Values(outcomes[engine]), func(a, b outcome) int { return cmp.Compare(a.ratio, b.ratio) })
		if len(all) == 0 {
			continue
		}
		slower, _ := slices.BinarySearchFunc(all, 1.0, func(o outcome, ratio float64) int { return cmp.Compare(o.ratio, ratio) })
		n := len(all)
		figures = append(figures, fmt.Sprintf("%s, %d jobs: least %.2f×, quartiles %.2f×, **%.2f×** and %.2f×, most %.2f×; %d under 1×",
			engine, n, all[0].ratio, all[n/4].ratio, (all[(n-1)/2].ratio+all[n/2].ratio)/2, all[n*3/4].ratio, all[n-1].ratio, slower))
		for _, o := range all[:min(n, 5)] {
			log.Printf("among the worst: %.2f× through %s, %s", o.ratio, engine, o.command)
		}
	}
	return strings.Join(figures, ". "), errors.Join(failures...)
}
