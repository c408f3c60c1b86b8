package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/query/steps/convert"
	"github.com/streamer/streamer/internal/query/types"
)

// compileTypes adds the one step that --schema and --types make. Its fields are those that
// the first --parse makes, if there is one.
func (p *Program) compileTypes() (err error) {
	in := &p.spec.Input
	at := slices.IndexFunc(p.steps, func(s step) bool { return s.is("parse") }) + 1
	hasSources := p.readers()[0] == p
	if in.Types == "" && in.Schema == "" || at == 0 && !hasSources { // the named inputs have taken them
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
	if declared.Auto && !hasSources {
		return errors.New("--types auto samples one input: put it and the parse under each of the inputs")
	} else if declared.Auto {
		compiled = steps.WithAutoTypes(compiled, p.sampleCells, p.locale)
	}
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
	// A file that has just gone, or an input that is not there yet, must not stop a daemon.
	if err := s.readFiles(ctx, false); err != nil && ctx.Err() == nil {
		p.log.Warn("--types auto could sample only a part of the input", zap.Error(err))
	}
	return s.CellFields(), ctx.Err()
}

// encodeOptions says how the columns of an output, whose Format is settled, may change.
func (p *Program) encodeOptions(o spec.Output) (encode.Options, error) {
	in := &p.spec.Input
	options := encode.Options{NewFields: encode.NewFields(o.NewFields), MaxColumns: in.MaxColumns}
	if o.NewFields != "" && options.NewFields != encode.AddFields && cmp.Or(o.Format, in.Format) != format.Parquet {
		return options, fmt.Errorf("--new-fields %s is only for Parquet: add --output-format parquet, or leave it out for this output", o.NewFields)
	}
	if in.Schema != "" || !slices.ContainsFunc(p.readers(), func(reader *Program) bool { return reader.spec.Input.Schema == "" }) {
		options.NewFields, options.Declared = cmp.Or(options.NewFields, encode.RescueFields), p.declaredFields()
	}
	return options, nil
}

// declaredFields returns a test that is true of the fields that the schema declares or a step
// makes. It is nil if a step makes fields whose names are not known yet.
func (p *Program) declaredFields() func(name string) bool {
	var fields []types.Field
	for _, reader := range p.readers() {
		known, route := plan.Schema{Complete: true}, reader.route()
		first := slices.IndexFunc(route, func(s step) bool { return s.is("types") })
		for _, s := range route[max(first, 0):] {
			known = s.compiled.Output(known)
		}
		if first < 0 || !known.Complete {
			return nil
		}
		fields = append(fields, known.Fields...)
	}
	return func(name string) bool {
		return slices.ContainsFunc(fields, func(f types.Field) bool { return record.Refers(f.Name, name) })
	}
}
