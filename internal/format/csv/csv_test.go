package csv_test

import (
	stdcsv "encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/formattest"
)

func TestCSVAsPeopleSaveIt(t *testing.T) {
	cases := map[string]formattest.Case{}
	for title, content := range map[string]string{
		"clean":                 "id,name,qty\n1,Ann,5\n2,Bo,7\n",
		"semicolons":            "id;name;qty\n1;Ann;5\n2;Bo;7\n",
		"tabs":                  "id\tname\tqty\n1\tAnn\t5\n2\tBo\t7\n",
		"bars":                  "id|name|qty\n1|Ann|5\n2|Bo|7\n",
		"sep line":              "sep=:\r\nid:name:qty\r\n1:Ann:5\r\n2:Bo:7\r\n",
		"mixed line ends":       "id,name,qty\r1,Ann,5\r\n2,Bo,7",
		"all quoted":            "\"id\",\"name\",\"qty\"\n\"1\",\"Ann\",\"5\"\n\"2\",\"Bo\",\"7\"\n\"\",\"\",\"\"\n",
		"spaces":                " id , name, qty\n1 , \"Ann\" ,\t5\n 2, Bo ,7 \n",
		"empty rows":            "\n\nid,name,qty\n\n1,Ann,5\n,,\n , \n2,Bo,7\n,,\n\n",
		"empty last column":     "id,name,qty,\n1,Ann,5,\n2,Bo,7,\n",
		"rows end in separator": "id,name,qty\n1,Ann,5,\n2,Bo,7,\n",
		"title":                 "Stock report\n\nid,name,qty\n1,Ann,5\n2,Bo,7\n",
		"padded titles":         "Stock report;;\nAs of;2024-01-31;\n;;\nid;name;qty\n1;Ann;5\n2;Bo;7\n",
		"title with a comma":    "Stock, January\nid;name;qty\n1;Ann;5\n2;Bo;7\n",
		"two-cell title":        "Made by,accounts\nid,name,qty\n1,Ann,5\n2,Bo,7\n",
		"byte order mark":       "\ufeffid,name,qty\n1,Ann,5\n2,Bo,7\n",
	} {
		cases[title] = formattest.Case{Content: content, Want: "{'id':'1','name':'Ann','qty':'5'} {'id':'2','name':'Bo','qty':'7'}"}
	}
	formattest.Check(t, "a.csv", cases)
}

func TestCSVHeaders(t *testing.T) {
	noHeader := []string{"failed codec.Options.Columns, or use codec.Options.NoHeader"}
	formattest.Check(t, "a.csv", map[string]formattest.Case{
		"empty":                 {},
		"only empty rows":       {Content: "\"\"\n\"\"\n\t\n"},
		"header only":           {Content: "a,b\n"},
		"blank and repeated":    {Content: "a,,a,a_2\nw,x,y,z\n", Want: "{'a':'w','_2':'x','a_3':'y','a_2':'z'}"},
		"index column":          {Content: ",a\n0,x\n1,y\n", Want: "{'_1':'0','a':'x'} {'_1':'1','a':'y'}"},
		"blank last name":       {Content: "a,b,\n1,2,3\n", Want: "{'a':'1','b':'2','_3':'3'}"},
		"years":                 {Content: "Year,2000,2001\nSales,5,6\n", Want: "{'Year':'Sales','2000':'5','2001':'6'}"},
		"one year":              {Content: "land,2020\nfr,67\n", Want: "{'land':'fr','2020':'67'}"},
		"dates":                 {Content: "land,1/22/20\nfr,67\n", Want: "{'land':'fr','1/22/20':'67'}"},
		"data":                  {Content: "1,2013-07-25 00:00:00.0,CLOSED\n2,2013-07-25 00:00:00.0,OPEN\n", Bad: noHeader},
		"one row of data":       {Content: "7,Fitness\n", Bad: noHeader},
		"data with years":       {Content: "Ann,1990\nBo,1985\n", Bad: noHeader},
		"data with a null":      {Content: "1,,x\n2,b,y\n", Bad: noHeader},
		"doubt":                 {Content: "Made,by us\n\nid,qty\n1,5\n2,7\n", Bad: []string{"failed line 1 or line 3 may be the header"}},
		"more titles than rows": {Content: "Vendor,Acme\nFrom,May\nTo,June\nid,name,qty\n1,Ann,5\n", Bad: []string{"failed line 1 or line 4 may be the header"}},
		"doubt settled":         {Content: "Made,by us\n\nid,qty\n1,5\n", Options: format.Options{HeaderRow: 3}, Want: "{'id':'1','qty':'5'}"},
		"numbers as names":      {Content: "1,2\n3,4\n", Options: format.Options{HeaderRow: 1}, Want: "{'1':'3','2':'4'}"},
		"past the end":          {Content: "a\nb\n", Options: format.Options{HeaderRow: 5}, Bad: []string{"failed ends with line 2"}},
		"no header":             {Content: "1;2\n3;4\n", Options: format.Options{NoHeader: true}, Want: "{'_1':'1','_2':'2'} {'_1':'3','_2':'4'}"},
		"columns":               {Content: "1,5;2\n", Options: format.Options{Columns: []string{"a", "b"}, Delimiter: ";"}, Want: "{'a':'1,5','b':'2'}"},
		"columns and header":    {Content: "A,B\n1,2\n", Options: format.Options{Columns: []string{"a", "b"}}, Want: "{'a':'1','b':'2'}"},
		"one column":            {Content: "name\nAnn\nLee; Bo\nCy\n\"\"\n", Want: "{'name':'Ann'} {'name':'Lee; Bo'} {'name':'Cy'} {'name':''}"},
		"one decimal column":    {Content: "price\n1,5\n2,5\n", Want: "{'price':'1,5'} {'price':'2,5'}"},
		"decimal commas":        {Content: "1,5;2,5\n", Options: format.Options{NoHeader: true}, Want: "{'_1':'1,5','_2':'2,5'}"},
		"broken header":         {Content: "\"a,b\nx,y\nv,w\n", Bad: []string{"failed may be the header"}},
		"too many columns":      {Content: "a,b,c\n", Options: format.Options{MaxColumns: 2}, Bad: []string{"failed codec.Options.MaxColumns"}},
		"a spreadsheet":         {Content: "PK\x03\x04a,b", Bad: []string{"failed spreadsheet"}},
		"UTF-16 without mark":   {Content: "a\x00,\x00b\x00", Bad: []string{"failed codec.Options.Encoding"}},
	})
}

func TestCSVRows(t *testing.T) {
	formattest.Check(t, "a.csv", map[string]formattest.Case{
		"short":            {Content: "a,b\n1\n2,\n", Want: "{'a':'1','b':null} {'a':'2','b':''}"},
		"only a bad row":   {Content: "a,b,c,d\n\"\n", Bad: []string{"2 never closed"}},
		"a stray NUL":      {Content: "a,b\n1,x\x00\n", Want: `{'a':'1','b':'x\u0000'}`},
		"long":             {Content: "a,b\n1,2,3\n4,5\n", Want: "{'a':'4','b':'5'}", Bad: []string{"2 3 cells"}},
		"quote in a cell":  {Content: "a,b\n5\" nail,1\n6\" nail,2\n", Want: `{'a':'5\' nail','b':'1'} {'a':'6\' nail','b':'2'}`},
		"backslashes":      {Content: "a,b\n\"x \\\"y\\\", z\\\\\",1\n", Want: `{'a':'x \'y\', z\\','b':'1'}`},
		"windows path":     {Content: "a,b\n\"C:\\\",1\n", Want: `{'a':'C:\\','b':'1'}`},
		"never closed":     {Content: "a,b\n1,\"x\n2,y\n", Want: "{'a':'2','b':'y'}", Bad: []string{"2 never closed"}},
		"closed too late":  {Content: "a,b\n1,\"x\n2,y\n3,\"z\"\n", Want: "{'a':'2','b':'y'} {'a':'3','b':'z'}", Bad: []string{"2 not closed"}},
		"text after quote": {Content: "a,b\n1,\"x\"y\n", Bad: []string{"2 follows a closing quote"}},
		"no quotes":        {Content: "a,b\n1,\"x\n", Options: format.Options{Quote: format.None}, Want: `{'a':'1','b':'\'x'}`},
		"comments":         {Content: "#x\na,b\n#1,\"\n2,3\n", Options: format.Options{Comment: "#"}, Want: "{'a':'2','b':'3'}"},
		"kept spaces":      {Content: "a,b\n 1, x \n", Options: format.Options{KeepSpaces: true}, Want: "{'a':' 1','b':' x '}"},
		"not UTF-8":        {Content: "a,b\n1,caf\xe9\n2,é\n", Want: "{'a':'2','b':'é'}", Bad: []string{"2 codec.Options.Encoding"}},
		"named encoding":   {Content: "a,b\n1,caf\xe9\n", Options: format.Options{Encoding: "windows-1252"}, Want: "{'a':'1','b':'café'}"},
		"wrong encoding":   {Content: "a,b\n1,\xa0\n", Options: format.Options{Encoding: "shift_jis"}, Bad: []string{"2 mean nothing in shift_jis"}},
	})
}

func TestCSVThatWasCutOff(t *testing.T) {
	const rows, first = "a,b,c\n1,x,2\n", "{'a':'1','b':'x','c':'2'}"
	cut := []string{"3 cut off"}
	formattest.Check(t, "a.csv", map[string]formattest.Case{
		"in a cell":             {Content: rows + "3,y", Want: first, Bad: []string{"3 2 of 3 cells and no line end"}},
		"after a delimiter":     {Content: rows + "3,", Want: first, Bad: cut},
		"after a quoted cell":   {Content: rows + "3,\"y\nz\"", Want: first, Bad: cut},
		"in the only row":       {Content: "a,b,c\n3,y", Bad: []string{"2 cut off"}},
		"in quotes":             {Content: rows + `3,y,"z`, Want: first, Bad: cut},
		"in quoted lines":       {Content: rows + "3,\"Dear Ann,\nthank you\nfor this, that, an", Want: first, Bad: cut},
		"at a quoted line end":  {Content: rows + "3,\"Dear Ann,\r\nthank you\r\n", Want: first, Bad: cut},
		"without a header":      {Content: "1,x,2\n3,y", Options: format.Options{Columns: []string{"a", "b", "c"}}, Want: first, Bad: []string{"2 cut off"}},
		"only the line end":     {Content: rows + "3,y,", Want: first + " {'a':'3','b':'y','c':''}"},
		"short with a line end": {Content: rows + "3,y\r", Want: first + " {'a':'3','b':'y','c':null}"},
		"others are short too":  {Content: rows + "3,y\n4,z", Want: first + " {'a':'3','b':'y','c':null} {'a':'4','b':'z','c':null}"},
		"a stray quote":         {Content: "a,b,c\n0,\"w,1\n1,x,2\n1,x,2", Want: first + " " + first, Bad: []string{"2 never closed"}},
	})
}

// A scanner that starts at the last row, as after a restart, has only the saved dialect to go by.
func TestACutRowIsFoundAfterARestart(t *testing.T) {
	for head, rejects := range map[string]int{"a,b,c\n1,x,2\n": 1, "a,b,c\n1,x,2\n2,y\n": 0} {
		before, _ := decode.New(format.Options{})
		decided, err := before.Inspect(&flow.File{Path: "a.csv"}, []byte(head), flow.MoreFollows)
		if err != nil {
			t.Fatal(err)
		}
		after, _ := decode.New(format.Options{})
		var out flow.Batch[record.Block]
		after.NewScanner().Scan(decided.Dialect, []byte("3,y"), flow.AtEOF).Decode(flow.Origin{}, &out)
		if len(out.Rejects) != rejects || len(out.Items[0].Rows) != 1-rejects {
			t.Errorf("after %q: %d rows, and the rejects %v", head, len(out.Items[0].Rows), out.Rejects)
		}
	}
}

func TestTheRestOfAFileSettlesItsSpelling(t *testing.T) {
	for content, want := range map[string]string{
		"x;y\n1.234;12,5\n":                       "1234",
		"x;y\n1.234;12.5\n":                       "1.234",
		"x;y\n1.234;a\n":                          "codec.Options.DecimalMark",
		"x,y\n1.234,a\n":                          "1.234",
		"x,y\n\"1,234\",a\n":                      "codec.Options.DecimalMark",
		"x,y\n\"1,234\",a\n\"1,234,567\",b\n":     "1234",
		"x,y\n03/04/2024,a\n31/01/2024,b\n":       "2024-04-03",
		"x,y\n03/04/2024,01/31/2024\n":            "2024-03-04",
		"x\n03/04/2024\n31/01/2024\n01/31/2024\n": "codec.Options.DateOrder",
	} {
		block := formattest.ReadEveryWay(t, format.Options{}, "a.csv", content).Blocks[0]
		cell := block.Columns[0].Gather(new(record.Arena), block.Rows)[0]
		got := record.Locale{}.Number(cell)
		if strings.Contains(content, "/") {
			got = record.Locale{}.Time(cell)
		}
		if !strings.Contains(got.String(), want) || got.IsNumber() && got.String() != want {
			t.Errorf("%q starts with %v, want %s", content, got, want)
		}
	}
}

// FuzzCSV checks that the reader agrees with encoding/csv on any text which that accepts,
// and that no result depends on how the file is cut into pieces.
func FuzzCSV(f *testing.F) {
	formattest.SeedTexts(f, []string{"a,", "1,", " b ,", `"c",`, "\"d\n,\"\"\",", ",", "\n", "e\n", "\"\"\n", "é\r\n", `\,`, "some longer text,"})
	formattest.SeedTexts(f, []string{"a", "1", " ", `"`, `\"`, ",", ",", ";", "\t", "\n", "\n", "\r", "\xff"})
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		formattest.ReadEveryWay(t, format.Options{}, "a.csv", text, int(size)+1)

		text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
		reader := stdcsv.NewReader(strings.NewReader(text))
		reader.FieldsPerRecord = -1
		want, err := reader.ReadAll()
		if err != nil || len(want) == 0 || !utf8.ValidString(text) {
			return
		}
		exact := format.Options{HeaderRow: 1, Delimiter: ",", Escape: format.None, KeepSpaces: true, KeepEmptyRows: true, NoFooter: true}
		for i := range len(slices.MaxFunc(want, func(a, b []string) int { return len(a) - len(b) })) {
			exact.Columns = append(exact.Columns, fmt.Sprintf("c%d", i))
		}
		// A long header and a first row keep the text away from the checks of a file's start,
		// and a final line end keeps a short last row from counting as cut off.
		want = append([][]string{{"first"}}, want...)
		got := formattest.ReadEveryWay(t, exact, "a.csv", strings.Repeat("h", 8<<10)+"\nfirst\n"+text+"\n", int(size)+1)
		var rows [][]string
		for _, object := range got.Objects() {
			var cells map[string]*string
			if err := json.Unmarshal([]byte(object), &cells); err != nil {
				t.Fatal(err)
			}
			var row []string
			for _, name := range exact.Columns {
				if cells[name] != nil {
					row = append(row, *cells[name])
				}
			}
			rows = append(rows, row)
		}
		if !slices.EqualFunc(rows, want, slices.Equal) || got.Rejects != nil {
			t.Fatalf("%q gives\n%vwant %q", text, got, want)
		}
	})
}
