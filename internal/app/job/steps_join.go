package job

import (
	"errors"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/steps"
)

func (p *Program) compileJoin(spec.Step) (steps.Step, error) {
	return steps.Step{}, errors.New("this step is not supported yet")
}
