package spec

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/goccy/go-yaml/ast"
)

// A NamedInput is one of several inputs, with the steps that only its records pass.
type NamedInput struct {
	Name string
	// Place is FILE:LINE:COLUMN of its name.
	Place string
	// given are the keys that it sets itself.
	given []string

	Input
	Steps []Step `yaml:"steps" help:"what is done to this input's records first"`
}

var inputName = lazyRegexp(`^[\pL\d_][\pL\d_-]*$`)

// loadInputs reads a mapping of names to inputs.
func (l *loader) loadInputs(node ast.Node) error {
	mapping, ok := l.resolve(node).(*ast.MappingNode)
	if !ok {
		return l.errorAt(node.GetToken(), "inputs must give each input a name, as in acme: {paths: [acme/]}; for one list of paths, write input: {paths: […]}")
	}
	for _, entry := range mapping.Values {
		key := entry.Key.GetToken()
		if !inputName().MatchString(key.Value) {
			return l.errorAt(key, "the name %q of an input must have only letters, digits, _ and -", key.Value)
		}
		named := NamedInput{Name: key.Value, Place: l.place(key)}
		own := &loader{spec: new(Spec), file: l.file, anchors: l.anchors}
		if err := own.fill(&named, entry.Value); err != nil {
			if slices.Contains(keysOf(optionsOf(reflect.TypeFor[Input]())), key.Value) {
				return l.errorAt(key, "%s is an option of one input: put it under input, or under a name in inputs", key.Value)
			}
			return err
		}
		if len(named.Paths) == 0 {
			return l.errorAt(key, `the input %s lacks "paths"`, key.Value)
		}
		own.spec.passTimesOn()
		named.Steps, named.After = own.spec.Steps, afterRelativeTo(filepath.Dir(l.file), named.After)
		l.spec.Inputs = append(l.spec.Inputs, named)
	}
	return nil
}

// nameJoinedInputs takes back the folder that loading put before a join's input, where that is a name.
func (s *Spec) nameJoinedInputs(dir string) {
	for i := range s.Steps {
		for _, named := range s.Inputs {
			if s.Steps[i].Join == inputRelativeTo(dir, named.Name) {
				s.Steps[i].Join = named.Name
			}
		}
	}
}

// Joins reports whether a join has the named input as its other side.
func (s *Spec) Joins(name string) bool {
	return slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Join == name })
}

// shareInputOptions makes the options of an Input without paths the defaults of the named inputs.
func (s *Spec) shareInputOptions() error {
	for i := range s.Inputs {
		named := &s.Inputs[i]
		if len(s.Input.Paths) > 0 && !s.Joins(named.Name) {
			return fmt.Errorf("%s: no join names the input %s, so it would merge with an input that has no name: "+
				"move those paths under inputs too, or correct the join", named.Place, named.Name)
		}
		// Types that follow a parse among the pipeline's steps belong to those steps.
		parses := slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Kind == "parse" })
		for _, o := range optionsOf(reflect.TypeFor[Input]()) {
			shared := len(s.Input.Paths) == 0 && (!parses || o.key() != "types" && o.key() != "schema") || o.is("shared")
			if shared && !slices.Contains(named.given, o.key()) {
				o.in(&named.Input).Set(o.in(&s.Input))
			}
		}
	}
	return nil
}
