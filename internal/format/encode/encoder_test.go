package encode_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/operators"
)

type failer interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeFiles takes pairs of a name and a content.
func writeFiles(t failer, dir string, files ...string) string {
	for pair := range slices.Chunk(files, 2) {
		must(t, os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0o666))
	}
	return dir
}

func read(t failer, p *flow.Pipeline, path string) record.Stream {
	decoder, err := decode.New(format.Options{})
	must(t, err)
	return fs.Read(p, decoder, path)
}

// encodeText returns an output as text, with each new layout and each chunk's keys marked.
func encodeText(t failer, input, output string, to flow.Target) (text string, rejects []flow.Reject, err error) {
	encoder, err := encode.New(output)
	must(t, err)
	p := flow.New(flow.Options{})
	var all strings.Builder
	var layout *flow.Layout
	to.Name = "out"
	operators.ToFunc(encoder.Encode(read(t, p, input), to), func(chunk flow.Chunk) error {
		if layout == nil || *layout != *chunk.Layout {
			if layout != nil {
				all.WriteString("<new part>")
			}
			layout = chunk.Layout
			if to.Shape != flow.Messages {
				all.WriteString(layout.Header)
			}
		}
		if len(to.Keys) > 0 {
			fmt.Fprintf(&all, "<%s>", strings.Join(chunk.Keys, "/"))
		}
		all.Write(chunk.Data)
		return nil
	})
	operators.ToSlice(p.Rejects(), &rejects)
	err = p.Run(context.Background())
	return all.String(), rejects, err
}

func TestWriters(t *testing.T) {
	single, long := flow.Target{Shape: flow.Single}, strings.Repeat("x", 70)
	for name, c := range map[string]struct {
		files                    []string
		format                   string
		to                       flow.Target
		want, rejected, mentions string
	}{
		"cells as they came": {files: []string{"a.csv", "id,note\n007,\"a,\"\"b\"\"\nc\"\n8,\" x \"\n"}, want: "id,note\n007,\"a,\"\"b\"\"\nc\"\n8,\" x \"\n"},
		"cells to JSON":      {files: []string{"a.csv", "id,note\n007,\n"}, format: "jsonl", want: `{"id":"007","note":""}` + "\n"},
		"JSON to CSV":        {files: []string{"a.jsonl", `{"a":1.50,"b":{"c":[1]}}` + "\n" + `{"d":null,"a":true}`}, format: "csv", want: "a,b,d\n1.50,\"{\"\"c\"\":[1]}\",\ntrue,,\n"},
		"tabs":               {files: []string{"a.csv", "a,b\n\"x,y\",\"p\tq\"\n"}, format: "tsv", want: "a\tb\nx,y\t\"p\tq\"\n"},
		"order and case":     {files: []string{"1.csv", "id,Name\n1,a\n", "2.csv", "NAME,ID\nb,2\n"}, to: single, want: "id,Name\n1,a\n2,b\n"},
		"case in JSON":       {files: []string{"a.jsonl", `{"a":1,"A":2}`}, format: "csv", want: "a,A\n1,2\n"},
		"a missing field":    {files: []string{"1.csv", "a,b\n1,x\n", "2.csv", "b\ny\n"}, want: "a,b\n1,x\n,y\n"},
		"a new field":        {files: []string{"1.csv", "a\n1\n", "2.csv", "b,a\nx,2\n"}, want: "a\n1\n<new part>a,b\n2,x\n"},
		"a new field in one file": {
			files: []string{"1.csv", "a\n1\n", "2.csv", "b,a\nx,2\n"}, to: single, mentions: `2.csv:2: the field "b" is not among the columns already written to out: list the columns with operators.Map`,
		},
		"only a header":          {files: []string{"a.csv", "a,b\n\xff,x\n"}, to: single, want: "a,b\n", rejected: "UTF-8"},
		"two formats, one file":  {files: []string{"1.csv", "a\n1\n", "2.jsonl", `{"a":2}`}, to: single, want: "a\n1\n2\n"},
		"several fields to line": {files: []string{"a.csv", "a,b\n1,x\n"}, format: "lines", mentions: "operators.Map"},
		"no fields":              {files: []string{"a.jsonl", "{}"}, format: "csv", mentions: "no field"},
		"partitions":             {files: []string{"a.csv", "k,v\nx,1\ny,2\nx,3\n,4\n"}, to: flow.Target{Keys: []string{"K"}}, want: "v\n<x>1\n3\n<y>2\n<>4\n"},
		"partitions of JSON":     {files: []string{"a.jsonl", `{"k":1,"v":2}`}, to: flow.Target{Keys: []string{"k"}}, want: `<1>{"v":2}` + "\n"},
		"a missing key":          {files: []string{"a.csv", "k,v\nx,1\n"}, to: flow.Target{Keys: []string{"kk"}}, rejected: `no field "kk"`},
		"messages":               {files: []string{"a.csv", "k,v\nx,1\nx,2\n"}, to: flow.Target{Shape: flow.Messages, Keys: []string{"k"}}, want: `<x>{"k":"x","v":"1"}<x>{"k":"x","v":"2"}`},
		"messages of Parquet":    {files: []string{"a.txt", "a"}, format: "parquet", to: flow.Target{Shape: flow.Messages}, mentions: "codec.JSON"},
		"any bytes to lines":     {files: []string{"a.txt", "caf\xe9\n\nb"}, want: "caf\xe9\n\nb\n"},
		"only UTF-8 elsewhere":   {files: []string{"a.txt", "a\ncaf\xe9\nb"}, format: "csv", want: "line\na\nb\n", rejected: "a.txt:2: the text is not UTF-8"},
		"spreadsheet": {
			files: []string{"a.csv", "=h,b\n=1+1,-5\n@x,\" +cmd\"\n-1-1,+3.5\n"}, format: "spreadsheet", want: "\ufeff'=h,b\n'=1+1,-5\n'@x,' +cmd\n'-1-1,+3.5\n",
		},
		"table": {
			files: []string{"a.csv", "name,n,note\n日本,5,a\x1b[0m\n", "b.csv", "name,n,note\n\"a\nb\",1200,\n"}, format: "table", to: single,
			want: "name     n  note\n----  ----  --------\n日本     5  a\\x1b[0m\na\\nb  1200\n",
		},
		"table of long cells": {
			files: []string{"a.csv", "a,b\n" + long + "," + long + "\n"}, format: "table", to: single,
			want: fmt.Sprintf("%-62sb\n%s  %[2]s\n%s…  %s\n", "a", strings.Repeat("-", 60), long[:59], long),
		},
		"table of any bytes": {files: []string{"a.txt", "caf\xe9\u202e"}, format: "table", want: "line\n-------------\ncaf\\xe9\\u202e\n"},
		"table that grows": {
			files: []string{"1.csv", "a\n" + strings.Repeat("x\n", 10_000), "2.csv", "a,b\nlong,1\n"}, format: "table", to: single,
			want: "a\n-\n" + strings.Repeat("x\n", 10_000) + "\na     b\n----  -\nlong  1\n",
		},
		"table of nothing": {files: []string{"a.csv", "a,bb\n\xff,x\n"}, format: "table", to: single, rejected: "UTF-8", want: "a  bb\n-  --\n"},
	} {
		t.Run(name, func(t *testing.T) {
			got, rejects, err := encodeText(t, writeFiles(t, t.TempDir(), c.files...), c.format, c.to)
			if (err != nil) != (c.mentions != "") || err != nil && !strings.Contains(err.Error(), c.mentions) {
				t.Fatalf("got the error %v, want %q", err, c.mentions)
			}
			if err == nil && got != c.want {
				t.Errorf("got\n%.300q, want\n%.300q", got, c.want)
			}
			if (len(rejects) == 1) != (c.rejected != "") || !strings.Contains(fmt.Sprint(rejects), c.rejected) {
				t.Errorf("got the rejects %v, want %q", rejects, c.rejected)
			}
		})
	}
}

func TestACellThatLooksLikeTwoRowsIsNotSplitInSilence(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, "in.tsv", "a\tid\tb\n\"\t\t\r\"\trow\t\n")
	got, rejects, err := encodeText(t, filepath.Join(dir, "in.tsv"), "jsonl", flow.Target{})
	if got != "" || !strings.Contains(fmt.Sprint(rejects, err), "quote") {
		t.Errorf("got %s, %v, %v", got, rejects, err)
	}
}

func TestAnyTextSurvivesEachFormat(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	dir := t.TempDir()
	joined := func(part *rapid.Generator[string], least, most int, between string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(part, least, most), func(parts []string) string { return strings.Join(parts, between) })
	}
	word := rapid.SampledFrom([]string{"", "a", "1", "2", "3", "row", `\N`, `"`})
	// The lines of a cell look like rows of the file if they have three words, or fewer at either end.
	line := joined(word, 1, 3, "\t")
	rows := rapid.Custom(func(t *rapid.T) string {
		whole := joined(word, 3, 3, "\t")
		lines := rapid.SliceOfN(whole, 0, 3).Draw(t, "between")
		ends := rapid.SampledFrom([][2]int{{3, 1}, {1, 3}}).Draw(t, "ends")
		first, last := joined(word, ends[0], ends[0], "\t").Draw(t, "first"), joined(word, ends[1], ends[1], "\t").Draw(t, "last")
		return strings.Join(slices.Concat([]string{first}, lines, []string{last}), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end"))
	})
	cell := rapid.OneOf(
		rapid.StringOfN(rapid.RuneFrom([]rune("ab\"\\,;|~\t\r\n '#é日\x01")), 0, 6, -1), word, rows, joined(line, 2, 4, "\n"),
		joined(rapid.SampledFrom([]string{`\`, `\\`, `\N`, `\.`, `\n`, `\t`, `C:\`, "a", "\t", ",", "\n"}), 1, 3, ""),
	)
	rapid.Check(t, func(t *rapid.T) {
		// The rows come within those that decide how a file is read, or after them.
		want := []byte(strings.Repeat(`{"a":"`+strings.Repeat("x", 300)+`","id":"row","b":"y"}`+"\n", rapid.SampledFrom([]int{0, 0, 2, 250}).Draw(t, "before")))
		for range rapid.IntRange(1, 6).Draw(t, "rows") {
			want = record.NewText(cell.Draw(t, "a"), 0).AppendJSON(append(want, `{"a":`...))
			want = record.NewText(cell.Draw(t, "b"), 0).AppendJSON(append(want, `,"id":"row","b":`...))
			want = append(want, "}\n"...)
		}
		writeFiles(t, dir, "in.jsonl", string(want))
		through := rapid.SampledFrom([]string{"csv", "tsv"}).Draw(t, "format")
		written, _, err := encodeText(t, filepath.Join(dir, "in.jsonl"), through, flow.Target{})
		must(t, err)
		writeFiles(t, dir, "out."+through, written)
		got, rejects, err := encodeText(t, filepath.Join(dir, "out."+through), "jsonl", flow.Target{})
		if got != string(want) || err != nil {
			t.Fatalf("through %q\ngot %s\nwant %s\n%v, %v", written, got, want, rejects, err)
		}
	})
}

func TestATableOfStdinDoesNotWaitForMore(t *testing.T) {
	stdin, typing := io.Pipe()
	decoder, err := decode.New(format.Options{})
	must(t, err)
	encoder, err := encode.New(format.Table)
	must(t, err)
	p := flow.New(flow.Options{})
	lines := fs.From(p, decoder, fs.Input{Paths: []string{"-"}, Stdin: stdin})
	operators.ToFunc(encoder.Encode(lines, flow.Target{Shape: flow.Single}), func(flow.Chunk) error { return typing.Close() })
	go func() { _, _ = io.WriteString(typing, "the first line\n") }()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, p.Run(ctx))
}

func TestWritingAllocatesNothingPerRecord(t *testing.T) {
	const rows = 100_000
	input := writeFiles(t, t.TempDir(), "a.csv", "id,kind,note\n"+strings.Repeat("17,a,\"x, y\"\n18,b,plain\n", rows/2))
	for _, output := range []string{"csv", "jsonl", "spreadsheet", "parquet"} {
		for _, to := range []flow.Target{{}, {Keys: []string{"kind"}}} {
			allocations := testing.AllocsPerRun(1, func() {
				_, _, err := encodeText(t, input, output, to)
				must(t, err)
			})
			if allocations > rows/25 {
				t.Errorf("%s by %v: %.0f allocations for %d records", output, to.Keys, allocations, rows)
			}
		}
	}
}
