package spec

import (
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/query/steps/convert"
	"github.com/streamer/streamer/internal/query/types"
)

var schemaMistakes = map[string]string{
	"":                                       "s.yaml has 0 YAML documents",
	"id: int":                                `s.yaml:1:1: unknown key "id": expected fields`,
	"- id":                                   "s.yaml:1:1: expected the key fields",
	"fields: [id]":                           "s.yaml:1:9: fields must have a line for each field",
	"fields:\n  a: int\n  a: text":           "s.yaml:3:3: ",
	"fields:\n  a: list<int":                 `s.yaml:2:6: expected ">"`,
	"fields:\n  a: [int]":                    "s.yaml:2:6: expected a type",
	"fields:\n  a: *b":                       "s.yaml:2:6: expected a type",
	"fields:\n  a: {aliases: b}":             "s.yaml:2:6: expected the key type",
	"fields:\n  a: {type: int, alias: b}":    `s.yaml:2:18: unknown key "alias": expected type or aliases`,
	"fields:\n  a: {type: int, aliases: {}}": "s.yaml:2:27: expected a name",
	"fields:\n  a: {type: int, aliases: [b]}\n  b: int": `s.yaml:3:3: "b" is already a name of the field "a"`,
}

func TestMistakesInASchemaHaveTheirPlace(t *testing.T) {
	for content, want := range schemaMistakes {
		if _, err := parseFields("s.yaml", content); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func expectReadBack(t *testing.T, fields []convert.Field) {
	t.Helper()
	text := FormatFields(fields)
	again, err := parseFields("s.yaml", text)
	if err != nil || !slices.EqualFunc(fields, again, func(a, b convert.Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }) {
		t.Errorf("%v is written as\n%s\nand read as %v, %v", fields, text, again, err)
	}
}

func TestASchemaIsReadAsItIsWritten(t *testing.T) {
	var fields []convert.Field
	var members []types.Field
	for _, name := range []string{"id", "", "null", "007", "a: b", "#", "a#b", "größe", `"q"`, "a\\b", "a\nb", "${HOME}", "<<", " a", "*", "a.b", "\x00"} {
		members = append(members, types.Field{Name: name, Type: types.DecimalOf(10, 2)})
		fields = append(fields, convert.Field{Name: name, Type: types.ListOf(types.StructOf(members...))})
		expectReadBack(t, []convert.Field{{Name: name, Type: types.StructOf(members[len(members)-1])}})
	}
	expectReadBack(t, fields)
}

func FuzzSchema(f *testing.F) {
	for content := range schemaMistakes {
		f.Add(content)
	}
	f.Add("fields:\n  a: &t struct<b:list<int>, \"c d\":decimal(4,2)>\n  e:\n    type: *t\n    aliases: [f, 'g']\n  h: |\n    map<text>\n")
	f.Fuzz(func(t *testing.T, content string) {
		fields, err := parseFields("s.yaml", content)
		if err == nil {
			expectReadBack(t, fields)
		} else if !strings.HasPrefix(err.Error(), "s.yaml") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
