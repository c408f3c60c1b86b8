package main

import (
	"fmt"
	"html"
	"strconv"
	"strings"
)

// chart draws the main jobs as bars in SVG, each job to the scale of its slowest engine.
// It works from the rows' text, so that it also has the rows that were not measured again.
func (r report) chart() string {
	const left, longest, barHeight = 330, 360, 15
	bars := []struct{ engine, label, colour string }{
		{"replay", "streamer", "#0b7a75"}, {"polars", "Polars", "#9aa5b1"}, {"duckdb", "DuckDB", "#9aa5b1"}, {"chdb", "chDB", "#9aa5b1"}, {"spark", "Spark", "#9aa5b1"},
	}
	var body strings.Builder
	y := 14
	for _, name := range namesOf(mainJobs) {
		cells := r.rows[name]
		if len(cells) <= len(mainEngines) {
			continue
		}
		seconds, slowest := map[string]float64{}, 0.0
		for i, engine := range mainEngines {
			if value, err := strconv.ParseFloat(cells[1+i], 64); err == nil {
				seconds[engine], slowest = value, max(slowest, value)
			}
		}
		fmt.Fprintf(&body, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y+12, html.EscapeString(name))
		for _, bar := range bars {
			if value, ran := seconds[bar.engine]; ran {
				width := longest * value / slowest
				fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%[2]d">%.2[10]f s</text>`+"\n",
					left-6, y+12, bar.label, left, y+1, width, barHeight-2, bar.colour, left+width+6, value)
				y += barHeight
			}
		}
		y += 12
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="12" fill="#1f2933">`+
		"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", y, &body)
}
