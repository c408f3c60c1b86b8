package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// sparkProgram runs the snippet that its argument names.
const sparkProgram = `package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	if err := snippets[os.Args[1]](ctx, flow.New(flow.Options{})); err != nil {
		log.Fatal(err)
	}
}

var snippets = map[string]func(context.Context, *flow.Pipeline) error{
%s}
`

func TestFromSparkInTheCommandAndInGo(t *testing.T) {
	t.Parallel()
	const upper = "TO BE OR NOT TO BE\nTHAT IS THE QUESTION\nLET IT BE"
	results := map[string]struct{ output, want string }{
		"A directory":                  {"-", "3"},
		"A glob":                       {"-", "2"},
		"A comma list":                 {"-", "15"},
		"Whole files":                  {"-", "books/hamlet.txt 40\nbooks/proverb.txt 10"},
		"take(10)":                     {"-", "1\n2\n3\n4\n5\n6\n7\n8\n9\n10"},
		"collect":                      {"-", strings.ToLower(upper)},
		"CSV files with a header each": {"-", "Col1:One,Col2:1\nCol1:Two,Col2:2\nCol1:Three,Col2:3"},
		"Word count":                   {"-", "word\tn\nbe\t3\nto\t2\nor\t1"},
		"saveAsTextFile":               {"upper/", upper},
		"Hourly prefixes on S3":        {"s3://logs/output/", "ERROR at 00\nERROR at 01\nERROR at 02\nERROR at 03"},
		"Reading files as they come":   {"live/", upper},
		"Windows and watermarks":       {"-", "09:00 ann 2\n09:00 bob 1\n10:00 ann 1"},
		"dropDuplicates":               {"-", "ann 9\nbob 9\nann 10"},
		"Joining two streams":          {"-", "1 250\n2 0"},
		"foreachBatch":                 {"-", "4"},
	}
	sections := map[string]string{}
	var snippets strings.Builder
	for _, section := range strings.Split(repoFile(t, "docs/from-spark.md"), "\n### ")[1:] {
		title, text, _ := strings.Cut(section, "\n")
		if blocks(text, "go") == nil {
			continue
		}
		sections[title] = text
		fmt.Fprintf(&snippets, "%q: func(ctx context.Context, p *flow.Pipeline) error {\n%s},\n", title, strings.Join(blocks(text, "go"), ""))
	}
	if len(sections) != len(results) {
		t.Fatalf("the page has %d jobs, and this test %d", len(sections), len(results))
	}
	build := newWorkdir(t)
	build.write("main.go", fmt.Sprintf(sparkProgram, &snippets))
	program := build.path("snippets" + filepath.Ext(binary))
	if output, err := exec.Command("go", "build", "-o", program, build.path("main.go")).CombinedOutput(); err != nil {
		t.Fatalf("building the page's Go code: %v\n%s", err, output)
	}

	for title, result := range results {
		for way, start := range map[string]func(*reader) *process{
			"command": func(r *reader) *process { return r.follow(sections[title]) },
			"Go":      func(r *reader) *process { return r.startProgram(program, title) },
		} {
			if way == "command" && blocks(sections[title], "sh") == nil {
				continue
			}
			t.Run(title+"/"+way, func(t *testing.T) {
				r, want := newReader(t), splitLines(result.want)
				p := start(r)
				got := func() []string {
					if result.output == "-" {
						return p.stdout.lines()
					} else if strings.HasPrefix(result.output, "s3://") {
						return r.s3.Lines(result.output)
					}
					return r.lines(result.output + "part-*")
				}
				if result.output == "live/" {
					p.await("the backlog", func() bool { return len(got()) > 0 })
					expect.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
				}
				p.exits(0)
				equalLines(t, "the result", got(), want)
			})
		}
	}
}

// The counts are those of Spark 4.1.2's textFile(path).count().
func TestLinesAreCountedAsSparkCountsThem(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.dir = sharedData(t, "retail_db")
	for path, want := range map[string]string{
		"categories": "58", "categories-multipart": "58", "categories-multipart/*00001": "33",
		"categories-multipart/part-m-0000[!1]": "25", "categories,departments": "64", "{categories,departments}": "64",
		"orders_permissions": "68883",
	} {
		equalLines(t, path, w.run("replay", path, "--agg", "n = count()").stdout.lines(), []string{want})
	}
}

func TestLinesEndWhereSparkEndsThem(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	for content, want := range map[string]string{
		"": "", "\ufeff": "", "a": "a\n", "a\r": "a\n", "a\r\n": "a\n", "\ufeffa\n": "a\n", "\n": "\n", "a\rb": "a\nb\n",
		"a\n\nb": "a\n\nb\n", "a\n\rb": "a\n\nb\n", "a\r\r\nb": "a\n\nb\n",
	} {
		w.write("text", content)
		if got := w.run("replay", "text").stdout.String(); got != want {
			t.Errorf("%q has the lines %q, want %q", content, got, want)
		}
	}
	w.write("text", "")
	equalLines(t, "an empty whole file", w.run("replay", "text", "--format", "files").stdout.lines(), []string{`{"path":"text","content":""}`})
}
