package steps

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/state"
)

func windowed(size, slide time.Duration, groupBy, results string) Step {
	return must(Aggregate(Aggregation{GroupBy: groupBy, Agg: results, Time: "t", Windows: state.Windows{Size: size, Slide: slide}}, locale))
}

type example struct {
	name, file, text string
	steps            []Step
	want             string
	rejects          []string
}

func check(t *testing.T, examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			for _, lines := range []int{1, 2, 1000} {
				var o outcome
				if err := o.run(t, flow.Options{Workers: 3}, cut(map[string]string{e.file: e.text}, lines), e.steps...); err != nil {
					t.Fatal(err)
				}
				o.expect(t, e.want, e.rejects...)
			}
		})
	}
}

func TestExplode(t *testing.T) {
	check(t, []example{
		{
			"words", "a.txt", "a b\nc\n", []Step{must(Explode(`w = split(line, " ")`, locale)), must(Select("w, _line", locale))},
			"{'w':'a','_line':1}\n{'w':'b','_line':1}\n{'w':'c','_line':2}", nil,
		},
		{
			"arrays", "a.jsonl", `{"x":[1,{"a":2}],"y":0}` + "\n" + `{"x":[]}` + "\n{}\n" + `{"x":5}` + "\n", []Step{must(Explode("x", locale))},
			"{'x':1,'y':0}\n{'x':{'a':2},'y':0}", []string{"a.jsonl:4: x: \"5\" is not a list"},
		},
	})
}

func TestParse(t *testing.T) {
	parse := func(how string, more ...Step) []Step {
		return append([]Step{must(Parse(how, ParseOptions{}))}, more...)
	}
	check(t, []example{
		{
			"json", "a.log", `{"a":1,"b":{"c":"x"}}` + "\n\n[1]\n{\"a\":\n" + `{"a":2}` + "\n{\"a\":\"\xff\"}\n", parse("json", must(Set("c = b.c", locale))),
			"{'a':1,'b':{'c':'x'},'c':'x'}\n{'a':2}", []string{"a.log:3: the line is not", "a.log:4: malformed", "a.log:6: the text is not UTF-8"},
		},
		{
			"json within json", "a.jsonl", `{"a":1,"b":2,"line":"{\"b\":\n3,\"k\":4}"}` + "\n" + `{"a":1,"line":"{}"}` + "\n{}\n",
			append([]Step{must(Set("k = 0", locale))}, parse("json")...), "{'a':1,'b':3,'k':4}\n{'a':1,'k':0}", []string{"a.jsonl:3"},
		},
		{
			"numbered csv", "a.log", "a, \"b,\"\"c\"\nd\n\"e\n", parse("csv", must(Set("n = _2 == nil", locale))),
			`{'_1':'a','_2':'b,\'c','n':false}` + "\n{'_1':'d','n':true}", []string{"a.log:3: a quote is never closed"},
		},
		{"named csv", "a.log", "1,2\n3\n4,5,6\n7,8,\n", parse("csv:a,b"), "{'a':'1','b':'2'}\n{'a':'3','b':null}\n{'a':'7','b':'8'}", []string{"a.log:3: the line has 3 cells"}},
		{
			"logfmt", "a.log", `a=1 msg="x \"y\"\n" on` + "\nb=10 a=9 a=8\nplain words\nb= c=\"\nb=2 a=10\n", parse("logfmt", must(Where("b == nil or a < b", locale))),
			`{'a':'1','msg':'x \'y\'\n','on':'true'}` + "\n{'b':'10','a':'8'}", []string{"a.log:3: the line is not logfmt", "a.log:4: a quote"},
		},
		{
			"combined", "a.log", `::1 - bo b [10/Oct/2000:13:55:36 -0700] "GET /a b HTTP/1.0" 200 - "-" "X \"1\"" extra` + "\n" +
				`h - - [10/Oct/2000:13:55:37 +0000] "\x16\x03" 400 7` + "\n" + `h - - [x] "GET /" 200 1 "-" "open` + "\nnonsense\n",
			parse("combined", must(Types("time:time", locale)), must(Drop("ident, referer"))),
			`{'ip':'::1','user':'bo b','time':'2000-10-10T20:55:36Z','method':'GET','path':'/a b','protocol':'HTTP/1.0','status':'200','bytes':null,'agent':'X \'1\''}
			{'ip':'h','user':null,'time':'2000-10-10T13:55:37Z','method':null,'path':'\\x16\\x03','protocol':null,'status':'400','bytes':'7','agent':null}`,
			[]string{"a.log:3: a quote", "a.log:4: the line is not in the combined"},
		},
		{"regex", "a.log", "a 1\nb\n!\n", parse(`^(?P<k>\w)( (?P<n>\d))?`), "{'k':'a','n':'1'}\n{'k':'b','n':null}", []string{"a.log:3: the line does not match"}},
	})
}

func TestLookup(t *testing.T) {
	users := tableOf("users.csv", "id,name\n1,Ann\n,Nobody\n,Nemo\n02,Bo\na key that is not short,Cy\n")
	pairs := tableOf("pairs.jsonl", `{"a":1,"b":"x","v":[1]}`+"\n"+`{"a":1,"b":"y"}`+"\n"+`{"a":2,"b":"x","w":true}`)
	check(t, []example{
		{
			"numbers match cells", "a.jsonl", `{"u":1.0}` + "\n" + `{"u":2}` + "\n" + `{"name":"own"}` + "\n" + `{"u":"a key that is not short","name":"own"}`,
			[]Step{must(Lookup(users, "id = u", locale))}, "{'u':1.0,'name':'Ann'}\n{'u':2,'name':null}\n{'name':'own'}\n{'u':'a key that is not short','name':'Cy'}", nil,
		},
		{"an empty table", "a.txt", "x\n", []Step{must(Lookup(tableOf("t.csv", "line,v\n"), "line", locale))}, "{'line':'x','v':null}", nil},
		{
			"two keys", "a.csv", "a,b\n1,x\n2,x\n3,x\n", []Step{must(Lookup(pairs, "a, b", locale))},
			"{'a':'1','b':'x','v':[1],'w':null}\n{'a':'2','b':'x','v':null,'w':true}\n{'a':'3','b':'x','v':null,'w':null}", nil,
		},
	})
	for table, want := range map[string]string{"id,v\n1,a\n2,b\n1,c\n": "t.csv:4: an earlier row has the same key", "key,v\n1,a\n": `no field "id"`} {
		err := new(outcome).run(t, flow.Options{}, nil, must(Lookup(tableOf("t.csv", table), "id", locale)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAggregate(t *testing.T) {
	check(t, []example{
		{
			"nulls are skipped", "a.csv", "k,x\nb,0.1\na,\nb,0.2\n,7\nb,NA\n", []Step{agg("k", "n = count(), c = count(x), s = sum(x), m = max(x), f = first(x)")},
			"{'k':'b','n':3,'c':3,'s':0.3,'m':0.2,'f':'0.1'}\n{'k':'a','n':1,'c':0,'s':null,'m':null,'f':null}\n{'k':'','n':1,'c':1,'s':7,'m':7,'f':'7'}", nil,
		},
		{
			"a bad record counts nowhere", "a.csv", "x,y\n1,2\nno,no\n3,no\n", []Step{agg("", "count(), sum(x), a = avg(y)")},
			"{'count()':1,'sum(x)':1,'a':2}", []string{`a.csv:3: sum of x: "no" is not a number`, "a.csv:4: avg of y"},
		},
		{"no records", "a.csv", "x,y\n", []Step{agg("", "n = count(), s = sum(x)")}, "{'n':0,'s':null}", nil},
		{"no groups", "a.csv", "x,y\n", []Step{agg("x", "n = count()")}, "", nil},
		{
			"expressions", "a.csv", "k,x\na,1\na,1\na,2\n", []Step{agg("key = upper(k)", `m = round(sum(x) / count(), 2), l = key + "!"`)},
			"{'key':'A','m':1.33,'l':'A!'}", nil,
		},
		{
			"sums never wrap", "a.txt", strings.Repeat("9223372036854775807\n", 3) + "0.25\n", []Step{agg("", "s = sum(line)")},
			"{'s':27670116110564327421.25}", nil,
		},
		{"floats are summed exactly", "a.txt", "1e300\n1e100\n1e-30\n-1e100\n1e50\n-1e300\n-1e50\n", []Step{agg("", "s = sum(line)")}, "{'s':1e-30}", nil},
		{
			"one order", "a.csv", "n,d,w\n9,2024-05-07T10:00:00+02:00,b\n10,2024-05-07T09:00:00Z,10\n-1,NA,a\n", []Step{agg("", "a = max(n), b = max(d), c = min(w), e = max(w)")},
			"{'a':10,'b':'2024-05-07T09:00:00Z','c':10,'e':'b'}", nil,
		},
		{
			"keys keep their types", "a.jsonl", "{\"k\":1.50}\n{\"k\":1.5}\n{\"k\":\"\"}\n{}\n{\"k\":null}\n{\"k\":true}\n{\"k\":[1]}\n{\"k\":1e30}\n", []Step{agg("k", "n = count()")},
			"{'k':1.5,'n':2}\n{'k':'','n':1}\n{'k':null,'n':2}\n{'k':true,'n':1}\n{'k':[1],'n':1}\n{'k':1e+30,'n':1}", nil,
		},
		{
			"equal times are one key", "a.txt", "2024-01-01T00:00:00.500Z\n2024-01-01T01:00:00.5+01:00\n", []Step{agg("t = date(line)", "n = count()")},
			"{'t':'2024-01-01T00:00:00.5Z','n':2}", nil,
		},
		{"keys alone", "a.csv", "a,b\nx,yz\nxy,z\nx,yz\n", []Step{agg("a, b", "")}, "{'a':'x','b':'yz'}\n{'a':'xy','b':'z'}", nil},
		{"a result that fails", "a.csv", "k,x\na,0\nb,2\n", []Step{agg("k", "r = 2 / sum(x)")}, "{'k':'b','r':1}", []string{"division by zero"}},
		{"a missing field", "a.csv", "k,x\na,0\n", []Step{agg("kk", "n = count()")}, "", []string{`the nearest is "k"`}},
		{
			"sliding windows", "a.csv", "t,x\n2024-01-01T00:00:25Z,1\n2024-01-01T00:00:45Z,2\n,4\n", []Step{windowed(30*time.Second, 20*time.Second, "", "s = sum(x)")},
			`{'window_start':'2024-01-01T00:00:00Z','window_end':'2024-01-01T00:00:30Z','s':1}
			{'window_start':'2024-01-01T00:00:20Z','window_end':'2024-01-01T00:00:50Z','s':3}
			{'window_start':'2024-01-01T00:00:40Z','window_end':'2024-01-01T00:01:10Z','s':2}`, []string{"a.csv:4: t: the record has no time"},
		},
	})
}

func TestDistinctSortAndLimit(t *testing.T) {
	check(t, []example{
		{"distinct", "a.csv", "k,x\na,1\nb,2\na,3\n,4\n,5\n", []Step{must(Distinct("k", time.Nanosecond, locale))}, "{'k':'a','x':'1'}\n{'k':'b','x':'2'}\n{'k':'','x':'4'}", nil},
		{"whole records", "a.csv", "k,x\na,1\na,2\na,1\n", []Step{must(Distinct("*", 0, locale))}, "{'k':'a','x':'1'}\n{'k':'a','x':'2'}", nil},
		{
			"one order", "a.csv", "x,y\nb,\n,\n10,\n2024-01-01,\n-2.5,\n9,\nB,\n", []Step{must(Set("y = 1", locale)), must(Sort("-x", 0, locale)), must(Select("x", locale))},
			"{'x':'b'}\n{'x':'B'}\n{'x':'2024-01-01'}\n{'x':'10'}\n{'x':'9'}\n{'x':'-2.5'}", nil,
		},
		{
			"objects", "a.jsonl", `{"a":2,"z":0}` + "\n" + `{"b":{}}` + "\n" + `{"a":1}`, []Step{must(Drop("z")), must(Set("l = [1]", locale)), must(Sort("a", 0, locale))},
			"{'a':1,'l':[1]}\n{'a':2,'l':[1]}\n{'b':{},'l':[1]}", nil,
		},
		{"last follows a sort", "a.csv", "t,x\n3,c\n1,a\n2,b\n", []Step{must(Sort("t", 0, locale)), agg("", "l = last(x)")}, "{'l':'c'}", nil},
		{"limit", "a.csv", "x,y\n1,1\nno,1\n2,1\nno,1\n3,1\n", []Step{must(Where("x > 0", locale)), must(Limit(2))}, "{'x':'1','y':'1'}\n{'x':'2','y':'1'}", []string{"a.csv:3"}},
		{"limit 0", "a.csv", "x,y\n1,1\n", []Step{must(Limit(0))}, "", nil},
	})
}

func TestBadStepsAreRefused(t *testing.T) {
	aggregate := func(a Aggregation) error { _, err := Aggregate(a, locale); return err }
	failure := func(_ Step, err error) error { return err }
	for want, err := range map[string]error{
		"NAME = LIST":           failure(Explode(`split(line, " ")`, locale)),
		"named groups":          failure(Parse("jsno", ParseOptions{})),
		"a name of its own":     failure(Parse("csv:a,a", ParseOptions{})),
		"write -NAME":           failure(Sort("n desc", 0, locale)),
		"negative":              failure(Limit(-1)),
		"sum needs an argument": aggregate(Aggregation{Agg: "sum()"}),
		`"x" is neither`:        aggregate(Aggregation{GroupBy: "k", Agg: "x + count()"}),
		"listed twice":          aggregate(Aggregation{GroupBy: "k", Agg: "k = count()"}),
		"needs --time":          aggregate(Aggregation{Agg: "count()", Windows: state.Windows{Size: 1}}),
		"needs a --window":      aggregate(Aggregation{Agg: "count()", Time: "t"}),
		"would leave gaps":      aggregate(Aggregation{Agg: "count()", Time: "t", Windows: state.Windows{Size: 1, Slide: 2}}),
		"expression is missing": aggregate(Aggregation{}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMemoryIsLimited(t *testing.T) {
	var text strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&text, "a line with the number %d\n", i)
	}
	pieces := cut(map[string]string{"a.txt": text.String()}, 500)
	var o outcome
	if err := o.run(t, flow.Options{MaxMemory: 1 << 20, Workers: 3}, pieces, must(Sort("-_line", 1, locale))); err != nil {
		t.Fatal(err)
	}
	o.expect(t, "{'line':'a line with the number 49999'}")
}
