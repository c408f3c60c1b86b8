package types

import (
	"encoding/json"
	"strings"
	"testing"
)

var spellings = []string{
	"int", "float", "number", "decimal(10,2)", "local_time_ns", "list<list<text>>", "map<bool>", "map<int32, date>",
	"struct<>", `struct<a:int, "b c":struct<größe:unknown, "":json>>`,
}

func TestParseReadsWhatStringWrites(t *testing.T) {
	for _, text := range spellings {
		if parsed, err := Parse(text); err != nil || parsed.String() != text {
			t.Errorf("%s: got %s, %v", text, parsed, err)
		}
	}
	want := StructOf(Field{"A", DecimalOf(5, 0)}, Field{"b", MapOf(Of(Double))})
	if got, err := Parse(" STRUCT < A : Decimal( 5, 0 ) ,b:map<text,float> > "); err != nil || !got.Equal(want) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "expected a type at the end",
		"integer":                    `"integer" is not a type`,
		"int int":                    `expected the end of the type at "int"`,
		"decimal":                    "decimal(10,2)",
		"decimal(39,0)":              "1 to 38",
		"decimal(2,3)":               "0 to p",
		"list":                       `expected "<" after list`,
		"list<int":                   `expected ">"`,
		"map<list<int>, int>":        "scalar",
		"struct<a>":                  `":" and a type after "a"`,
		"struct<a:int,>":             "the name of a member",
		"struct<a:int, a:int>":       `two members named "a"`,
		strings.Repeat("list<", 1e5): "nested more than 64 deep",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: got %v, want %s", text, err, want)
		}
	}
}

func TestStoredFormIsStable(t *testing.T) {
	stored, _ := json.Marshal([]Type{DecimalOf(38, 2), {Kind: Micros, Zoneless: true}})
	if want := `[{"Kind":"decimal","Precision":38,"Scale":2},{"Kind":"timestamp","Zoneless":true}]`; string(stored) != want {
		t.Errorf("got %s", stored)
	}
}

func TestMembersChangeInACopy(t *testing.T) {
	first := Type{}.WithMember("a", Of(Int64)).WithMember("b", Of(Bool))
	second := first.WithMember("a", Of(String)).WithoutMember("b")
	if first.String() != "struct<a:int, b:bool>" || second.String() != "struct<a:text>" || second.Member("b").Known() {
		t.Errorf("got %s and %s", first, second)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(parsed.String()); err != nil || !again.Equal(parsed) {
			t.Errorf("%q is written as %s, and read again as %s, %v", text, parsed, again, err)
		}
	})
}
