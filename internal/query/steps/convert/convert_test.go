package convert

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

func TestDeclarationsAreSplitOutsideTypes(t *testing.T) {
	for source, want := range map[string]string{
		"a:int,b : TEXT":                     "false [{a int} {b text}]",
		"dc:title:text, price (<eur):number": "false [{dc:title text} {price (<eur) number}]",
		"a:int, a:text":                      "false [{a text}]",
		"Auto, auto:bool":                    "true [{auto bool}]",
		`a:decimal(4,2), u:struct<"x,>":int, y:map<int>>, z.id:date`: `false [{a decimal(4,2)} {u struct<"x,>":int, y:map<int>>} {z.id date}]`,
		"a:int,":            `"" is not NAME:TYPE`,
		"a":                 `"a" is not NAME:TYPE`,
		"a:list<int, b:int": `"a:list<int, b:int" is not NAME:TYPE: expected ">"`,
	} {
		d, err := ParseDeclarations(source)
		got := fmt.Sprint(d.Auto, d.Fields)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

// valueOf returns a cell for text that starts with "cell ", and otherwise reads JSON.
func valueOf(text string) record.Value {
	if cell, ok := strings.CutPrefix(text, "cell "); ok {
		return record.NewCell(cell, 0)
	}
	return new(record.Arena).FromJSON(text)
}

func TestValuesAreConvertedOrBad(t *testing.T) {
	for _, c := range [][3]string{
		{"int", "cell 1,000.0", "1000"},
		{"int", "1.5", `"1.5" is not a whole number (declared as int)`},
		{"int32", "2147483648", `"2147483648" is not between -2147483648 and 2147483647 (declared as int32)`},
		{"float", "cell 1e400", `the number 1e400 is too large (declared as float)`},
		{"float", "cell nan", `"NaN"`},
		{"float", "cell NA", "null"},
		{"decimal(4,2)", "-99.990", "-99.99"},
		{"decimal(4,2)", "1.5", "1.50"},
		{"decimal(4,2)", "-100", `"-100" has more than 2 digits before the point (declared as decimal(4,2))`},
		{"decimal(38,20)", "1e-19", "0.00000000000000000010"},
		{"decimal(3,0)", "7.0", "7"},
		{"bytes", "1", `"1" is not text (declared as bytes)`},
		{"text", `{"a":1}`, `"{\"a\":1}"`},
		{"local_time", "cell 2024-05-01 10:00", `"2024-05-01T10:00:00"`},
		{"json", "cell [1,\n2]", "[1, 2]"},
		{"json", "cell 1,2", `"1,2" is not JSON (declared as json)`},
		{"json", `"[1]"`, `"[1]"`},
		{"list<int>", "cell ", "null"},
		{"list<int>", `{}`, `"{}" is not a list (declared as list<int>)`},
		{"list<list<text>>", `[[1, null], null, []]`, `[["1",null],null,[]]`},
		{"map<int32, bool>", `{"x":true}`, `"x" is not a number (f.x is declared as int32)`},
		{"struct<a:int, b:struct<c:number>>", `{"\u0061" : "1", "b":"{\"c\":\"2.50\"}", "d":"3"}`, `{"\u0061":1,"b":{"c":2.50},"d":"3"}`},
		{"struct<a:list<int>>", `{"a":[1,"x"]}`, `"x" is not a number (f.a[1] is declared as int)`},
	} {
		declared, err := types.Parse(c[0])
		if err != nil {
			t.Fatal(err)
		}
		v := NewConverter(declared, record.Locale{}).Convert(new(record.Arena), "f", new(record.Arena).Repeat(valueOf(c[1]), 1)).At(0)
		got := string(v.AppendJSON(nil))
		if v.Kind() == record.Bad {
			got = v.Text()
		}
		if got != c[2] {
			t.Errorf("%s as %s: got %s, want %s", c[1], c[0], got, c[2])
		}
	}
}

func TestASampleGivesTypesThatLoseNothing(t *testing.T) {
	for _, c := range [][3]string{
		{"n", "cell 0|cell -12|cell NA|cell ", "int"},
		{"n", "cell 1|cell 0.5", "number"},
		{"n", "cell 0.30000000000000004|cell 1.5e3", "float"},
		{"n", "cell 1|cell 007", "text"},
		{"n", "cell +4915112345678", "text"},
		{"n", "cell 555 123 456", "text"},
		{"n", "cell 192.168.100.200", "text"},
		{"n", "cell 12E3", "text"},
		{"n", "cell 123456789012345678901234", "text"},
		{"n", "cell 1.2.24", "text"},
		{"n", "cell 03/04/2024", "text"},
		{"n", "cell y|cell n", "text"},
		{"homePhoneNumber", "cell 4155551234", "text"},
		{"Postal Code", "cell 94107", "text"},
		{"hotel", "cell 1", "int"},
		{"phone_calls", "cell 1", "int"},
		{"n", `1|2.5`, "float"},
		{"n", `"1"|"2"`, "text"},
		{"n", `1|"x"`, "text"},
		{"n", `1|[1]`, "json"},
		{"n", `null`, "text"},
		{"n", `{"a":1,"b":[{"c":"2024-05-01"}]}|{"a":2.5,"d":null,"e":[]}`, "struct<a:float, b:list<struct<c:date>>, d:text, e:list<text>>"},
		{"n", `[1]|["x"]|[null]`, "list<text>"},
		{"n", `"2024-05-01"|null`, "date"},
		{"n", `"2024-05-01"|"2024-05-01T10:00:00Z"`, "time"},
	} {
		var sample Sample
		for text := range strings.SplitSeq(c[1], "|") {
			sample.Add(&record.Block{Schema: record.NewSchema(c[0]), Rows: []uint32{0}, Columns: []record.Column{record.Constant{Value: valueOf(text)}}})
		}
		if got := sample.Fields()[0].Type.String(); got != c[2] {
			t.Errorf("%s of %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestVectorsAreConvertedLikeSingleValues(t *testing.T) {
	cells := strings.Split("7|-2147483648|2147483648|1.5|-99.9|100|0.125|1e2|007|-0|9223372036854775807|1,5|true|FALSE|yes|no|1| yes|  no ||NA|x|"+
		"2024-02-29|2023-02-29|2024-13-01|2024-04-00|0001-01-01|1969-12-31|2024-0x-01|31.01.2024|2024-05-01 10:00:00|2024-05-01T10:00:01Z|1706711400|1.2.24", "|")
	for _, name := range []string{"int", "int32", "decimal(4,2)", "decimal(38,18)", "number", "float", "bool", "date", "time"} {
		declared, _ := types.Parse(name)
		for first := range cells { // the first value chooses a vector's kind
			a, converter := new(record.Arena), NewConverter(declared, record.Locale{})
			var values []record.Value
			for _, cell := range slices.Concat(cells[first:], cells[:first]) {
				values = append(values, record.NewCell(cell, 0))
			}
			values = append(values, record.Value{})
			expect := func(got *record.Vector, one func(record.Value) record.Value) {
				for i, v := range values {
					if got, want := got.At(i), one(v); got.Kind() != want.Kind() || got.String() != want.String() {
						t.Errorf("%s as %s: got %s, want %s", v.Quoted(), name, got.Quoted(), want.Quoted())
					}
				}
			}
			expect(converter.Convert(a, "f", a.Unbox(values)), func(v record.Value) record.Value { return converter.one(a, "f", v) })
			rows := a.Sequence(len(values))
			if inferred, ok := Inferred(&record.Computed{Rows: rows, Values: values}, declared, record.Locale{}).(record.Typed); ok {
				expect(inferred.Vector(a, rows), inferred.Column.(readColumn).value)
			}
		}
	}
}
