package job

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/query/steps/convert"
)

// compileTypes adds the one step that --schema and --types make. Its fields are those that
// the first --parse makes, if there is one.
func (p *Program) compileTypes() (err error) {
	in := &p.spec.Input
	if in.Types == "" && in.Schema == "" {
		return nil
	}
	declared, err := convert.ParseDeclarations(string(in.Types))
	if err != nil {
		return fmt.Errorf("--types: %w", err)
	}
	if in.Schema != "" {
		in.Fields, err = spec.LoadFields(in.Schema)
		if err != nil {
			return fmt.Errorf("--schema: %w", err)
		}
	}
	compiled := steps.Declare(in.Fields, declared.Fields, p.locale)
	if declared.Auto {
		compiled = steps.WithAutoTypes(compiled, p.sampleCells, p.locale)
	}
	at := slices.IndexFunc(p.steps, func(s step) bool { return s.is("parse") }) + 1
	p.steps = slices.Insert(p.steps, at, step{Step: spec.Step{Kind: "types"}, compiled: compiled})
	return nil
}

// typesFlags returns the flags that make the step of compileTypes.
func (p *Program) typesFlags() string {
	return strings.Join(spec.AsFlags(&spec.Input{Types: p.spec.Input.Types, Schema: p.spec.Input.Schema}), " ")
}

func (p *Program) sampleCells(ctx context.Context) ([]convert.Field, error) {
	s, err := p.newSampler(zap.NewNop()) // the job logs what it finds when it reads the files
	if err != nil {
		return nil, err
	}
	err = s.readFiles(ctx, false)
	return s.CellFields(), err
}
