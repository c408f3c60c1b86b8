package monitor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/streamer/streamer/internal/app/job"
)

const (
	samplePeriod = time.Second
	// Rates are taken over rateSamples, and the chart spans chartSamples.
	rateSamples, chartSamples = 5, 300
)

// A throughput is how fast a stage has worked in the last few seconds.
type throughput struct {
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

// samples are what the page shows of a pipeline's recent past.
type samples struct {
	mu     sync.Mutex
	recent []sample // the oldest first
	points []point
}

type sample struct {
	job.Snapshot
	at time.Time
}

// sample samples the pipelines until ctx ends.
func (s *Server) sample(ctx context.Context) {
	for ticks := time.Tick(samplePeriod); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		for _, p := range s.all() {
			if p.program != nil {
				p.samples.add(p.program.Snapshot(), time.Now())
			}
		}
	}
}

func (s *samples) add(snapshot job.Snapshot, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent = append(slices.Delete(s.recent, 0, max(0, len(s.recent)-rateSamples)), sample{snapshot, now})
	rate := float64(snapshot.In-s.recent[0].In) / s.seconds()
	s.points = append(slices.Delete(s.points, 0, max(0, len(s.points)+1-chartSamples)), point{now.UnixMilli(), max(0, rate), snapshot.Backlog()})
}

func (s *samples) seconds() float64 {
	return max(s.recent[len(s.recent)-1].at.Sub(s.recent[0].at), time.Millisecond).Seconds()
}

// read returns the rates by the ids of their stages, and the points of the charts.
func (s *samples) read() (map[string]throughput, []point) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, rates := map[string]job.StageCounts{}, map[string]throughput{}
	for _, stage := range s.recent[0].Shown() {
		before[stage.ID] = stage
	}
	for _, stage := range s.recent[len(s.recent)-1].Shown() {
		was := before[stage.ID]
		rates[stage.ID] = throughput{float64(stage.Records-was.Records) / s.seconds(), min(1, (stage.Busy-was.Busy).Seconds()/s.seconds())}
	}
	return rates, slices.Clone(s.points)
}
