package spec

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// A loader reads a YAML file's syntax tree, so that every error has a position
// and every value keeps the text that it was written with.
type loader struct {
	spec    *Spec
	file    string
	anchors map[string]ast.Node
	// closed is the number of steps that take no more options.
	closed int
}

func (s *Spec) load(file string) error {
	content, err := os.ReadFile(file)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	l := &loader{spec: s, file: file, anchors: map[string]ast.Node{}}
	body, err := l.document(string(content), "pipeline")
	if err != nil {
		return err
	}
	err = l.fill(s, body)
	s.Name = cmp.Or(s.Name, strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)))
	s.nameJoinedInputs(filepath.Dir(file))
	s.Input.After = afterRelativeTo(filepath.Dir(file), s.Input.After)
	return err
}

// document parses the file's content, which must describe one subject.
func (l *loader) document(content, subject string) (ast.Node, error) {
	tree, err := parser.ParseBytes([]byte(strings.TrimPrefix(content, "\ufeff")), 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		// The error's own text quotes the lines around it, which may hold secrets.
		return nil, l.errorAt(syntax.GetToken(), "%s\n(indent with spaces, and put a value in single quotes if it has \": \" or starts with a quote or a bracket)", syntax.GetMessage())
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", l.file, err)
	}
	documents := slices.DeleteFunc(tree.Docs, func(d *ast.DocumentNode) bool { return d.Body == nil })
	if len(documents) != 1 {
		return nil, fmt.Errorf("%s has %d YAML documents: it must describe one %s", l.file, len(documents), subject)
	}
	return documents[0].Body, nil
}

func (l *loader) place(at *token.Token) string {
	return fmt.Sprintf("%s:%d:%d", l.file, at.Position.Line, at.Position.Column)
}

func (l *loader) errorAt(at *token.Token, format string, args ...any) error {
	return fmt.Errorf("%s: %s", l.place(at), fmt.Sprintf(format, args...))
}

// resolve looks through anchors, aliases and block scalars.
func (l *loader) resolve(node ast.Node) ast.Node {
	switch node := node.(type) {
	case *ast.AnchorNode:
		value := l.resolve(node.Value)
		if _, scalar := value.(ast.ScalarNode); scalar || len(ast.Filter(ast.AliasType, value)) == 0 {
			l.anchors[node.Name.GetToken().Value] = value // it has no aliases, so it cannot contain itself
		}
		return value
	case *ast.AliasNode:
		return cmp.Or[ast.Node](l.anchors[node.Value.GetToken().Value], node)
	case *ast.LiteralNode:
		node.Value.Token.Value = strings.TrimRight(node.Value.Value, "\n")
		return node.Value
	}
	return node
}

// items returns a sequence's items, or else the node itself.
func (l *loader) items(node ast.Node) (items []ast.Node) {
	sequence, ok := l.resolve(node).(*ast.SequenceNode)
	if !ok {
		return []ast.Node{l.resolve(node)}
	}
	for _, item := range sequence.Values {
		items = append(items, l.resolve(item))
	}
	return items
}

// fill reads a mapping into the struct that owner points to.
func (l *loader) fill(owner any, node ast.Node) error {
	options := optionsOf(reflect.TypeOf(owner).Elem())
	keys := keysOf(options)
	mapping, ok := l.resolve(node).(*ast.MappingNode)
	if !ok {
		return l.errorAt(node.GetToken(), "expected keys with values, such as %s: …", keys[0])
	}
	for _, entry := range mapping.Values {
		key := entry.Key.GetToken()
		i := slices.Index(keys, key.Value)
		if i < 0 {
			return l.errorAt(key, "unknown key %q: %s", key.Value, adviseOnKey(key.Value, keys))
		}
		if err := l.set(owner, options[i], entry.Value); err != nil {
			return err
		}
		if named, ok := owner.(*NamedInput); ok {
			named.given = append(named.given, key.Value)
		}
	}
	if output, ok := owner.(*Output); ok {
		if output.To == "" {
			first := mapping.GetToken()
			if len(mapping.Values) > 0 {
				first = mapping.Values[0].Key.GetToken()
			}
			return l.errorAt(first, `this output lacks "to"`)
		}
		for _, entry := range mapping.Values {
			key := entry.Key.GetToken()
			if err := options[slices.Index(keys, key.Value)].fits(*output); err != nil {
				return l.errorAt(key, "%s %v", key.Value, err)
			}
		}
	}
	return nil
}

func (l *loader) set(owner any, o Option, node ast.Node) error {
	field := o.in(owner).Addr().Interface()
	if _, ok := field.(*[]NamedInput); ok {
		return l.loadInputs(node)
	}
	if o.field.Type.Kind() != reflect.Slice {
		if o.part() != nil {
			return l.fill(field, node)
		}
		return l.setValue(owner, o, l.resolve(node))
	}
	for _, item := range l.items(node) {
		var err error
		switch field := field.(type) {
		case *[]Step:
			l.closeSteps(item)
			err = l.fill(new(Step), item)
		case *[]Output:
			*field = append(*field, Output{})
			err = l.fill(&(*field)[len(*field)-1], item)
		default:
			err = l.setValue(owner, o, item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// closeSteps makes an item with a main option, such as distinct, start a new step. Otherwise
// an option that several kinds of step have, such as time, could go to the step before it.
func (l *loader) closeSteps(item ast.Node) {
	mapping, ok := item.(*ast.MappingNode)
	steps := l.spec.Steps
	if !ok || len(steps) == 0 {
		return
	}
	for _, o := range optionsOf(reflect.TypeFor[Step]()) {
		given := slices.ContainsFunc(mapping.Values, func(entry *ast.MappingValueNode) bool { return entry.Key.GetToken().Value == o.key() })
		if last := steps[len(steps)-1]; given && o.list("of") == nil && o.key() != last.Kind && last.hasMainOption() {
			l.closed = len(steps)
		}
	}
}

func (l *loader) setValue(owner any, o Option, node ast.Node) error {
	text, err := l.text(node, o.field.Type)
	if err == nil {
		text = o.relativeTo(filepath.Dir(l.file), text)
		if output, ok := owner.(*Output); ok && o.key() == "where" {
			output.WherePlace = l.place(node.GetToken())
		}
		if _, ok := owner.(*Step); ok {
			err = l.spec.addToSteps(o, text, l.place(node.GetToken()), l.closed)
		} else {
			err = o.set(owner, text)
		}
	}
	if err != nil {
		return l.errorAt(node.GetToken(), "%s %v", o.key(), err)
	}
	return nil
}

// text returns a value as its flag would have it.
func (l *loader) text(node ast.Node, of reflect.Type) (string, error) {
	separator := map[reflect.Type]string{reflect.TypeFor[List](): " = ", reflect.TypeFor[Types](): ":"}[of]
	if _, many := node.(*ast.SequenceNode); separator == "" && many {
		return "", errors.New("takes one value, not a list: put it in quotes")
	}
	var texts []string
	for _, item := range l.items(node) {
		mapping, ok := item.(*ast.MappingNode)
		if !ok || separator == "" {
			text, err := scalar(item)
			if err != nil {
				return "", err
			}
			texts = append(texts, text)
			continue
		}
		for _, entry := range mapping.Values {
			text, err := scalar(l.resolve(entry.Value))
			if err != nil {
				return "", err
			}
			texts = append(texts, entry.Key.GetToken().Value+separator+text)
		}
	}
	return strings.Join(texts, ", "), nil
}

var variable = regexp.MustCompile(`\$?\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)

// scalar returns a plain value with ${VAR} and ${VAR:-default} expanded. That
// is done after parsing, so a variable's value is never read as YAML.
func scalar(node ast.Node) (text string, err error) {
	switch node.(type) {
	case *ast.NullNode:
		return "", errors.New("needs a value; if it starts with ! or #, put it in quotes")
	case *ast.AliasNode:
		return "", errors.New("names an anchor that is not defined before it, or that holds aliases itself; if it is a glob, put it in quotes")
	case ast.ScalarNode:
		if node.Type() == ast.TagType {
			return "", errors.New("starts with !, which YAML reads as a tag: put it in quotes")
		}
	default:
		return "", errors.New("takes one value: put it in quotes")
	}
	text = variable.ReplaceAllStringFunc(node.GetToken().Value, func(reference string) string {
		if strings.HasPrefix(reference, "$$") {
			return reference[1:]
		}
		match := variable.FindStringSubmatch(reference)
		value, set := os.LookupEnv(match[1])
		if !set && match[2] == "" {
			err = fmt.Errorf("needs the environment variable %s: set it, or write ${%[1]s:-default}", match[1])
		}
		return cmp.Or(value, strings.TrimPrefix(match[2], ":-"))
	})
	return text, err
}
