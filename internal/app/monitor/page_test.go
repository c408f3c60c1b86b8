package monitor

import (
	"testing"
	"time"
)

func TestRatesAreSteadyAndHistoryIsBounded(t *testing.T) {
	var samples []*status
	for second := range int64(2 * chartSamples) {
		view := overview{Backlog: second, Nodes: []node{
			{Records: 100 * second},
			{Records: 10 * second, Busy: time.Duration(second) * time.Second / 2},
		}}
		samples = append(samples, newStatus(view, time.Unix(second, 0), samples))
	}
	last := samples[len(samples)-1]
	if last.Paces[0] != (pace{Rate: 100}) || last.Paces[1] != (pace{Rate: 10, Busy: 0.5}) {
		t.Errorf("the paces are %v", last.Paces)
	}
	if len(last.History) != chartSamples || last.History[0] != (point{1000 * chartSamples, 100, chartSamples}) {
		t.Errorf("the history has %d points, from %v", len(last.History), last.History[0])
	}
}
