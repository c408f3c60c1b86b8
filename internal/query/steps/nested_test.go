package steps

import "testing"

func TestNested(t *testing.T) {
	set := func(source string) []Step { return []Step{must(Set(source, locale))} }
	drop := func(source string) []Step { return []Step{must(Drop(source))} }
	choose := func(source string) []Step { return []Step{must(Select(source, locale))} }
	check(t, []example{
		{
			"drop keeps the order and text of the others", "a.jsonl",
			`{"u":{"a":1.50,"e":"x","z":"\u00e9","e":"y"},"k":1e3}` + "\n" + `{"u":{"\u0065":1}}` + "\n" + `{"k":1}` + "\n" + `{"u":null}` + "\n" + `{"u":"guest"}`,
			drop("u.e"), `{'u':{'a':1.50,'z':'\u00e9'},'k':1e3}` + "\n{'u':{}}\n{'k':1}\n{'u':null}\n{'u':'guest'}", nil,
		},
		{
			"drop reaches into lists and dotted names", "a.jsonl",
			`{"a":[{"b":[[{"c":1,"d":2}],3]},{"b.c":4}],"a.b":{"c":5},"a.b.c":6}`,
			drop("a.b.c"), `{'a':[{'b':[[{'d':2}],3]},{}],'a.b':{}}`, nil,
		},
		{
			"JSON inside text is refused", "a.jsonl", `{"u":"{\"e\":1}"}` + "\n" + `{"u":[" {\"e\":1}"]}` + "\n" + `{"u":{"e":1}}`,
			drop("u.e"), "{'u':{}}", []string{"a.jsonl:1: u.e: u is text that may hold JSON", "fromJSON(u)"},
		},
		{"so is JSON in a cell", "a.csv", "u\n" + `"{""e"":1}"`, set("u.e = sha256(u.e)"), "", []string{"fromJSON(u)"}},
		{"which can be parsed", "a.csv", "u\n" + `"{""e"":""x""}"`, set("u = fromJSON(u), u.e = upper(u.e)"), "{'u':{'e':'X'}}", nil},
		{
			"set replaces wherever the path leads", "a.jsonl",
			`{"u":{"e":"a","n":1.0},"k":1}` + "\n" + `{"u.e":"b","u":"host"}` + "\n" + `{"u":{"e":"c"},"u.e":"c"}` + "\n" + `{"k":1}` + "\n" + `{"u":7}`,
			set("u.e = upper(u.e), seen = u.e"),
			"{'u':{'e':'A','n':1.0},'k':1,'seen':'A'}\n{'u.e':'B','u':'host','seen':'B'}\n{'u':{'e':'C'},'u.e':'C','seen':'C'}\n{'k':1}\n{'u':7}", nil,
		},
		{
			"set adds parents", "a.jsonl", `{"k":1}` + "\n" + `{"a":null}` + "\n" + `{"a":{"z":0}}` + "\n" + `{"a":{"b":2}}`,
			set("a.b.c = 1"), "{'k':1,'a':{'b':{'c':1}}}\n{'a':{'b':{'c':1}}}\n{'a':{'z':0,'b':{'c':1}}}", []string{"a.jsonl:4: a.b.c: a.b is not an object"},
		},
		{"a table without the parent gets a column", "a.csv", "k\n1\n", set("a.b = k"), "{'k':'1','a.b':'1'}", nil},
		{
			"set computes for each element", "a.jsonl",
			`{"f":10,"o":{"i":[{"p":1},null,{"p":2.5,"q":0}],"n":1}}` + "\n" + `{"f":1,"o":{"i":[{"p":"x"},{"p":"y"}]}}` + "\n" +
				`{"f":2,"o":[{"i":[]},{"i":[[{"p":3}]]},{"i":{"p":4}}]}` + "\n" + `{"f":3}`,
			set("o.i.p = o.i.p * f"),
			"{'f':10,'o':{'i':[{'p':10},null,{'p':25.0,'q':0}],'n':1}}\n{'f':2,'o':[{'i':[]},{'i':[[{'p':6}]]},{'i':{'p':8}}]}\n{'f':3}", []string{"a.jsonl:2"},
		},
		{
			"set after drop", "a.jsonl", `{"u":{"e":1,"n":2}}`, append(drop("u.e"), set("u.e = 5, k = u.e")...), "{'u':{'n':2,'e':5},'k':5}", nil,
		},
		{
			"parsed JSON", "a.log", `{"u":{"e":1,"n":2}}`, append([]Step{must(Parse("json", ParseOptions{}))}, drop("u.e")...), "{'u':{'n':2}}", nil,
		},
		{"select", "a.jsonl", `{"u":{"e":"a"},"l":[{"s":1},{}]}`, choose("u.e, l.s"), "{'u.e':'a','l.s':[1,null]}", nil},
		{"select sets inside a selected field", "a.jsonl", `{"u":{"e":"a","n":1},"k":1}`, choose("u, u.e = upper(u.e)"), "{'u':{'e':'A','n':1}}", nil},
	})
}
