package main

import (
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/streamer/streamer/internal/app/cluster"
)

func (s *status) printCluster(line lineFunc) {
	amount := func(b cluster.Backlog) string {
		return english.Plural(int(b.Files), "file", "") + ", " + size(b.Bytes)
	}
	line("state", "%s, %s", s.State, english.Plural(len(s.Cluster.Workers), "worker", ""))
	for _, w := range s.Cluster.Workers {
		doing := "idle"
		if w.Reading.Files > 0 {
			doing = "reading " + amount(w.Reading)
		}
		if w.Leader {
			doing += "; finds the input"
		}
		for _, what := range w.Unreachable {
			doing += "; cannot reach " + what
		}
		line("worker", "%s, process %d: %s; %s records in %v", w.Host, w.PID, doing,
			humanize.Comma(w.Summary.In), time.Duration(w.Summary.Seconds)*time.Second)
	}
	line("backlog", "%s", amount(s.Cluster.Backlog))
	if !s.Cluster.Completed.IsZero() {
		line("completed", "%s", moment(s.Cluster.Completed))
	}
}
