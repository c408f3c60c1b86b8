package job

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/state"
)

func (p *Program) compileAggregate(s spec.Step, r *role) (steps.Step, error) {
	aggregation, err := p.aggregationOf(s)
	if err != nil {
		return steps.Step{}, err
	}
	aggregation.Timing.RejectLate, aggregation.Intake, aggregation.Revising = r.final, r.intake, r.revising
	return steps.Aggregate(aggregation, p.locale)
}

// newCombiner returns nil if the aggregate cannot be computed from partial results.
func (p *Program) newCombiner(s spec.Step) (*steps.Combiner, error) {
	aggregation, err := p.aggregationOf(s)
	if err != nil {
		return nil, err
	}
	return steps.NewCombiner(aggregation, p.locale)
}

func (p *Program) aggregationOf(s spec.Step) (steps.Aggregation, error) {
	if s.Agg == "" && s.GroupBy == "" {
		return steps.Aggregation{}, errors.New("--window, --session, --time and their options need an --agg next to them")
	}
	windows := state.Windows{Zone: p.locale.Zone}
	if s.Window != "" {
		size, slide, sliding := strings.Cut(s.Window, "/")
		var sizeErr, slideErr error
		windows.Size, sizeErr = expr.ParseDuration(size)
		if sliding {
			windows.Slide, slideErr = expr.ParseDuration(slide)
		}
		if sizeErr != nil || slideErr != nil || windows.Size <= 0 || sliding && windows.Slide <= 0 {
			return steps.Aggregation{}, fmt.Errorf("--window %q is neither a size such as 1m, nor a size and a slide such as 1m/10s", s.Window)
		}
	}
	timing := timingOf(s)
	if hasWindows(s) != (s.Time != "") || !hasWindows(s) && (timing != state.Timing{} || s.Late != "") {
		return steps.Aggregation{}, errors.New("windows need both --window SIZE and --time EXPR, next to their --agg; sessions need --session GAP and --time")
	}
	return steps.Aggregation{
		GroupBy: string(s.GroupBy), Agg: string(s.Agg), Time: s.Time, Windows: windows, Session: s.Session.ZeroAs(-1), Timing: timing,
	}, nil
}

func hasWindows(s spec.Step) bool { return s.Window != "" || s.Session != spec.Duration{} }

// timingOf returns a step's options of event time.
func timingOf(s spec.Step) state.Timing {
	return state.Timing{
		Lateness: s.Lateness.Duration, Idle: s.Idle.ZeroAs(time.Nanosecond), Keep: s.KeepWindows.ZeroAs(time.Nanosecond),
		RejectLate: s.Late == "reject",
	}
}
