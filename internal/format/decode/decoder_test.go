package decode_test

import (
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/formattest"
)

func TestPositionsCountMarksHeadersAndQuotedLineBreaks(t *testing.T) {
	got := formattest.ReadEveryWay(t, format.Options{}, "a.csv", "\ufeffa,b\r\n1,\"x\r\ny\rz\"\r\n\r\n2,w\r\n3,4,5\r\n").String()
	want := `2@8 {"a":"1","b":"x\r\ny\rz"}` + "\n" + `6@22 {"a":"2","b":"w"}` + "\n" +
		`7@27 bad "3,4,5": the row has 3 cells, but there are 2 columns` + "\n"
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestReadingAllocatesNothingPerRecord(t *testing.T) {
	for name, row := range map[string]string{
		"a.csv": "1,two,\"a \"\"b\"\"\"\n3,four,5\n", "a.log": "some line\n", "a.jsonl": `{"a":1.5,"b":"x\n","c":{"d":[1]}}` + "\n",
	} {
		decoder, _ := decode.New(format.Options{})
		data := []byte(strings.Repeat(row, 2000))
		head, err := decoder.Inspect(&flow.File{Path: name}, []byte("a,b,c\n"), flow.AtEOF)
		if err != nil {
			t.Fatal(err)
		}
		scanner, arena, out := decoder.NewScanner(), new(record.Arena), new(flow.Batch[record.Block])
		allocations := testing.AllocsPerRun(20, func() {
			scanner.Reset()
			arena.Reset()
			out.Items = out.Items[:0]
			scanner.Scan(head.Dialect, data, flow.AtEOF).Decode(flow.Origin{}, out)
			for _, field := range []string{"a", "b", "c", "c.d", "line"} {
				if column, err := out.Items[0].Column(field); err == nil {
					column.Gather(arena, out.Items[0].Rows)
				}
			}
		})
		if allocations > 30 || len(out.Items[0].Rows) < 2000 {
			t.Errorf("%s: %v allocations for %d records", name, allocations, len(out.Items[0].Rows))
		}
	}
}
