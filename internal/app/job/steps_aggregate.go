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

func (p *Program) compileAggregate(s spec.Step) (steps.Step, error) {
	if s.Agg == "" && s.GroupBy == "" {
		return steps.Step{}, errors.New("--window, --time, --lateness and --idle need an --agg next to them")
	}
	if p.plan().Updates() && !p.atomic() {
		return steps.Step{}, errors.New("with state, the aggregate before this one gives a group again whenever it changes, so that would count twice: " +
			"put both in one --agg, give the first a --window, or use replay without --state")
	}
	windows := state.Windows{Lateness: s.Lateness.Duration, Idle: s.Idle.ZeroAs(time.Nanosecond)}
	if s.Window != "" {
		size, slide, sliding := strings.Cut(s.Window, "/")
		var sizeErr, slideErr error
		windows.Size, sizeErr = expr.ParseDuration(size)
		if sliding {
			windows.Slide, slideErr = expr.ParseDuration(slide)
		}
		if sizeErr != nil || slideErr != nil || windows.Size <= 0 || sliding && windows.Slide <= 0 {
			return steps.Step{}, fmt.Errorf("--window %q is neither a size such as 1m, nor a size and a slide such as 1m/10s", s.Window)
		}
	}
	if (s.Window == "") != (s.Time == "") || s.Window == "" && windows != (state.Windows{}) {
		return steps.Step{}, errors.New("windows need both --window SIZE and --time EXPR, next to their --agg")
	}
	return steps.Aggregate(steps.Aggregation{GroupBy: string(s.GroupBy), Agg: string(s.Agg), Time: s.Time, Windows: windows}, p.locale)
}
