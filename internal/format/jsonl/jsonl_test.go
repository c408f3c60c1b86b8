package jsonl_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/formattest"
)

func TestJSONAsPeopleSaveIt(t *testing.T) {
	cases := map[string]formattest.Case{}
	const one, two = `{"a":1,"b":[{"c":"},{"},{}]}`, `{"a":2}`
	indent := func(text, prefix string) string {
		var indented bytes.Buffer
		if err := json.Indent(&indented, []byte(text), "", prefix); err != nil {
			t.Fatal(err)
		}
		return indented.String()
	}
	array := "[" + one + "," + two + "]"
	for title, content := range map[string]string{
		"clean":              one + "\n" + two + "\n",
		"windows":            "\ufeff\r\n" + one + " \r\n\r\n\t" + two,
		"carriage returns":   one + "\r" + two + "\r",
		"concatenated":       one + two,
		"array":              array,
		"array of lines":     "[\n" + one + ",\n" + two + "\n]\n",
		"indented array":     indent(array, "    "),
		"indented objects":   indent(one, "\t") + "\n" + indent(two, "\t") + "\n",
		"unindented objects": strings.ReplaceAll(indent(one, "")+indent(two, ""), "\n", "\r\n"),
	} {
		cases[title] = formattest.Case{Content: content, Want: strings.ReplaceAll(one+" "+two, `"`, "'")}
	}
	formattest.Check(t, "a.json", cases)
}

func TestBadJSON(t *testing.T) {
	const good = `{"a":1}` + "\n"
	cases := map[string]formattest.Case{
		"first line cut":  {Content: `{"a":` + "\n" + good + good, Want: "{'a':1} {'a':1}", Bad: []string{"1 line ends"}},
		"file cut":        {Content: good + `{"a":[1`, Want: "{'a':1}", Bad: []string{"2 middle of a value"}},
		"in an array":     {Content: "[\n  {\n    \"a\": [\n      {\"b\": 1}\n    ] x\n  },\n  {\"a\":1}\n]", Want: "{'a':1}", Bad: []string{"2 malformed"}},
		"too deep":        {Content: `{"a":[[1]]}` + "\n" + `{"a":[[[1]]]}`, Options: format.Options{MaxDepth: 3}, Want: "{'a':[[1]]}", Bad: []string{"2 codec.Options.MaxDepth"}},
		"far too deep":    {Content: `{"a":` + strings.Repeat("[", 300) + "\n", Bad: []string{"1 256 deep"}},
		"records":         {Content: `{"R":[{"a":1},5,{"a":2}]}{"R":[]}` + "\n{}", Options: format.Options{Records: "R"}, Want: "{'a':1} {'a':2}", Bad: []string{"1 not a JSON object", "2 no array"}},
		"indented record": {Content: "{\n \"R\": [\n  {\"a\": 1}\n ]\n}", Options: format.Options{Records: "R"}, Want: "{'a':1}"},
	}
	for line, cause := range map[string]string{
		`{"a":1} x`: "text follows", `{"a":01}`: "malformed", `{a:1}`: "quoted name", `{"a":"\x"}`: "escape", `{"a":1,}`: "malformed",
		`{"a":"` + "\t" + `"}`: "closing quote", `{"a":nul}`: "malformed", `[1]`: "not a JSON object", `5`: "an object", "{\"a\":\"\xe9\"}": "codec.Options.Encoding",
	} {
		cases[line] = formattest.Case{Content: good + line + "\n" + good, Want: "{'a':1} {'a':1}", Bad: []string{"2 " + cause}}
	}
	formattest.Check(t, "a.jsonl", cases)
}

// FuzzJSON checks that the reader agrees with encoding/json on each line, and that no
// result depends on how the file is cut into pieces.
func FuzzJSON(f *testing.F) {
	formattest.SeedTexts(f, []string{
		`{"a":1,"b":"x\n\u00e9\ud83d\ude00\ud800","a":-2.50e+3}` + "\n", `{"k\"":{"n":[1,{"m":null}],"t":true}, "é" : 12345678901234567890}` + "\n",
		`{"big":1234567890123456750e+3,"huge":1e999}` + "\n", "{}\n", `{"a":`, "\n", `{"s":"a long string that takes more than one step of the vector loop to get over"}` + "\n",
	})
	formattest.SeedTexts(f, []string{"{", "}", "[", "]", `"a":`, `"`, `\`, ",", "1", "-", ".", "e", "null", " ", "\n", "\r", "{}"})
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		formattest.ReadEveryWay(t, format.Options{}, "a.json", text, int(size)+1)
		if strings.ContainsAny(text, "\r\x00") || !utf8.ValidString(text) {
			return
		}
		// A long first line keeps the text away from the check that refuses a binary file.
		got := formattest.ReadEveryWay(t, format.Options{MaxDepth: 10000}, "a.jsonl", "{}"+strings.Repeat(" ", 8<<10)+"\n"+text, int(size)+1)
		objects, rejected := map[int64][]record.Block{}, map[int64]bool{}
		for _, block := range got.Blocks {
			for i, row := range block.Rows {
				one := block
				one.Rows = block.Rows[i : i+1]
				objects[block.Origin(row).Line] = append(objects[block.Origin(row).Line], one)
			}
		}
		for _, reject := range got.Rejects {
			rejected[reject.Line] = true
		}
		for i, line := range strings.Split(text, "\n") {
			found, bad := objects[int64(i+2)], rejected[int64(i+2)]
			var want map[string]json.RawMessage
			if json.Unmarshal([]byte(line), &want) == nil && want != nil {
				if len(found) != 1 || bad {
					t.Fatalf("%q was not read:\n%v", line, got)
				}
				sameMembers(t, &found[0], want)
			} else if len(found) == 0 && !bad && strings.Trim(line, " \t") != "" {
				t.Fatalf("%q was lost", line)
			}
			for _, block := range found {
				if raw := block.Input.Raw(block.Rows[0]); !json.Valid([]byte(raw)) {
					t.Fatalf("%q was accepted", raw)
				}
			}
		}
	})
}

func sameMembers(t *testing.T, block *record.Block, want map[string]json.RawMessage) {
	if names := block.Names(); len(names) != len(want) {
		t.Fatalf("got the members %q, want %q", names, want)
	}
	for name, raw := range want {
		value := block.Field(name).Gather(new(record.Arena), block.Rows)[0]
		same := string(value.AppendJSON(nil)) == string(raw)
		switch text := ""; value.Kind() {
		case record.Text:
			same = json.Unmarshal(raw, &text) == nil && text == value.Text()
		case record.Decimal, record.Big:
			number, ok := new(big.Rat).SetString(string(raw))
			same = same && ok && number.Cmp(value.Rat()) == 0
		}
		if !same {
			t.Fatalf("%q is %s, want %s", name, value.AppendJSON(nil), raw)
		}
	}
}
