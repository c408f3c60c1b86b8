package monitor

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/internal/app/job"
)

//go:embed page
var assets embed.FS

// contentSecurityPolicy lets the page load only its own files, and bars turning text into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

const (
	samplePeriod = time.Second
	// Rates are taken over rateSamples, and the chart spans chartSamples.
	rateSamples, chartSamples = 5, 300
)

// A status is all that the page shows.
type status struct {
	overview
	At      time.Time `json:"at"`
	Unready string    `json:"unready"`
	// Paces has one for each node.
	Paces   []pace  `json:"paces"`
	History []point `json:"history"`
}

// A pace is a node's recent throughput.
type pace struct {
	// Rate is in records a second, and Busy is the share of time spent on an output.
	Rate float64 `json:"rate"`
	Busy float64 `json:"busy"`
}

// A point is one sample in the charts.
type point struct {
	At      int64   `json:"at"` // Unix milliseconds
	Rate    float64 `json:"rate"`
	Backlog int64   `json:"backlog"`
}

// A page serves the latest sample, so its readers never touch the pipeline.
type page struct{ latest atomic.Pointer[status] }

// newPage samples a program until ctx ends.
func newPage(ctx context.Context, program *job.Program, unready func() string) *page {
	p := new(page)
	var recent []*status
	sample := func() {
		next := newStatus(overviewOf(program.Snapshot()), time.Now(), recent)
		next.Unready = unready()
		recent = append(recent[max(0, len(recent)+1-rateSamples):], next)
		p.latest.Store(next)
	}
	sample()
	go func() {
		for ticks := time.Tick(samplePeriod); ctx.Err() == nil; {
			select {
			case <-ticks:
				sample()
			case <-ctx.Done():
			}
		}
	}()
	return p
}

// newStatus computes rates and history from the samples before it.
func newStatus(view overview, now time.Time, before []*status) *status {
	s := &status{overview: view, At: now, Paces: make([]pace, len(view.Nodes))}
	if len(before) > 0 {
		first, history := before[0], before[len(before)-1].History
		seconds := max(now.Sub(first.At), time.Millisecond).Seconds()
		for i, node := range view.Nodes {
			s.Paces[i].Rate = float64(node.Records-first.Nodes[i].Records) / seconds
			s.Paces[i].Busy = min(1, (node.Busy-first.Nodes[i].Busy).Seconds()/seconds)
		}
		s.History = history[max(0, len(history)+1-chartSamples):]
	}
	s.History = append(s.History, point{now.UnixMilli(), s.Paces[0].Rate, view.Backlog})
	return s
}

// handler serves the page's files and its data.
func (p *page) handler(local bool) http.Handler {
	routes := http.NewServeMux()
	static, _ := fs.Sub(assets, "page") // the name is valid
	routes.Handle("/", http.FileServerFS(static))
	routes.HandleFunc("/status.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(p.latest.Load()) // the reader may have gone
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// This stops DNS rebinding: a web site could point its own name at loopback, and then read the page.
		if host := (&url.URL{Host: r.Host}).Hostname(); local && host != "localhost" && net.ParseIP(host) == nil {
			http.Error(w, "on loopback, the status page answers only to localhost or an IP address", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}
