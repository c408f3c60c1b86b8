package job

import (
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/steps"
)

func (p *Program) compileTop(s spec.Step, r *role) (steps.Step, error) {
	per := string(s.Per)
	if r.perWindow != "" {
		per = strings.TrimSuffix(strconv.Quote(r.perWindow)+", "+per, ", ")
	}
	return steps.Top(steps.Ranking{N: s.Top, By: string(s.By), Per: per, Intake: r.intake, Revising: r.revising}, p.locale)
}
