package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/query/record"
)

// A reading is all that came of reading a file.
type reading struct {
	blocks  []record.Block
	rejects []flow.Reject
	failure error
}

// readInPieces reads a file as a source does, in pieces of the given size.
func readInPieces(t testing.TB, options Options, name string, content []byte, size int) (got reading) {
	t.Helper()
	decoder, err := NewDecoder(options)
	if err != nil {
		t.Fatal(err)
	}
	if transcode := decoder.Transcoder(content); transcode != nil {
		if content, err = io.ReadAll(transcode(bytes.NewReader(content))); err != nil {
			t.Fatal(err)
		}
	}
	file := &flow.File{Path: name}
	head, err := flow.Head{}, flow.ErrShortHead
	for length := headSize; errors.Is(err, flow.ErrShortHead); length *= 2 {
		if length < len(content) {
			head, err = decoder.Inspect(file, content[:length], flow.MoreFollows)
		} else if head, err = decoder.Inspect(file, content, flow.AtEOF); errors.Is(err, flow.ErrShortHead) {
			t.Fatal("a finished file's head is short")
		}
	}
	if err != nil {
		return reading{failure: err}
	}
	scanner := decoder.NewScanner()
	framer := frame.Framer[record.Block]{File: file, Dialect: head.Dialect, MaxRecord: decoder.MaxRecord()}
	framer.Skip(content[:head.Bytes], head.Lines)
	var found frame.Output[record.Block]
	aligned := true
	for piece := range slices.Chunk(content[head.Bytes:], size) {
		framer.Add(frame.Scan(scanner, head.Dialect, piece, new([]byte), aligned, false), &found)
		aligned = false
	}
	framer.Flush(scanner, &found)
	if framer.Pending() {
		framer.Finish(scanner, &found)
	}
	out := flow.Batch[record.Block]{Rejects: found.Rejects}
	for _, span := range found.Spans {
		span.Decode(span.At, &out)
	}
	slices.SortStableFunc(out.Rejects, func(a, b flow.Reject) int { return int(a.Offset - b.Offset) })
	return reading{blocks: out.Items, rejects: out.Rejects}
}

// each visits the records as JSON objects.
func (r reading) each(visit func(object string, origin flow.Origin)) {
	for _, block := range r.blocks {
		objects := block.NewJSONWriter(new(record.Arena), block.Rows)
		for i, row := range block.Rows {
			visit(string(objects.Append(nil, i)), block.Origin(row))
		}
	}
}

func (r reading) objects() (all []string) {
	r.each(func(object string, _ flow.Origin) { all = append(all, object) })
	return all
}

// String gives every record and reject with its position.
func (r reading) String() string {
	var text strings.Builder
	r.each(func(object string, at flow.Origin) { fmt.Fprintf(&text, "%d@%d %s\n", at.Line, at.Offset, object) })
	for _, reject := range r.rejects {
		fmt.Fprintf(&text, "%d@%d bad %q: %v\n", reject.Line, reject.Offset, reject.Record, reject.Cause)
	}
	if r.failure != nil {
		fmt.Fprintf(&text, "failed: %v\n", r.failure)
	}
	return text.String()
}

// readEveryWay reads a file on both kernels, whole and in pieces of some sizes, and
// returns the result, which must always be the same.
func readEveryWay(t testing.TB, options Options, name, content string, sizes ...int) reading {
	t.Helper()
	vector := simd.Vector
	defer func() { simd.Vector = vector }()
	whole := readInPieces(t, options, name, []byte(content), len(content)+1)
	want := whole.String()
	if sizes == nil {
		sizes = []int{1, 2, 3, 7, 16, 65, 1000}
	}
	for _, size := range append(sizes, len(content)+1) {
		for _, simd.Vector = range []bool{vector, false} {
			if got := readInPieces(t, options, name, []byte(content), size).String(); got != want {
				t.Fatalf("%q in pieces of %d (vector: %v) gives\n%s\nand whole\n%s", content, size, simd.Vector, got, want)
			}
		}
	}
	return whole
}

// A readCase gives a file's records as JSON with ' for ", and each reject or
// failure as its line and a part of its cause.
type readCase struct {
	content string
	options Options
	want    string
	bad     []string
}

func checkReading(t *testing.T, name string, cases map[string]readCase) {
	for title, c := range cases {
		t.Run(title, func(t *testing.T) {
			got := readEveryWay(t, c.options, name, c.content)
			if records := strings.ReplaceAll(strings.Join(got.objects(), " "), `"`, "'"); records != c.want {
				t.Errorf("got  %s\nwant %s", records, c.want)
			}
			var bad []string
			for _, reject := range got.rejects {
				bad = append(bad, fmt.Sprint(reject.Line, " ", reject.Cause))
			}
			if got.failure != nil {
				bad = append(bad, "failed "+got.failure.Error())
			}
			if !slices.EqualFunc(bad, c.bad, func(got, want string) bool {
				place, cause, _ := strings.Cut(want, " ")
				return strings.HasPrefix(got, place+" ") && strings.Contains(got, cause)
			}) {
				t.Errorf("got %q, want %q", bad, c.bad)
			}
		})
	}
}

func TestLinesAsSparkReadsThem(t *testing.T) {
	const a, b, empty = "{'line':'a'}", " {'line':'b'}", " {'line':''}"
	cases := map[string]readCase{}
	for content, want := range map[string]string{
		"": "", "\ufeff": "", "a": a, "a\r": a, "a\r\n": a, "\ufeffa\n": a, "\n": empty[1:], "a\rb": a + b,
		"a\n\nb": a + empty + b, "a\n\rb": a + empty + b, "a\r\r\nb": a + empty + b,
		"\xff\xfea\x00\n\x00b\x00": a + b, "a\xe9\x00": "{'line':'a\xe9\\u0000'}",
	} {
		cases[fmt.Sprintf("%q", content)] = readCase{content: content, want: want}
	}
	cases["joined"] = readCase{
		content: " x\n1 a\n at b\n at c\n2 d\n3 e\n at f", options: Options{RecordStart: `^\d`},
		want: `{'line':' x'} {'line':'1 a\n at b\n at c'} {'line':'2 d'} {'line':'3 e\n at f'}`,
	}
	checkReading(t, "a.log", cases)
}

func TestPositionsCountMarksHeadersAndQuotedLineBreaks(t *testing.T) {
	got := readEveryWay(t, Options{}, "a.csv", "\ufeffa,b\r\n1,\"x\r\ny\rz\"\r\n\r\n2,w\r\n3,4,5\r\n").String()
	want := `2@8 {"a":"1","b":"x\r\ny\rz"}` + "\n" + `6@22 {"a":"2","b":"w"}` + "\n" +
		`7@27 bad "3,4,5": the row has 3 cells, but there are 2 columns` + "\n"
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestFormatByName(t *testing.T) {
	for name, want := range map[string]string{
		"a.CSV": CSV, "x/a.jsonl.1.gz": JSONLines, "a.ndjson-20240131.zst": JSONLines, "a.tsv.bz2": TSV, "a.csv.2024-01-31": CSV,
		"a.json": JSONLines, "p.snappy.parquet": Parquet, "a.log.1": Lines, "part-m-00000": "", "a.csv/b": "", "a.gz": "",
	} {
		if got := OfPath(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestReadingAllocatesNothingPerRecord(t *testing.T) {
	for name, row := range map[string]string{
		"a.csv": "1,two,\"a \"\"b\"\"\"\n3,four,5\n", "a.log": "some line\n", "a.jsonl": `{"a":1.5,"b":"x\n","c":{"d":[1]}}` + "\n",
	} {
		decoder, _ := NewDecoder(Options{})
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
