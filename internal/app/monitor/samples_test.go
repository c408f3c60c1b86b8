package monitor

import (
	"testing"
	"time"

	"github.com/streamer/streamer/internal/app/job"
)

func TestRatesAreSteadyAndHistoryIsBounded(t *testing.T) {
	var s samples
	for second := range int64(2 * chartSamples) {
		s.add(job.Snapshot{Summary: job.Summary{In: 100 * second}, Stages: []job.StageCounts{
			{ID: "in", Role: job.Input, Records: 100 * second, StageLoad: job.StageLoad{Backlog: second}},
			{ID: "out", Role: job.Output, Records: 10 * second, Busy: time.Duration(second) * time.Second / 2},
		}}, time.Unix(second, 0))
	}
	rates, history := s.read()
	if rates["in"] != (throughput{Rate: 100}) || rates["out"] != (throughput{Rate: 10, Busy: 0.5}) {
		t.Errorf("the rates are %v", rates)
	}
	if len(history) != chartSamples || history[0] != (point{1000 * chartSamples, 100, chartSamples}) {
		t.Errorf("the history has %d points, from %v", len(history), history[0])
	}
}
