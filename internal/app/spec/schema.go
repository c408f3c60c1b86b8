package spec

import (
	"encoding/json"
	"reflect"
)

// A schema is the part of JSON Schema that the Spec needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Named       map[string]*schema `json:"patternProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Others      *bool              `json:"additionalProperties,omitempty"`
}

// Schema returns the JSON Schema of a pipeline's YAML file.
func Schema() ([]byte, error) {
	root := schemaOfPart(reflect.TypeFor[Spec]())
	root.Dialect, root.Description = "http://json-schema.org/draft-07/schema#", "A streamer pipeline"
	return json.MarshalIndent(root, "", "  ")
}

func schemaOfPart(part reflect.Type) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Others: new(false)}
	for _, o := range optionsOf(part) {
		property := o.schema()
		if o.part() == reflect.TypeFor[NamedInput]() {
			property.Required = []string{"paths"}
			property = &schema{Type: []string{"object"}, Named: map[string]*schema{".": property}}
		} else if o.field.Type.Kind() == reflect.Slice {
			property = &schema{AnyOf: []*schema{{Type: []string{"array"}, Items: property}, property}}
		}
		property.Description = o.Help()
		s.Properties[o.key()] = property
	}
	if part == reflect.TypeFor[Output]() {
		s.Required = []string{"to"}
	}
	return s
}

// schema describes the option's value, or one element of it.
func (o Option) schema() *schema {
	orVariable := func(s schema) *schema {
		return &schema{AnyOf: []*schema{&s, {Type: []string{"string"}, Pattern: `\$\{`}}}
	}
	switch t := o.field.Type; {
	case o.part() != nil:
		return schemaOfPart(o.part())
	case o.Choices() != nil:
		return orVariable(schema{Enum: o.Choices()})
	case t == reflect.TypeFor[bool]():
		return orVariable(schema{Type: []string{"boolean"}})
	case t == reflect.TypeFor[int]():
		return orVariable(schema{Type: []string{"integer"}})
	case t == reflect.TypeFor[List](), t == reflect.TypeFor[Types]():
		return &schema{Type: []string{"string", "array", "object"}}
	}
	return &schema{Type: []string{"string", "number", "boolean"}}
}
