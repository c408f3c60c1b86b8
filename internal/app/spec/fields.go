package spec

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/streamer/streamer/internal/query/steps/convert"
	"github.com/streamer/streamer/internal/query/types"
)

// LoadFields reads the file that --schema names.
func LoadFields(file string) ([]convert.Field, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return parseFields(file, string(content))
}

func parseFields(file, content string) (fields []convert.Field, err error) {
	l := &loader{file: file, anchors: map[string]ast.Node{}}
	body, err := l.document(content, "schema")
	if err != nil {
		return nil, err
	}
	top, err := l.values(body, "fields")
	if err != nil {
		return nil, err
	}
	mapping, ok := top["fields"].(*ast.MappingNode)
	if !ok || len(mapping.Values) == 0 {
		return nil, l.errorAt(top["fields"].GetToken(), "fields must have a line for each field, such as id: int")
	}
	owners := map[string]string{} // the field that each name or alias belongs to
	for _, entry := range mapping.Values {
		names, declared, err := l.field(entry)
		if err != nil {
			return nil, err
		}
		var texts []string
		for _, node := range names {
			name, err := l.plain(node, "a name")
			if err != nil {
				return nil, err
			}
			if owner, taken := owners[name]; taken {
				return nil, l.errorAt(node.GetToken(), "%q is already a name of the field %q", name, owner)
			}
			texts = append(texts, name)
			owners[name] = texts[0]
		}
		fields = append(fields, convert.Field{Name: texts[0], Type: declared, Aliases: texts[1:]})
	}
	return fields, nil
}

// field reads NAME: TYPE, or NAME: {type: TYPE, aliases: […]}. Its own name is the first.
func (l *loader) field(entry *ast.MappingValueNode) (names []ast.Node, declared types.Type, err error) {
	names, value := []ast.Node{entry.Key}, l.resolve(entry.Value)
	if _, detailed := value.(*ast.MappingNode); detailed {
		details, err := l.values(value, "type", "aliases")
		if err != nil {
			return nil, declared, err
		}
		value = details["type"]
		if aliases := details["aliases"]; aliases != nil {
			names = append(names, l.items(aliases)...)
		}
	}
	text, err := l.plain(value, "a type, such as int or list<text>")
	if err != nil {
		return nil, declared, err
	}
	declared, err = types.Parse(text)
	if err != nil {
		return nil, declared, l.errorAt(value.GetToken(), "%v", err)
	}
	return names, declared, nil
}

// values returns the values of a mapping that has only the given keys, and at least the first.
func (l *loader) values(node ast.Node, keys ...string) (map[string]ast.Node, error) {
	values := map[string]ast.Node{}
	if mapping, ok := l.resolve(node).(*ast.MappingNode); ok {
		for _, entry := range mapping.Values {
			key := entry.Key.GetToken()
			if !slices.Contains(keys, key.Value) {
				return nil, l.errorAt(key, "unknown key %q: expected %s", key.Value, strings.Join(keys, " or "))
			}
			values[key.Value] = l.resolve(entry.Value)
		}
	}
	if values[keys[0]] == nil {
		return nil, l.errorAt(node.GetToken(), "expected the key %s", keys[0])
	}
	return values, nil
}

// plain returns a single value as it is written.
func (l *loader) plain(node ast.Node, what string) (string, error) {
	switch node.(type) {
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		return node.GetToken().Value, nil
	}
	return "", l.errorAt(node.GetToken(), "expected %s", what)
}

// FormatFields writes fields as LoadFields reads them, but without their aliases.
func FormatFields(fields []convert.Field) string {
	var text strings.Builder
	text.WriteString("fields:\n")
	for _, field := range fields {
		name, declared := field.Name, field.Type.String()
		if !plainName().MatchString(name) || keyword().MatchString(name) {
			name = strconv.Quote(name)
		}
		if broken := breakLines(field.Type, "    "); broken != declared {
			declared = "|\n    " + broken
		} else if !plainType().MatchString(declared) {
			declared = strconv.Quote(declared)
		}
		fmt.Fprintf(&text, "  %s: %s\n", name, declared)
	}
	return text.String()
}

var (
	plainName = lazyRegexp(`^[\pL_][\pL\d_.-]*$`)
	plainType = lazyRegexp(`^[\pL\d_.<>(),: -]*$`)
	keyword   = lazyRegexp(`(?i)^(null|true|false|yes|no|on|off)$`)
)

// breakLines writes a type, with a line for each member of a struct that is long.
func breakLines(t types.Type, indent string) string {
	const longest = 80
	switch text := t.String(); {
	case len(text) <= longest || t.Key != nil:
		return text
	case t.Kind != types.Struct:
		return fmt.Sprintf("%s<%s>", t.Kind, breakLines(t.Element(), indent))
	}
	var members []string
	for _, member := range t.Fields {
		// A struct of this member alone shows how its name is quoted.
		label := strings.TrimSuffix(strings.TrimPrefix(types.StructOf(member).String(), "struct<"), member.Type.String()+">")
		members = append(members, "\n"+indent+"  "+label+breakLines(member.Type, indent+"  "))
	}
	return "struct<" + strings.Join(members, ",") + ">"
}
