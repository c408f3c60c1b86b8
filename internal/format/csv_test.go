package format

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

func TestCSVAsPeopleSaveIt(t *testing.T) {
	cases := map[string]readCase{}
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
		cases[title] = readCase{content: content, want: "{'id':'1','name':'Ann','qty':'5'} {'id':'2','name':'Bo','qty':'7'}"}
	}
	checkReading(t, "a.csv", cases)
}

func TestCSVHeaders(t *testing.T) {
	noHeader := []string{"failed --columns, or use --no-header"}
	checkReading(t, "a.csv", map[string]readCase{
		"empty":                 {},
		"only empty rows":       {content: "\"\"\n\"\"\n\t\n"},
		"header only":           {content: "a,b\n"},
		"blank and repeated":    {content: "a,,a,a_2\nw,x,y,z\n", want: "{'a':'w','_2':'x','a_3':'y','a_2':'z'}"},
		"index column":          {content: ",a\n0,x\n1,y\n", want: "{'_1':'0','a':'x'} {'_1':'1','a':'y'}"},
		"blank last name":       {content: "a,b,\n1,2,3\n", want: "{'a':'1','b':'2','_3':'3'}"},
		"years":                 {content: "Year,2000,2001\nSales,5,6\n", want: "{'Year':'Sales','2000':'5','2001':'6'}"},
		"one year":              {content: "land,2020\nfr,67\n", want: "{'land':'fr','2020':'67'}"},
		"dates":                 {content: "land,1/22/20\nfr,67\n", want: "{'land':'fr','1/22/20':'67'}"},
		"data":                  {content: "1,2013-07-25 00:00:00.0,CLOSED\n2,2013-07-25 00:00:00.0,OPEN\n", bad: noHeader},
		"one row of data":       {content: "7,Fitness\n", bad: noHeader},
		"data with years":       {content: "Ann,1990\nBo,1985\n", bad: noHeader},
		"data with a null":      {content: "1,,x\n2,b,y\n", bad: noHeader},
		"doubt":                 {content: "Made,by us\n\nid,qty\n1,5\n2,7\n", bad: []string{"failed line 1 or line 3 may be the header"}},
		"more titles than rows": {content: "Vendor,Acme\nFrom,May\nTo,June\nid,name,qty\n1,Ann,5\n", bad: []string{"failed line 1 or line 4 may be the header"}},
		"doubt settled":         {content: "Made,by us\n\nid,qty\n1,5\n", options: Options{HeaderRow: 3}, want: "{'id':'1','qty':'5'}"},
		"numbers as names":      {content: "1,2\n3,4\n", options: Options{HeaderRow: 1}, want: "{'1':'3','2':'4'}"},
		"past the end":          {content: "a\nb\n", options: Options{HeaderRow: 5}, bad: []string{"failed ends with line 2"}},
		"no header":             {content: "1;2\n3;4\n", options: Options{NoHeader: true}, want: "{'_1':'1','_2':'2'} {'_1':'3','_2':'4'}"},
		"columns":               {content: "1,5;2\n", options: Options{Columns: []string{"a", "b"}, Delimiter: ";"}, want: "{'a':'1,5','b':'2'}"},
		"columns and header":    {content: "A,B\n1,2\n", options: Options{Columns: []string{"a", "b"}}, want: "{'a':'1','b':'2'}"},
		"one column":            {content: "name\nAnn\nLee; Bo\nCy\n\"\"\n", want: "{'name':'Ann'} {'name':'Lee; Bo'} {'name':'Cy'} {'name':''}"},
		"one decimal column":    {content: "price\n1,5\n2,5\n", want: "{'price':'1,5'} {'price':'2,5'}"},
		"decimal commas":        {content: "1,5;2,5\n", options: Options{NoHeader: true}, want: "{'_1':'1,5','_2':'2,5'}"},
		"broken header":         {content: "\"a,b\nx,y\nv,w\n", bad: []string{"failed may be the header"}},
		"too many columns":      {content: "a,b,c\n", options: Options{MaxColumns: 2}, bad: []string{"failed --max-columns"}},
		"a spreadsheet":         {content: "PK\x03\x04a,b", bad: []string{"failed spreadsheet"}},
		"UTF-16 without mark":   {content: "a\x00,\x00b\x00", bad: []string{"failed --encoding"}},
	})
}

func TestCSVRows(t *testing.T) {
	checkReading(t, "a.csv", map[string]readCase{
		"short":            {content: "a,b\n1\n2,\n", want: "{'a':'1','b':null} {'a':'2','b':''}"},
		"only a bad row":   {content: "a,b,c,d\n\"\n", bad: []string{"2 never closed"}},
		"a stray NUL":      {content: "a,b\n1,x\x00\n", want: `{'a':'1','b':'x\u0000'}`},
		"long":             {content: "a,b\n1,2,3\n4,5\n", want: "{'a':'4','b':'5'}", bad: []string{"2 3 cells"}},
		"quote in a cell":  {content: "a,b\n5\" nail,1\n6\" nail,2\n", want: `{'a':'5\' nail','b':'1'} {'a':'6\' nail','b':'2'}`},
		"backslashes":      {content: "a,b\n\"x \\\"y\\\", z\\\\\",1\n", want: `{'a':'x \'y\', z\\','b':'1'}`},
		"windows path":     {content: "a,b\n\"C:\\\",1\n", want: `{'a':'C:\\','b':'1'}`},
		"never closed":     {content: "a,b\n1,\"x\n2,y\n", want: "{'a':'2','b':'y'}", bad: []string{"2 never closed"}},
		"closed too late":  {content: "a,b\n1,\"x\n2,y\n3,\"z\"\n", want: "{'a':'2','b':'y'} {'a':'3','b':'z'}", bad: []string{"2 not closed"}},
		"text after quote": {content: "a,b\n1,\"x\"y\n", bad: []string{"2 follows a closing quote"}},
		"no quotes":        {content: "a,b\n1,\"x\n", options: Options{Quote: None}, want: `{'a':'1','b':'\'x'}`},
		"comments":         {content: "#x\na,b\n#1,\"\n2,3\n", options: Options{Comment: "#"}, want: "{'a':'2','b':'3'}"},
		"kept spaces":      {content: "a,b\n 1, x \n", options: Options{KeepSpaces: true}, want: "{'a':' 1','b':' x '}"},
		"not UTF-8":        {content: "a,b\n1,caf\xe9\n2,é\n", want: "{'a':'2','b':'é'}", bad: []string{"2 --encoding"}},
		"named encoding":   {content: "a,b\n1,caf\xe9\n", options: Options{Encoding: "windows-1252"}, want: "{'a':'1','b':'café'}"},
		"wrong encoding":   {content: "a,b\n1,\xa0\n", options: Options{Encoding: "shift_jis"}, bad: []string{"2 mean nothing in shift_jis"}},
	})
}

func TestCSVThatWasCutOff(t *testing.T) {
	const rows, first = "a,b,c\n1,x,2\n", "{'a':'1','b':'x','c':'2'}"
	cut := []string{"3 cut off"}
	checkReading(t, "a.csv", map[string]readCase{
		"in a cell":             {content: rows + "3,y", want: first, bad: []string{"3 2 of 3 cells and no line end"}},
		"after a delimiter":     {content: rows + "3,", want: first, bad: cut},
		"after a quoted cell":   {content: rows + "3,\"y\nz\"", want: first, bad: cut},
		"in the only row":       {content: "a,b,c\n3,y", bad: []string{"2 cut off"}},
		"in quotes":             {content: rows + `3,y,"z`, want: first, bad: cut},
		"in quoted lines":       {content: rows + "3,\"Dear Ann,\nthank you\nfor this, that, an", want: first, bad: cut},
		"at a quoted line end":  {content: rows + "3,\"Dear Ann,\r\nthank you\r\n", want: first, bad: cut},
		"without a header":      {content: "1,x,2\n3,y", options: Options{Columns: []string{"a", "b", "c"}}, want: first, bad: []string{"2 cut off"}},
		"only the line end":     {content: rows + "3,y,", want: first + " {'a':'3','b':'y','c':''}"},
		"short with a line end": {content: rows + "3,y\r", want: first + " {'a':'3','b':'y','c':null}"},
		"others are short too":  {content: rows + "3,y\n4,z", want: first + " {'a':'3','b':'y','c':null} {'a':'4','b':'z','c':null}"},
		"a stray quote":         {content: "a,b,c\n0,\"w,1\n1,x,2\n1,x,2", want: first + " " + first, bad: []string{"2 never closed"}},
	})
}

// A scanner that starts at the last row, as after a restart, has only the saved dialect to go by.
func TestACutRowIsFoundAfterARestart(t *testing.T) {
	for head, rejects := range map[string]int{"a,b,c\n1,x,2\n": 1, "a,b,c\n1,x,2\n2,y\n": 0} {
		before, _ := NewDecoder(Options{})
		decided, err := before.Inspect(&flow.File{Path: "a.csv"}, []byte(head), flow.MoreFollows)
		if err != nil {
			t.Fatal(err)
		}
		after, _ := NewDecoder(Options{})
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
		"x;y\n1.234;a\n":                          "--decimal-mark",
		"x,y\n1.234,a\n":                          "1.234",
		"x,y\n\"1,234\",a\n":                      "--decimal-mark",
		"x,y\n\"1,234\",a\n\"1,234,567\",b\n":     "1234",
		"x,y\n03/04/2024,a\n31/01/2024,b\n":       "2024-04-03",
		"x,y\n03/04/2024,01/31/2024\n":            "2024-03-04",
		"x\n03/04/2024\n31/01/2024\n01/31/2024\n": "--date-order",
	} {
		block := readEveryWay(t, Options{}, "a.csv", content).blocks[0]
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

func seedTexts(f *testing.F, parts []string) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 300 {
		var text strings.Builder
		for range random.IntN(60) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		f.Add(text.String(), uint8(random.IntN(100)))
	}
}

// FuzzCSV holds the reader equal to encoding/csv on what that accepts, and on
// all else to itself, however the file is cut and whatever it guesses.
func FuzzCSV(f *testing.F) {
	seedTexts(f, []string{"a,", "1,", " b ,", `"c",`, "\"d\n,\"\"\",", ",", "\n", "e\n", "\"\"\n", "é\r\n", `\,`, "some longer text,"})
	seedTexts(f, []string{"a", "1", " ", `"`, `\"`, ",", ",", ";", "\t", "\n", "\n", "\r", "\xff"})
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		readEveryWay(t, Options{}, "a.csv", text, int(size)+1)

		text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
		reader := csv.NewReader(strings.NewReader(text))
		reader.FieldsPerRecord = -1
		want, err := reader.ReadAll()
		if err != nil || len(want) == 0 || !utf8.ValidString(text) {
			return
		}
		exact := Options{HeaderRow: 1, Delimiter: ",", Escape: None, KeepSpaces: true, KeepEmptyRows: true}
		for i := range len(slices.MaxFunc(want, func(a, b []string) int { return len(a) - len(b) })) {
			exact.Columns = append(exact.Columns, fmt.Sprintf("c%d", i))
		}
		// A long header keeps the text away from the checks of a file's first bytes,
		// and a final line end keeps a short last row from counting as cut off.
		got := readEveryWay(t, exact, "a.csv", strings.Repeat("h", 8<<10)+"\n"+text+"\n", int(size)+1)
		var rows [][]string
		for _, object := range got.objects() {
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
		if !slices.EqualFunc(rows, want, slices.Equal) || got.rejects != nil {
			t.Fatalf("%q gives\n%vwant %q", text, got, want)
		}
	})
}
