package csv_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/testutil/formattest"
)

type exports = map[string]formattest.Case

func TestLongDelimiters(t *testing.T) {
	const want = "{'id':'1','name':'a|b','n':'10'} {'id':'2','name':'','n':'20'}"
	with := func(delimiter string) string {
		return strings.ReplaceAll("id,name,n\n1,\"a|b\",10\n2,,20\n", ",", delimiter)
	}
	formattest.Check(t, "a.csv", exports{
		"given":           {Content: with("<=>"), Options: format.Options{Delimiter: "<=>"}, Want: want},
		"not ASCII":       {Content: with("§"), Options: format.Options{Delimiter: "§"}, Want: want},
		"tildes":          {Content: with("~|~"), Want: want},
		"two bars":        {Content: with("||"), Want: want},
		"colons":          {Content: with("::"), Want: want},
		"arrows":          {Content: with("<|>"), Want: want},
		"a unit":          {Content: "rate %|n\n5%|1\n", Want: "{'rate %':'5%','n':'1'}"},
		"with a title":    {Content: "Sales\n\n" + with("|~|"), Want: want},
		"a short row":     {Content: "a~|~b\n1\n2~|~\n3~|~~\n", Options: format.Options{Delimiter: "~|~"}, Want: "{'a':'1','b':null} {'a':'2','b':''} {'a':'3','b':'~'}"},
		"single bars":     {Content: "a|b||d\n1|2||4\n", Want: "{'a':'1','b':'2','_3':'','d':'4'}"},
		"a filled title":  {Content: "Sales||\n||\n" + with("~|~"), Want: want},
		"a title, colons": {Content: "Sales\n" + with("::"), Want: want},
		"a title, bars":   {Content: "Sales||||\n" + with("||"), Want: want},
		"around a comma":  {Content: with("~,~"), Want: want},
		"a sep line":      {Content: "sep=|\n" + with("~|~"), Want: want},
		"a bare bar":      {Content: "id~|~name\n1~|~a|b\n2~|~c\n", Want: "{'id':'1','name':'a|b'} {'id':'2','name':'c'}"},
		"a long row":      {Content: with("~|~") + "3~|~c~|~30~|~x\n", Want: want, Bad: []string{"4 4 cells"}},
		"named columns":   {Content: "1~|~a\n2~|~b\n", Options: format.Options{Columns: []string{"id", "s"}}, Want: "{'id':'1','s':'a'} {'id':'2','s':'b'}"},
		"an extra column": {Content: "id~|~n|note\n1~|~10|x\n2~|~20|y\n", Bad: []string{`failed seems to be "~|~"`}},
		"rows of bars":    {Content: with("~|~") + "||\n", Bad: []string{"failed Delimiter"}},
		"spaces inside":   {Content: "id~| ~n\n1~| ~10\n", Bad: []string{"failed Delimiter"}},
		"in the values":   {Content: "a|b\n5%|%x\n6%|%y\n", Want: "{'a':'5%','b':'%x'} {'a':'6%','b':'%y'}"},
		"one column":      {Content: "ip\n::1\n::2\n", Want: "{'ip':'::1'} {'ip':'::2'}"},
	})
}

func TestDatabaseEscapes(t *testing.T) {
	const (
		mysql    = "1\tplain\n2\tone\\\ntwo\n3\ttab\\\there\n4\t\\N\n5\tC:\\\\tmp\n6\t\"q\" r\n7\ta\r\\\nb\n"
		postgres = "1\tplain\n2\tone\\ntwo\n3\ttab\\there\n4\t\\N\n5\tC:\\\\tmp\n6\t\"q\" r\n7\ta\\r\\nb\n\\.\n"
		want     = `{'id':'1','s':'plain'} {'id':'2','s':'one\ntwo'} {'id':'3','s':'tab\there'} {'id':'4','s':null} {'id':'5','s':'C:\\tmp'} ` +
			`{'id':'6','s':'\'q\' r'} {'id':'7','s':'a\r\nb'}`
	)
	named := format.Options{Columns: []string{"id", "s"}}
	escaped := format.Options{Columns: named.Columns, Escape: `\`}
	formattest.Check(t, "a.tsv", exports{
		"MySQL":            {Content: mysql, Options: escaped, Want: want},
		"MySQL found":      {Content: mysql, Options: named, Want: want},
		"PostgreSQL":       {Content: postgres, Options: escaped, Want: want},
		"PostgreSQL found": {Content: "id\ts\n" + postgres, Want: want},
		"enclosed":         {Content: "1\t\"a\\\"b\\\nc\"\n2\t\\N\n", Options: named, Want: `{'id':'1','s':'a\'b\nc'} {'id':'2','s':null}`},
		"paths":            {Content: "id\ts\tn\n1\tC:\\temp\\\t1\n2\tC:\\new\t2\n", Want: `{'id':'1','s':'C:\\temp\\','n':'1'} {'id':'2','s':'C:\\new','n':'2'}`},
		"none":             {Content: "id\ts\n1\t\\N\n", Options: format.Options{Escape: format.None}, Want: `{'id':'1','s':'\\N'}`},
	})
	formattest.Check(t, "a.csv", exports{
		"with commas": {Content: "1,a\\,b\n2,\\N\n3,c\n", Options: named, Want: `{'id':'1','s':'a,b'} {'id':'2','s':null} {'id':'3','s':'c'}`},
		"with bars":   {Content: "1|\"q\" r\n2|\\N\n3|a\\tb\n", Options: named, Want: `{'id':'1','s':'\'q\' r'} {'id':'2','s':null} {'id':'3','s':'a\tb'}`},
		"only nulls":  {Content: "id,s\n1,C:\\temp\n2,\\N\n", Want: `{'id':'1','s':'C:\\temp'} {'id':'2','s':null}`},
		"named nulls": {Content: "id,s\n1,?\n2, none \n3,x\n", Options: format.Options{Nulls: []string{"?", "none"}}, Want: `{'id':'1','s':null} {'id':'2','s':null} {'id':'3','s':'x'}`},
	})
}

func TestDumpsWithoutAnEarlyNull(t *testing.T) {
	doubted := []string{"2 may be an escape"}
	for name, c := range (exports{
		"a letter":       {Content: "1\tone\\ntwo\n", Bad: doubted},
		"a tab":          {Content: "1\ta\\\tb\n", Bad: doubted},
		"a line end":     {Content: "1\tone\\\ntwo\n", Bad: doubted},
		"a backslash":    {Content: "1\tC:\\\\tmp\n", Bad: doubted},
		"a null":         {Content: "1\t\\N\n\\.\n", Want: `{"id":"1","s":null}`},
		"a quoted null":  {Content: "1\t\"\\N\"\n", Want: `{"id":"1","s":"\\N"}`},
		"a path":         {Content: "1\tC:\\temp\n", Want: `{"id":"1","s":"C:\\temp"}`},
		"a user":         {Content: "1\tCORP\\ann\n", Want: `{"id":"1","s":"CORP\\ann"}`},
		"JSON":           {Content: "1\t[\"a\\nb\"]\n", Want: `{"id":"1","s":"[\"a\\nb\"]"}`},
		"said to be one": {Content: "1\tone\\ntwo\n", Options: format.Options{Escape: `\`}, Want: `{"id":"1","s":"one\ntwo"}`},
		"said not to be": {Content: "1\tone\\ntwo\n", Options: format.Options{Escape: format.None}, Want: `{"id":"1","s":"one\\ntwo"}`},
	}) {
		for _, delimiter := range []string{"\t", "|"} {
			const before = 700
			content := "id\ts\n" + strings.Repeat("0\t"+strings.Repeat("x", 100)+"\n", before) + c.Content
			got := formattest.ReadEveryWay(t, c.Options, "a.tsv", strings.ReplaceAll(content, "\t", delimiter), 4099)
			if records := strings.Join(got.Objects()[before:], " "); records != c.Want || len(got.Rejects) != len(c.Bad) {
				t.Errorf("%s, with %q: got %s and %v, want %s", name, delimiter, records, got.Rejects, c.Want)
			} else if c.Bad != nil && !strings.Contains(got.Rejects[0].Error(), "may be an escape") {
				t.Errorf("%s, with %q: %v", name, delimiter, got.Rejects[0])
			}
		}
	}
	formattest.Check(t, "a.tsv", exports{
		"in the first rows": {Content: "id\ts\n1\tone\\ntwo\n2\tb\n", Want: "{'id':'2','s':'b'}", Bad: doubted},
		"beside a user":     {Content: "id\ts\n1\tCORP\\tom\n2\tCORP\\ann\n", Want: `{'id':'1','s':'CORP\\tom'} {'id':'2','s':'CORP\\ann'}`},
	})
	formattest.Check(t, "a.csv", exports{"commas": {Content: "id,s\n1,one\\ntwo\n", Want: `{'id':'1','s':'one\\ntwo'}`}})
}

func TestSubtotals(t *testing.T) {
	const want = "{'g':'East','k':'a','n':'10'} {'g':'East','k':'b','n':'20'} {'g':'West','k':'c','n':'5'}"
	cases := exports{}
	for _, row := range []string{
		"Subtotal,,30", "SUB-TOTAL,,30", "Total,,30", `"East Total","","30"`, "Total East,,30", "Total: East,,$30", "Subtotal East,,30", "Subtotal,East,30",
		",Subtotal,30", "East,Total,30", "Zwischensumme,,30", "East Ergebnis,,30", "** Total **,,30", "小計,,30", "Subtotal,30", "East,,30", "East,NULL,30", ",,30",
		",30,Subtotal", "30,,Total", `"30","","East Total"`, "East,30,Subtotal",
	} {
		content := "g,k,n\nEast,a,10\nEast,b,20\n" + row + "\nWest,c,5\n"
		cases[row] = formattest.Case{Content: content, Want: want, Bad: []string{"4 looks like a subtotal"}}
		cases[row+" skipped"] = formattest.Case{Content: content + "Grand Total,,35\n", Options: format.Options{Subtotals: format.Skip}, Want: want}
	}
	const total, kept = "k,n\nTotal,7\na,1\n", "{'k':'Total','n':'7'} {'k':'a','n':'1'}"
	maps.Copy(cases, exports{
		"kept":            {Content: total, Options: format.Options{Subtotals: format.Keep}, Want: kept},
		"no footer":       {Content: total, Options: format.Options{NoFooter: true}, Want: kept},
		"with a footer":   {Content: total + "Total,8\n", Options: format.Options{Subtotals: format.Skip, Footer: 1}, Want: "{'k':'a','n':'1'}"},
		"a company":       {Content: "k,s,n\nTotal,oil,7\na,b,1\n", Want: "{'k':'Total','s':'oil','n':'7'} {'k':'a','s':'b','n':'1'}"},
		"a film":          {Content: "k,n\nTotal Recall,1990\nSummer,1\n", Want: "{'k':'Total Recall','n':'1990'} {'k':'Summer','n':'1'}"},
		"a sum by chance": {Content: "k,n\na,1\nb,1\n,2\nc,1\n", Want: "{'k':'a','n':'1'} {'k':'b','n':'1'} {'k':'','n':'2'} {'k':'c','n':'1'}"},
	})
	formattest.Check(t, "a.csv", cases)

	rows := strings.Repeat("1,some text,2\n", 5000)
	late := formattest.ReadEveryWay(t, format.Options{}, "a.csv", "id,s,n\n"+rows+"Subtotal,,10000\n"+rows+"East Total,,10000\n"+rows, 4099)
	if len(late.Objects()) != 15000 || len(late.Rejects) != 2 {
		t.Errorf("%d records, and the rejects %v", len(late.Objects()), late.Rejects)
	}
}

func TestTotalsPastTheFirstRows(t *testing.T) {
	for _, c := range []struct{ header, row, total, middle, end string }{
		{"n,k", "%d,a", "900,Total", "subtotal", "footer"},
		{"n,k", `"%d","a"`, `"900","East Total"`, "subtotal", "subtotal"},
		{"n,day,k", "%d.5,2024-05-01,a", "900,,Subtotal", "subtotal", "footer"},
		{"id,n,k", "%d,3,a", ",900,Subtotal", "subtotal", "footer"},
		{"id,k,n", "%d,a,3", ",,900", "subtotal", "footer"},
		{"g,k,n", "East,a%d,3", ",,900", "subtotal", "footer"},
		{"id,n", "%d,3", ",900", "", "footer"},
		{"n,k", "%d.5,a", "900,", "", "footer"},
		{"g,k,n", "East,a%d,3", "NULL,NULL,900", "", "footer"},
		{"id,k,n", "%d,a,3", "900,,3", "", ""},
		{"n,k", "%d,a", "900,Pivotal", "", ""},
	} {
		var rows strings.Builder
		for i := range 300 {
			fmt.Fprintf(&rows, c.row+"\n", i)
		}
		for after, want := range map[string]string{rows.String(): c.middle, "": c.end} {
			got := formattest.ReadEveryWay(t, format.Options{}, "a.csv", c.header+"\n"+rows.String()+c.total+"\n"+after, 1001)
			if causes := fmt.Sprint(got.Rejects); len(got.Rejects) != min(len(want), 1) || !strings.Contains(causes, want) {
				t.Errorf("%s under %s, before %d bytes: got %s, want %q", c.total, c.row, len(after), causes, want)
			}
		}
	}
}

func TestTitlesAboveDataWithoutAHeader(t *testing.T) {
	const numbered, named = "1,a\n2,b\n", "x,a\ny,b\n"
	for content, want := range map[string]struct {
		records int
		logged  string
	}{
		numbered:                                {2, ""},
		"Users\n" + numbered:                    {2, "skipped titles"},
		"All users,\nof May,\n" + numbered:      {2, "skipped titles"},
		"Users\n\n" + named:                     {2, "skipped titles"},
		"Users\nk,s\n" + named:                  {2, "skipped rows"},
		"Users\n" + named:                       {3, "may be a title"},
		"A1,\n" + numbered:                      {3, "may be a title"},
		"Users, May\n" + numbered:               {3, "may be a title"},
		"0\n" + numbered:                        {3, ""},
		"w\n" + named + "z\n":                   {4, ""},
		"Users\n1\t\\N\n2\ta\\\nb\n3\tc\n\\.\n": {3, "skipped titles"},
	} {
		core, logs := observer.New(zap.InfoLevel)
		got := formattest.ReadInPieces(t, format.Options{Columns: []string{"k", "s"}, Log: zap.New(core)}, "a.csv", []byte(content), 7)
		if len(got.Objects()) != want.records || got.Rejects != nil || logs.Len() != min(len(want.logged), 1) || logs.FilterMessageSnippet(want.logged).Len() != logs.Len() {
			t.Errorf("%q gives\n%sand logs %v", content, got, logs.All())
		}
	}
}

func TestStrayQuotesAmongTabs(t *testing.T) {
	const stray = "1\t\"Open\t1\n2\tMiddle\t2\n3\t12\"\t3\n"
	formattest.Check(t, "a.tsv", exports{
		"text":                {Content: "id\ts\tn\n" + stray, Want: `{'id':'1','s':'\'Open','n':'1'} {'id':'2','s':'Middle','n':'2'} {'id':'3','s':'12\'','n':'3'}`},
		"quoted":              {Content: "id\ts\tn\n" + stray, Options: format.Options{Quote: `"`}, Want: `{'id':'1','s':'Open\t1\n2\tMiddle\t2\n3\t12','n':'3'}`},
		"a table in a cell":   {Content: "id\ts\n1\t\"a\nb\tc\nd\te\"\n2\tf\n", Want: `{'id':'1','s':'a\nb\tc\nd\te'} {'id':'2','s':'f'}`},
		"text, under a title": {Content: "Films\nid\ts\tn\n" + stray, Want: `{'id':'1','s':'\'Open','n':'1'} {'id':'2','s':'Middle','n':'2'} {'id':'3','s':'12\'','n':'3'}`},
		"all in quotes":       {Content: "k\ts\n\"x\"\t\"a\nb\tc\"\n", Want: `{'k':'x','s':'a\nb\tc'}`},
		"in doubt":            {Content: "k\ts\nx\t\"a\nb\tc\nd\te\"\ny\tf\n", Want: "{'k':'y','s':'f'}", Bad: []string{"2 look like rows"}},
		"never closed":        {Content: "k\ts\nx\t\"a\ny\tb\n", Want: `{'k':'x','s':'\'a'} {'k':'y','s':'b'}`},
		"lines":               {Content: "id\ts\tn\n1\t\"a\nb\"\t1\n", Want: `{'id':'1','s':'a\nb','n':'1'}`},
	})
	late := formattest.ReadEveryWay(t, format.Options{}, "a.tsv", "id\ts\tn\n"+strings.Repeat("0\tx\t0\n", 300)+stray, 7, 100)
	if len(late.Objects()) != 300 || len(late.Rejects) != 1 || string(late.Rejects[0].Record)+"\n" != stray || !strings.Contains(late.Rejects[0].Cause.Error(), "Quote") {
		t.Errorf("%d records, and the rejects %v", len(late.Objects()), late.Rejects)
	}
}

func TestFooters(t *testing.T) {
	const table, want = "k,n\na,1\nb,2\nc,4\n", "{'k':'a','n':'1'} {'k':'b','n':'2'} {'k':'c','n':'4'}"
	doubted := []string{"5 a total or a footer"}
	formattest.Check(t, "a.csv", exports{
		"total":               {Content: table + "Total,7\n", Want: want, Bad: doubted},
		"placeholders":        {Content: "key,n\n--,--\na,1\n--,--\n", Want: "{'key':'--','n':'--'} {'key':'a','n':'1'} {'key':'--','n':'--'}"},
		"short rule":          {Content: "id,n\n--,-\na,1\n", Want: "{'id':'a','n':'1'}"},
		"padded word":         {Content: table + "d    e\n", Want: want + " {'k':'d    e','n':null}"},
		"no line end":         {Content: table + "GRAND TOTAL:,7", Want: want, Bad: doubted},
		"empty rows":          {Content: table + "Summe,7\n,\n\n", Want: want, Bad: doubted},
		"label last":          {Content: "n,k\n1,a\n2,b\n3,Total\n", Want: "{'n':'1','k':'a'} {'n':'2','k':'b'}", Bad: []string{"4 a total or a footer"}},
		"label last, skipped": {Content: "n,k\n1,a\n1,Total\n", Options: format.Options{Subtotals: format.Skip}, Want: "{'n':'1','k':'a'}"},
		"no label":            {Content: table + ",7\n", Want: want, Bad: doubted},
		"no label, sum first": {Content: "n,k\n1,a\n2,b\n4,c\n7,\n", Want: "{'n':'1','k':'a'} {'n':'2','k':'b'} {'n':'4','k':'c'}", Bad: doubted},
		"trailer":             {Content: table + "*** End of report ***\n", Want: want, Bad: doubted},
		"two":                 {Content: table + "Total: A,3\nTotal: B,4\n(5 rows)\n", Want: want, Bad: []string{"5 footer", "6 footer"}},
		"skipped":             {Content: table + "Total,7\n\nMade by \"us\", today, here\n", Options: format.Options{Footer: 2}, Want: want},
		"too few skipped":     {Content: table + "Total,7\n(4 rows)\n", Options: format.Options{Footer: 1}, Want: want, Bad: []string{"5 ooter 2"}},
		"all skipped":         {Content: table, Options: format.Options{Footer: 5}},
		"data":                {Content: table + "Total,7\n", Options: format.Options{NoFooter: true}, Want: want + " {'k':'Total','n':'7'}"},
		"a title":             {Content: table + "Total Recall,1990\n", Want: want + " {'k':'Total Recall','n':'1990'}"},
		"no sum":              {Content: table + ",8\n", Want: want + " {'k':'','n':'8'}"},
		"psql":                {Content: strings.ReplaceAll(table, ",", "|") + "(3 rows)\n", Want: want},
		"psql aligned":        {Content: " k | n \n---+---\n a | 1\n b | 2\n c | 4\n(3 rows)\n\n", Want: want},
		"DOS":                 {Content: table + "\x1a", Want: want},
		"SSMS":                {Content: table + "\n(3 rows affected)\n\nCompletion time: 2024-05-07T10:00:00.1+02:00\n", Want: want},
		"sqlcmd":              {Content: "id,s\r\n--,-\r\n1,NULL\r\n\r\n(1 rows affected)\r\n", Want: "{'id':'1','s':null}"},
		"sqlcmd, no rows":     {Content: "id,s\r\n--,-\r\n\r\n(0 rows affected)\r\n"},
		"one column":          {Content: "id\n--\n1\n\n(1 row affected)\n", Want: "{'id':'1'}"},
	})
	formattest.Check(t, "a.jsonl", exports{"JSON": {Content: "{\"a\":1}\n{\"count\":1}\n", Options: format.Options{Footer: 1}, Want: "{'a':1}"}})
	formattest.Check(t, "a.log", exports{"lines": {Content: "a\nb\nend", Options: format.Options{Footer: 1}, Want: "{'line':'a'} {'line':'b'}"}})
}

func TestLogsThatNameTheirColumns(t *testing.T) {
	const iis = "#Software: Microsoft Internet Information Services 10.0\r\n#Version: 1.0\r\n#Fields: uri status\r\n"
	formattest.Check(t, "a.log", exports{
		"IIS":         {Content: iis + "\"/a 200\r\n" + iis + "- 404\r\n", Want: `{'uri':'\'/a','status':'200'} {'uri':null,'status':'404'}`},
		"new fields":  {Content: iis + "/a 200\r\n#Fields: status n uri\r\n404 5 /b\r\n#Fields: x\r\ny", Want: "{'uri':'/a','status':'200'} {'status':'404','n':'5','uri':'/b'} {'x':'y'}"},
		"no rows":     {Content: iis},
		"CloudFront":  {Content: "#Version: 1.0\n#Fields: date cs(User-Agent)\n2024-05-07\ta b\n", Want: "{'date':'2024-05-07','cs(User-Agent)':'a b'}"},
		"Exchange":    {Content: "#Software: Exchange\n#Fields: id,subject\n1,\"a, b\"\n", Want: "{'id':'1','subject':'a, b'}"},
		"flow log":    {Content: "srcaddr bytes log-status\n10.0.0.1 40 OK\n- - NODATA\n", Want: "{'srcaddr':'10.0.0.1','bytes':'40','log-status':'OK'} {'srcaddr':null,'bytes':null,'log-status':'NODATA'}"},
		"uses line":   {Content: "#Fields: a\n1\n", Options: format.Options{KeepLines: true}, Want: "{'line':'#Fields: a'} {'line':'1'}"},
		"comments":    {Content: "#Version: 2\nhello\n", Want: "{'line':'#Version: 2'} {'line':'hello'}"},
		"plain words": {Content: "start action end\n", Want: "{'line':'start action end'}"},
	})
}

// FuzzExports checks that no way of cutting a file into pieces changes what is read.
func FuzzExports(f *testing.F) {
	formattest.SeedTexts(f, []string{
		"a", "1", "$2.50", "(3)", ",", "\t", "~|~", "~", " ", "\"", "\\", "\\N", "\\.", "\n", "\n", "\r\n", "\r", "--", "-", "Total", "(2 rows)", "|", "\\n", "Subtotal",
		"#Fields: a b\n", "#Fields: c\n", "srcaddr bytes\n", "{\"a\":", "NaN", "-Infinity", "}", "[",
	})
	f.Fuzz(func(t *testing.T, content string, choice uint8) {
		content = content[:min(len(content), 300)] // tiny pieces make long rows slow
		options := []format.Options{
			{}, {Escape: `\`}, {Delimiter: "~|~"}, {Delimiter: "~|~", Escape: `\`, NoHeader: true}, {Footer: 2}, {Nulls: []string{"a"}, NoFooter: true},
			{Fields: []string{"a"}}, {Columns: []string{"a", "b"}}, {Subtotals: format.Skip},
		}
		name := []string{"a.csv", "a.tsv", "a.log", "a.jsonl"}[int(choice)/len(options)%4]
		formattest.ReadEveryWay(t, options[int(choice)%len(options)], name, content, 1+len(content)%7, 16)
	})
}
