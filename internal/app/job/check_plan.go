package job

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// showPlan prints each step with what it declares, and how it differs in the same pipeline with
// state. It returns the fields that come out.
func (c *checker) showPlan(label string, p, withState *Program) (schema plan.Schema) {
	for i, s := range p.steps {
		s.compiled.Updates, s.compiled.Notes = withState.steps[i].compiled.Updates, withState.steps[i].compiled.Notes
		if s.is("types") {
			c.say(label, "%s", p.typesFlags())
		} else {
			c.say(label, "%s", s.shown())
		}
		if description := s.compiled.Describe(schema); description != "" {
			c.say("", "%s", description)
		}
		for _, note := range s.compiled.Notes {
			c.say("", "%s", note)
		}
		schema = s.compiled.Output(schema)
	}
	return schema
}

// A sampledSchema collects the fields of the results of a sample.
type sampledSchema struct {
	fields []types.Field
	index  map[string]int
}

func (s *sampledSchema) add(block record.Block) error {
	if s.index == nil {
		s.index = map[string]int{}
	}
	for _, name := range block.Names() {
		i, known := s.index[name]
		if !known {
			name, i = strings.Clone(name), len(s.fields)
			s.index[name], s.fields = i, append(s.fields, types.Field{Name: name})
		}
		if !s.fields[i].Type.Known() {
			s.fields[i].Type = record.BindingType(block.Field(name))
		}
	}
	return nil
}

// showSchemas prints the fields that each output gets.
func (c *checker) showSchemas(schema plan.Schema, sampled sampledSchema) {
	if len(sampled.fields) > 0 {
		schema = plan.Schema{Fields: sampled.fields, Complete: true}
	}
	for _, output := range c.outputs {
		c.say("schema", "%s: %s", output.name, schema)
	}
	if slices.ContainsFunc(schema.Fields, func(f types.Field) bool { return !f.Type.Known() }) {
		c.say("", "where no type is shown, the values decide it")
	}
}
