package steps

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/operators"
)

// inputs maps a file name to a function that generates a given number of lines.
var inputs = map[string]func(text *strings.Builder, random *rand.Rand, lines int){
	"orders.csv": func(text *strings.Builder, random *rand.Rand, lines int) {
		fmt.Fprintln(text, "id,t,customer,category,price")
		for i := range lines {
			fmt.Fprintf(text, "%d,%s,customer-%d,c%d,%d.%02d\n", i, time.Unix(1.7e9+int64(i/100), 0).UTC().Format(time.RFC3339),
				random.IntN(lines), random.IntN(1000), random.IntN(500), random.IntN(100))
		}
	},
	"words.txt": func(text *strings.Builder, random *rand.Rand, lines int) {
		zipf := rand.NewZipf(random, 1.01, 1, 49_999)
		for range lines {
			for range 11 {
				n := zipf.Uint64()
				fmt.Fprintf(text, "%s%x ", "wordy"[:n%6], n)
			}
			fmt.Fprintln(text, "end")
		}
	},
	"access.log": func(text *strings.Builder, _ *rand.Rand, lines int) {
		text.WriteString(strings.Repeat(`::1 - - [10/Oct/2000:13:55:36 -0700] "GET /a HTTP/1.0" 200 2326 "-" "Mozilla/5.0 (X11)"`+"\n", lines))
	},
	"logfmt.log": func(text *strings.Builder, _ *rand.Rand, lines int) {
		text.WriteString(strings.Repeat(`level=info msg="a request, served" took=12 path=/a`+"\n", lines))
	},
	"json.log": func(text *strings.Builder, _ *rand.Rand, lines int) {
		text.WriteString(strings.Repeat(`{"level":"info","took":12,"user":{"id":7}}`+"\n", lines))
	},
}

type job struct {
	name, input string
	steps       []Step
}

var jobs = []job{
	{"categories", "orders.csv", []Step{agg("category", "count(), sum(price)")}},
	{"every function", "orders.csv", []Step{agg("category", "avg(price), sum(price / 7), min(t), max(price), first(id), last(id), count_distinct(customer)")}},
	{"many groups", "orders.csv", []Step{agg("customer", "count(), sum(price)")}},
	{"two keys", "orders.csv", []Step{agg("customer, category", "count()")}},
	{"windows", "orders.csv", []Step{windowed(5*time.Minute, time.Minute, "category", "count()")}},
	{"distinct", "orders.csv", []Step{must(Distinct("customer", 0, locale))}},
	{"sort", "orders.csv", []Step{must(Sort("-price", 0, locale))}},
	{"top ten", "orders.csv", []Step{must(Sort("-price", 10, locale))}},
	{"lookup", "orders.csv", []Step{must(Lookup(tableOf("t.csv", "category,name\nc1,one\nc2,two\n"), "category", locale)), agg("name", "")}},
	{"word count", "words.txt", []Step{must(Explode(`word = split(line, " ")`, locale)), agg("word", "count()")}},
	{"combined", "access.log", []Step{must(Parse("combined", ParseOptions{}))}},
	{"logfmt", "logfmt.log", []Step{must(Parse("logfmt", ParseOptions{}))}},
	{"csv", "logfmt.log", []Step{must(Parse("csv", ParseOptions{}))}},
	{"json", "json.log", []Step{must(Parse("json", ParseOptions{}))}},
}

func (j job) pieces(lines int) ([]piece, int) {
	var text strings.Builder
	inputs[j.input](&text, rand.New(rand.NewPCG(1, 1)), lines)
	return cut(map[string]string{j.input: text.String()}, 4000), text.Len()
}

func (j job) run(tb testing.TB, workers int, pieces []piece) {
	results := chain(oneByOne(pieces).read(flow.New(flow.Options{Workers: workers})), j.steps)
	ignore := func(context.Context, *flow.Batch[record.Block], *flow.Batch[none]) error { return nil }
	if _, err := operators.Count(tb.Context(), flow.Serial(results, ignore)); err != nil {
		tb.Fatal(err)
	}
}

// BenchmarkSteps includes the scanning of the input, but no encoding.
func BenchmarkSteps(b *testing.B) {
	for _, j := range jobs {
		b.Run(j.name, func(b *testing.B) {
			pieces, size := j.pieces(1_000_000)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				j.run(b, 0, pieces)
			}
		})
	}
}

func TestNothingIsAllocatedPerRecordOrGroup(t *testing.T) {
	const lines = 24_000
	for _, j := range jobs {
		pieces, _ := j.pieces(lines)
		count := func(pieces []piece) float64 { return testing.AllocsPerRun(1, func() { j.run(t, 1, pieces) }) }
		if more := count(pieces) - count(slices.Clip(pieces[:len(pieces)/2])); more > lines/2/25 {
			t.Errorf("%s: %d more lines cost %.0f allocations", j.name, lines/2, more)
		}
	}
}
