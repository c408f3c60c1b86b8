package job

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/query/types"
)

// A named input is a Program of its own, with an input and steps but no outputs. Its job shares
// the pipeline of its parent's job, and hands its records to the parent's first step or to a join.

// A branch ties the program of a named input to that of its pipeline.
type branch struct {
	name, place string
	parent      *Program
	// joinReads returns what is read of its records. It is nil unless a join names the input.
	joinReads func() steps.FieldSet
}

// declareInputs makes a program of each named input. The drivers must be open.
func (p *Program) declareInputs() error {
	for _, named := range p.spec.Inputs {
		if p.spec.Cluster != "" {
			return fmt.Errorf("%s: inputs cannot go with --cluster: give each input a pipeline of its own", named.Place)
		}
		own := *p.spec
		own.Input, own.Steps, own.Inputs = named.Input, named.Steps, nil
		p.inputs = append(p.inputs, &Program{
			State: p.State, spec: &own, mode: p.mode, log: p.log, drivers: p.drivers, stores: p.stores,
			branch: branch{name: named.Name, place: named.Place, parent: p},
		})
	}
	return nil
}

// compileNamedInputs compiles the named inputs, once the steps that follow them are planned.
func (p *Program) compileNamedInputs() error {
	piped := slices.Contains(p.files.Paths, "-")
	for i, in := range p.inputs {
		planResults := func() error {
			_, err := in.planChain(in.steps, false)
			return err
		}
		claimStdin := func() error {
			if !slices.Contains(in.files.Paths, "-") {
				return nil
			} else if piped {
				return errors.New("only one input can be standard input")
			}
			piped = true
			return nil
		}
		if err := inOrder(in.compileLocale, in.compileSteps, planResults, in.compileInputs, in.planInput, in.checkLocale, claimStdin); err != nil {
			return fmt.Errorf("%s: input %s: %w", in.place, in.name, err)
		}
		p.spec.Inputs[i].Fields = in.spec.Input.Fields
	}
	return nil
}

func inOrder(calls ...func() error) error {
	for _, call := range calls {
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}

// checkLocale refuses to let later steps read a named input's untyped fields, if they would take
// its numbers and times otherwise than it says.
func (p *Program) checkLocale() error {
	if p.locale.Spelling == p.parent.locale.Spelling && p.locale.Zone.String() == p.parent.locale.Zone.String() {
		return nil
	}
	var schema plan.Schema
	for _, s := range p.steps {
		schema = s.compiled.Output(schema)
	}
	read := p.parent.fieldsRead(p.parent.steps)
	if p.joinReads != nil {
		read = p.joinReads().Paths
	}
	read = slices.DeleteFunc(read, func(name string) bool {
		i := slices.IndexFunc(schema.Fields, func(f types.Field) bool { return record.Refers(name, f.Name) })
		return i >= 0 && schema.Fields[i].Type.Known() || i < 0 && schema.Complete || slices.Contains(placeFields, name)
	})
	if len(read) == 0 {
		return nil
	}
	return fmt.Errorf("its own decimal-mark, date-order and timezone end with its own steps, and a later step reads %q, which has no type by then: "+
		"name that field's type under this input's types, even if it is text", read[0])
}

// named returns the input of that name, or nil.
func (p *Program) named(name string) *Program {
	if i := slices.IndexFunc(p.inputs, func(in *Program) bool { return in.name == name }); i >= 0 {
		return p.inputs[i]
	}
	return nil
}

// merges reports whether it is a named input whose records go to the pipeline's first step.
func (p *Program) merges() bool { return p.parent != nil && !p.parent.spec.Joins(p.name) }

// readers returns the programs whose sources feed the first step: the named inputs that merge, or else p itself.
func (p *Program) readers() []*Program {
	if merged := slices.DeleteFunc(slices.Clone(p.inputs), func(in *Program) bool { return !in.merges() }); len(merged) > 0 {
		return merged
	}
	return []*Program{p}
}

// withInputs returns the programs of the named inputs, and then p.
func (p *Program) withInputs() []*Program { return append(slices.Clone(p.inputs), p) }

// allSteps returns the steps of the named inputs, and then those of the pipeline.
func (p *Program) allSteps() (all []step) {
	for _, part := range p.withInputs() {
		all = append(all, part.steps...)
	}
	return all
}

// route returns the steps that the records of p's own sources pass, up to the outputs or the join that takes them.
func (p *Program) route() []step {
	switch {
	case p.merges():
		return slices.Concat(p.steps, p.parent.steps)
	case p.parent == nil:
		return p.steps
	}
	needed := p.joinReads()
	reads := plan.Reads{Fields: needed.Paths, Others: plan.DropsOthers}
	if needed.All {
		reads.Others = plan.ReadsOthers
	}
	return append(slices.Clone(p.steps), step{spec.Step{Kind: "join"}, steps.Step{Step: plan.Step{Reads: reads}}})
}

// stageID returns the id that a stage of this program asks for.
func (p *Program) stageID(kind string) string {
	if p.parent == nil {
		return kind
	}
	return p.name + "." + kind
}

// withInputs returns the jobs of the named inputs, and then j.
func (j *Job) withInputs() []*Job { return append(slices.Clone(j.inputs), j) }
