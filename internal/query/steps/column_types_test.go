package steps

import (
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// typesAfter returns the types of the columns that some steps make of a CSV file. A ~ marks
// a type that is inferred.
func typesAfter(t *testing.T, text string, steps ...Step) string {
	var o outcome
	p := flow.New(flow.Options{Workers: 2})
	o.records.Record(texts(chain(oneByOne(cut(map[string]string{"a.csv": text}, 1)).read(p), steps), func(block record.Block) []string {
		var names []string
		for _, column := range block.Columns {
			typed := record.AsTyped(column)
			name := "?"
			if typed.Type.Known() {
				name = typed.Type.String()
			}
			names = append(names, strings.Repeat("~", int(bit(typed.Inferred)))+name)
		}
		return []string{strings.Join(names, " ")}
	}))
	if err := p.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	return o.records.Items()[0]
}

func TestComputedTypes(t *testing.T) {
	const text = "c,ts,long\n10,2024-01-01 10:00,0.30000000000000004\n"
	typed := must(Set("i = int(c), d = round(c, 2), f = float(c), s = string(c), t = date(ts)", locale))
	for source, want := range map[string]string{
		"i + i, i * d, d * d, d - 0.125, d ** 3, -d, i % 3":            "int decimal(38,2) decimal(38,4) decimal(38,3) decimal(38,6) decimal(38,2) int",
		"i / i, (10 / 5), f + i, sqrt(i), f * c":                       "float float float float float",
		"c, c + 1, c * c * 1.19, number(c), max(c, 1)":                 "? ~number ~number ~number ~number",
		"long * 2, ts + 1, ts + c / 5, fromJSON('\"x\"' + c[:0]) + f":  "? ? ? ?",
		"upper(c), s + c + '!', s[:1], len(c), c > 1, not (c in [1])":  "text text text int bool bool",
		"t + 1, t - t, year(t), trunc_time(t, 'day')":                  "time decimal(38,6) int time",
		"words(s), first(words(s)), [i, d], [i, s]":                    "list<text> text list<decimal(38,2)> ?",
		"i ?? 0.5, (c > 1 ? i : nil), (c > 1 ? i : s), missing ?? nil": "decimal(38,1) int ? ?",
	} {
		if got := typesAfter(t, text, typed, must(Select(source, locale))); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
	got := typesAfter(t, text, typed, agg("s, c", "count(), sum(i), sum(d), sum(f), sum(c), avg(i), min(d), last(t), first(c), round(avg(c), 1)"))
	if want := "text ? int int decimal(38,2) float ~number float decimal(38,2) time ? decimal(38,1)"; got != want {
		t.Errorf("aggregates: got %s, want %s", got, want)
	}
}

func TestTypesSurviveSteps(t *testing.T) {
	table := func(p *flow.Pipeline) record.Stream {
		return must(Select("c, rate = float(r)", locale)).Apply(tableOf("t.csv", "c,r\n1,2\n")(p), p.Stage("table"))
	}
	got := typesAfter(t, "c\n1\n2\n", must(Set("f = c / 1, n = c + 1", locale)), must(Explode("w = words(c)", locale)),
		must(Lookup(table, "c", locale)), must(Distinct("c", 0, locale)), must(Sort("-c", 0, locale)), must(Limit(1)))
	if want := "? float ~number text float"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNestedTypes(t *testing.T) {
	got := typesAfter(t, "u,l\n"+`"{""a"":1}","[{""b"":1}]"`+"\n",
		must(Set("u = fromJSON(u), l = fromJSON(l), u.a = u.a / 1, u.x.y = len(l), u.z = 1, l.b = string(l.b), m = u.x.y", locale)), must(Drop("u.z")))
	if want := "struct<a:float, x:struct<y:int>> list<struct<b:text>> int"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMissingColumns(t *testing.T) {
	set := func(source string) []Step { return []Step{must(Set(source, locale))} }
	check(t, []example{
		{"null under ??", "a.csv", "id\n1\n", set(`c = upper(coupon) ?? "", d = id ?? old`), "{'id':'1','c':'','d':'1'}", nil},
		{"not beside it", "a.csv", "id\n1", set(`c = (coupon ?? "") + coupon`), "", []string{"a default with ??, or declare it with --schema"}},
		{"not inside an aggregate", "a.csv", "id\n1", []Step{agg("id", "sum(x) ?? 0")}, "", []string{`no field "x"`}},
	})
}
