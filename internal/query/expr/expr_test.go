package expr

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
)

// cells returns a block of CSV rows.
func cells(header string, rows ...string) *record.Block {
	names := strings.Split(header, ",")
	block := &record.Block{Schema: record.NewSchema(names...), Rows: new(record.Arena).Sequence(len(rows))}
	for c := range names {
		column := &record.Computed{Rows: block.Rows}
		for _, row := range rows {
			column.Values = append(column.Values, record.NewCell(strings.Split(row, ",")[c], 0))
		}
		block.Columns = append(block.Columns, column)
	}
	return block
}

func objects(t *testing.T, texts ...string) *record.Block {
	block := &record.Block{Schema: record.NewSchema(), Rows: new(record.Arena).Sequence(len(texts))}
	for _, text := range texts {
		node, err := new(jsonscan.Parser).Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		block.Objects = append(block.Objects, node)
	}
	return block
}

// results evaluates an expression, and returns the values joined by |, with "null" and "bad" for those kinds.
func results(t *testing.T, source string, block *record.Block) string {
	t.Helper()
	return resultsIn(t, record.Locale{}, source, block)
}

func resultsIn(t *testing.T, locale record.Locale, source string, block *record.Block) string {
	t.Helper()
	e, err := Compile(source, locale)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	values, err := e.Eval(new(record.Arena), block)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	var spelled []string
	for _, v := range values {
		switch {
		case v.IsNull():
			spelled = append(spelled, "null")
		case v.Kind() == record.Bad:
			spelled = append(spelled, "bad")
		default:
			spelled = append(spelled, v.String())
		}
	}
	return strings.Join(spelled, "|")
}

func TestTheManualsExamples(t *testing.T) {
	page, err := os.ReadFile("../../../docs/expressions.md")
	if err != nil {
		t.Fatal(err)
	}
	sample := regexp.MustCompile("(?s)```csv\n(.*?)\n(.*?)\n```").FindStringSubmatch(string(page))
	block, all := cells(sample[1], sample[2]), ""
	for _, table := range regexp.MustCompile(`(?s)\| Example \| Result.*?\n(\n|$)`).FindAllString(string(page), -1) {
		for _, row := range regexp.MustCompile("(?m)^\\| `(.*?)` \\| `(.*?)` \\|").FindAllStringSubmatch(table, -1) {
			if got := results(t, row[1], block); got != row[2] {
				t.Errorf("%s = %s, want %s", row[1], got, row[2])
			}
			all += " " + row[1]
		}
	}
	for _, name := range functionNames() {
		if !regexp.MustCompile(`\b` + name + `\(`).MatchString(all) {
			t.Errorf("the manual has no example of %s", name)
		}
	}
}

func TestCells(t *testing.T) {
	block := cells("a,b", "10,9", "x,9", ",9", "NA,0", "1.50,1.5")
	for source, want := range map[string]string{
		`a > 5`:                         "true|bad|false|false|false",
		`5 < a`:                         "true|bad|false|false|false",
		`a != 10`:                       "false|bad|true|true|true",
		`a > b`:                         "true|true|false|false|false",
		`a == b`:                        "false|false|false|false|true",
		`a + b`:                         "19|bad|null|null|3.00",
		`a + "!"`:                       "10!|x!|!|NA!|1.50!",
		`b != 0 and 9 / b == 1`:         "true|true|true|false|false",
		`9 / b`:                         "1|1|1|bad|6",
		`a == "x" or a > 5`:             "true|true|false|false|false",
		`is_number(a) ? a * 2 : b`:      "20|9|9|0|3.00",
		`a ?? -1`:                       "10|x|-1|-1|1.50",
		`a in ["x", 1.5]`:               "false|true|false|false|true",
		`a != nil`:                      "true|true|false|true|true",
		`not (a > 5)`:                   "false|bad|true|true|true",
		`upper(a * 1)`:                  "10|bad|null|null|1.50",
		`12345678901234567890.5 + 0*b`:  "12345678901234567890.5|12345678901234567890.5|12345678901234567890.5|12345678901234567890.5|12345678901234567890.5",
		`a | upper() | trimSuffix("0")`: "1|X||NA|1.5",
	} {
		if got := results(t, source, block); got != want {
			t.Errorf("%s = %s, want %s", source, got, want)
		}
	}
}

func TestAnEmptyCellStaysNull(t *testing.T) {
	block := cells("a,b", ",x")
	// These answer a question about a value, or spell it, so they have a result for a null too.
	answers := map[string]string{"len": "0", "is_number": "false", "hasPrefix": "false", "hasSuffix": "false", "toJSON": `""`}
	others := map[param]string{anyParam: "a", textParam: `"x"`, wholeParam: "1"}
	for name, f := range functions {
		if len(f.params) == 0 {
			continue
		}
		arguments := []string{"a"}
		for _, p := range f.params[1 : len(f.params)-f.optional] {
			arguments = append(arguments, others[p])
		}
		source, want := name+"("+strings.Join(arguments, ", ")+")", answers[name]
		if name == "format_time" {
			source = `format_time(a, "%F")`
		}
		if want == "" {
			source, want = source+" == nil", "true"
		}
		if got := results(t, source, block); got != want {
			t.Errorf("%s = %s, want %s", source, got, want)
		}
	}
	for _, source := range []string{
		`a[:2] == nil`, `a[0] == nil`, `date(a, "%F") == nil`, `lower(trim(upper(a))) == nil`, `(upper(a) ?? b) == "x"`, `b not in a`,
		`a == ""`, `trim(a) == ""`, `upper(a) + b == "x"`, `upper("") != nil`, `replace(b, "x", a) != nil`,
	} {
		if got := results(t, source, block); got != "true" {
			t.Errorf("%s = %s", source, got)
		}
	}
}

func TestJSONMembers(t *testing.T) {
	block := objects(t,
		`{"n": 200, "s": "5", "user": {"id": 1234567890123456789012}, "tags": ["a", "b\n"]}`,
		`{"n": "OK", "s": "x", "user.id": 7, "tags": [], "n\u006f": null}`)
	for source, want := range map[string]string{
		`user.id`:              "1234567890123456789012|7",
		`user?.name`:           "null|null",
		`n == "OK"`:            "false|true",
		`n > 100`:              "true|bad",
		`s + 1`:                "6|x1",
		`s + s`:                "55|xx",
		`"b\n" in tags`:        "true|false",
		`"id" in user`:         "true|false",
		`tags[-1]`:             "b\n|null",
		`len(tags)`:            "2|0",
		`fromJSON("[NaN, 1]")`: "[null, 1]|[null, 1]",
		`no == nil`:            "true|true",
	} {
		if got := results(t, source, block); got != want {
			t.Errorf("%s = %q, want %q", source, got, want)
		}
	}
	e, _ := Compile(`no ?? usr.id ?? n`, record.Locale{})
	if _, err := e.Eval(new(record.Arena), block); err != nil || !slices.Equal(e.NeverSeen(), []string{"usr.id"}) {
		t.Errorf("never seen: %q, %v", e.NeverSeen(), err)
	}
}

func TestMistakesHaveACaret(t *testing.T) {
	for source, want := range map[string]string{
		`a, b = price >`:           "unexpected end\n  a, b = price >\n               ^",
		`é = uper(name)`:           "there is no function uper; the nearest is upper\n  é = uper(name)\n      ^",
		`x = a = 1`:                "use == to compare\n  x = a = 1\n        ^",
		`x = a * "k"`:              "\"k\" is not a number\n  x = a * \"k\"\n        ^",
		`x = round()`:              "round takes (number, optional whole number)\n  x = round()\n      ^",
		`x = a matches "("`:        "missing closing )",
		`x = sum(a)`:               "sum belongs in --agg",
		`n = count(*)`:             "write count(), with nothing between the brackets",
		`x = date(a, "%Y-%m-01")`:  "cannot be read for certain",
		`x = format_time(a, "%Q")`: "write the layout as",
		`a,,b`:                     "an expression is missing\n  a,,b\n    ^",
		`x = format_time(a, "yy")`: "write the layout as",
	} {
		if _, err := CompileList(source, record.Locale{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", source, err, want)
		}
	}
}

func TestListsNameTheirItems(t *testing.T) {
	list, err := CompileList(`id, Order ID, user.id, order-no, col("a,b"), "x y", "New name" = f ?? ",", a >= b, t = a == b`, record.Locale{})
	var got []string
	for _, item := range list {
		got = append(got, item.Name+"←"+strings.Join(item.Fields(), "+"))
	}
	want := []string{"id←id", "Order ID←Order ID", "user.id←user.id", "order-no←order-no", "a,b←a,b", "x y←x y", "New name←f", "a >= b←a+b", "t←a+b"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAMissingColumnNamesTheNearest(t *testing.T) {
	_, err := Field("prize", record.Locale{}).Eval(new(record.Arena), cells("id, PRICE ", "1,2"))
	if _, ok := errors.AsType[*record.MissingField](err); !ok || !strings.Contains(err.Error(), `nearest is " PRICE "`) {
		t.Errorf("got %v", err)
	}
	if got := results(t, "price + Id", cells("id, PRICE ,Id", "1,2,30")); got != "32" {
		t.Errorf("got %s", got)
	}
}

func TestSplitByKernelEqualsSplit(t *testing.T) {
	block := cells("line", "", " ", "a b", strings.Repeat("some words  here ", 20))
	flatten := func(source string) (all []string) {
		e, err := Compile(source, record.Locale{})
		if err != nil {
			t.Fatal(err)
		}
		elements, lengths, _ := e.Elements(new(record.Arena), block)
		flat := elements.Values(new(record.Arena))
		for _, length := range lengths {
			all, flat = append(all, record.NewList(flat[:length]).String()), flat[length:]
		}
		return all
	}
	if fast, plain := flatten(`split(line, " ")`), flatten(`split(line, " ", -1)`); !slices.Equal(fast, plain) || fast[1] != `["",""]` {
		t.Errorf("%q and %q", fast, plain)
	}
}

func TestCaseMappingKeepsBytesThatAreNotUTF8(t *testing.T) {
	if got := results(t, "upper(a)", cells("a", "caf\xe9 é")); got != "CAF\xe9 É" {
		t.Errorf("got %q", got)
	}
}

func TestTimes(t *testing.T) {
	for _, c := range [][4]string{
		{"UTC", "2024-03-15T10:20:30.5Z", `format_time(t, "%Y-%m-01 Q1 Mon %H%M%S%f")`, "2024-03-01 Q1 Mon 102030500000"},
		{"UTC", "15.03.2024 10:20:30.500000", `date(t, "%d.%m.%Y %T.%f")`, "2024-03-15T10:20:30.5Z"},
		{"UTC", "2024-03-15", `[duration("-1d12h"), duration("-90m")]`, "[-129600,-5400]"},
		{"UTC", "99999d", `duration(t)`, "8639913600"},
		{"UTC", "99999d200000h", `duration(t)`, "bad"},
		{"UTC", "1d-2h", `duration(t)`, "bad"},
		{"Europe/Berlin", "2024-01-15", `t in ["2024-01-15"]`, "true"},
		// Both of these are half past two on the clock.
		{"Europe/Berlin", "2024-10-27T00:30:10Z", `[trunc_time(t, "hour"), trunc_time(t, "minute")]`, `["2024-10-27T00:00:00Z","2024-10-27T00:30:00Z"]`},
		{"Europe/Berlin", "2024-10-27T01:30:10Z", `[trunc_time(t, "hour"), trunc_time(t, "minute")]`, `["2024-10-27T01:00:00Z","2024-10-27T01:30:00Z"]`},
		{"America/Santiago", "2024-09-08T15:00:00Z", `format_time(trunc_time(t, "day"), "%F %H")`, "2024-09-08 01"},
	} {
		zone, err := time.LoadLocation(c[0])
		if err != nil {
			t.Fatal(err)
		}
		if got := resultsIn(t, record.Locale{Zone: zone}, c[2], cells("t", c[1])); got != c[3] {
			t.Errorf("%s of %s in %s = %s, want %s", c[2], c[1], c[0], got, c[3])
		}
	}
}
