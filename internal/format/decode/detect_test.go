package decode_test

import (
	"testing"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/testutil/formattest"
)

func TestContentDecidesWhereLinesWouldNotDo(t *testing.T) {
	wantsA := format.Options{Fields: []string{"a"}}
	formattest.Check(t, "a.log", map[string]formattest.Case{
		"JSON as lines":    {Content: "{\"a\":1}\n", Want: `{'line':'{\'a\':1}'}`},
		"JSON for a field": {Content: "{\"a\":1}\n", Options: wantsA, Want: "{'a':1}"},
		"Firehose":         {Content: `{"a":1}{"a":2}`, Want: "{'a':1} {'a':2}"},
		"CSV for a field":  {Content: "A;b\n1;2\n", Options: wantsA, Want: "{'A':'1','b':'2'}"},
		"another header":   {Content: "c;b\n1;2\n", Options: wantsA, Want: "{'line':'c;b'} {'line':'1;2'}"},
		"braces":           {Content: "{main} up\n", Options: wantsA, Want: "{'line':'{main} up'}"},
		"format":           {Content: `{}{}`, Options: format.Options{Format: format.Lines}, Want: "{'line':'{}{}'}"},
	})
}

func TestNonFiniteNumbersAreNull(t *testing.T) {
	formattest.Check(t, "a.jsonl", map[string]formattest.Case{
		"Python": {
			Content: `{"a": NaN, "b": [Infinity, -Infinity], "c": "NaN"}` + "\n" + `{"a":NaN}{"a":1}`,
			Want:    "{'a': null, 'b': [null, null], 'c': 'NaN'} {'a':null} {'a':1}",
		},
		"indented": {Content: "[\n {\n  \"a\": NaN\n },\n {\n  \"a\": 2\n }\n]", Want: "{'a':null} {'a':2}"},
		"records":  {Content: `{"x":-Infinity,"r":[{"a":NaN},{"a":1}]}`, Options: format.Options{Records: "r"}, Want: "{'a':null} {'a':1}"},
		"misspelt": {Content: "{\"a\":NaNa}\n{\"a\":-NaN}\n{\"a\":1}\n", Want: "{'a':1}", Bad: []string{"1 malformed", "2 malformed"}},
	})
}
