package plan

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A Schema is the fields that records are known to have. The zero Schema is that of an input
// that has not been read.
type Schema struct {
	Fields []types.Field
	// Complete says that they have no others.
	Complete bool
}

// TypeOf returns a field's type, if it is known.
func (s Schema) TypeOf(name string) types.Type { return types.StructOf(s.Fields...).Member(name) }

// With returns the schema with a field added or replaced.
func (s Schema) With(field types.Field) Schema {
	s.Fields = types.StructOf(s.Fields...).WithMember(field.Name, field.Type).Fields
	return s
}

// String lists the fields, each with its type if that is known.
func (s Schema) String() string {
	var items []string
	for _, field := range s.Fields {
		if field.Type.Known() {
			field.Name += ":" + field.Type.String()
		}
		items = append(items, field.Name)
	}
	if !s.Complete {
		items = append(items, "…")
	}
	return strings.Join(items, ", ")
}

// Made returns the fields that a step makes from an input.
func (s Step) Made(in Schema) Schema {
	made := Schema{Complete: !s.MakesOthers}
	if s.Makes != nil {
		made.Fields = s.Makes(in)
	}
	return made
}

// Output returns the fields that come out of a step.
func (s Step) Output(in Schema) Schema {
	made := s.Made(in)
	if s.Reads.Others == DropsOthers {
		return made
	}
	out := Schema{Complete: in.Complete && made.Complete}
	for _, field := range in.Fields {
		if !made.Complete {
			field.Type = types.Type{} // one of the others may replace it
		}
		if !slices.ContainsFunc(s.Removes, func(name string) bool { return record.Refers(field.Name, name) }) {
			out.Fields = append(out.Fields, field)
		}
	}
	for _, field := range made.Fields {
		out = out.With(field)
	}
	return out
}
