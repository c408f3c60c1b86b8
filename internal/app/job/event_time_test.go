package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/operators"
)

// compileFlags compiles a pipeline whose flags and values are separated by |.
func compileFlags(t *testing.T, mode Mode, line string) (*Program, error) {
	t.Helper()
	var flags spec.Flags
	set := pflag.NewFlagSet("test", pflag.ContinueOnError)
	flags.Register(set, func(spec.Option) bool { return true })
	expect.NoError(t, set.Parse(strings.Split(line, "|")))
	s, err := flags.SpecOf("", []string{"in"})
	expect.NoError(t, err)
	return Compile(s, mode, zap.NewNop())
}

// A folder is a source of JSON Lines files, which a test delivers on a simulated clock.
type folder struct {
	endless bool
	mu      sync.Mutex
	files   []string
	arrived chan struct{}
}

func (f *folder) deliver(files ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files = append(f.files, files...)
	select {
	case f.arrived <- struct{}{}:
	default:
	}
}

func (f *folder) Endless() bool { return f.endless }

func (f *folder) Read(ctx context.Context, position []byte, out *flow.Emitter[string]) error {
	for read, _ := strconv.Atoi(string(position)); ; {
		f.mu.Lock()
		files := f.files[read:]
		f.mu.Unlock()
		for _, file := range files {
			read++
			if err := out.Emit(flow.Batch[string]{Items: []string{file}}, []byte(strconv.Itoa(read))); err != nil {
				return err
			}
		}
		if !f.endless {
			return nil
		}
		if err := out.CaughtUp(); err != nil {
			return err
		}
		select {
		case <-f.arrived:
		case <-ctx.Done():
			return nil
		}
	}
}

// build has a program's steps read a folder, and records their results as JSON.
func (f *folder) build(p *flow.Pipeline, program *Program, results *flowtest.Recorder[string]) {
	decoder, _ := decode.New(format.Options{})
	stage := p.Stage("folder")
	state.NewInput(stage, 2*time.Second)
	records := flow.Apply(flow.From(stage, f), func() flow.Step[string, record.Block] {
		scanner := decoder.NewScanner()
		return func(_ context.Context, in *flow.Batch[string], out *flow.Batch[record.Block]) error {
			scanner.Reset()
			for _, text := range in.Items {
				file := &flow.File{Path: "a.jsonl"}
				head, err := decoder.Inspect(file, []byte(text), flow.AtEOF)
				if err != nil {
					return err
				}
				scanner.Scan(head.Dialect, []byte(text), flow.AtEOF).Decode(flow.Origin{File: file, Line: 1}, out)
			}
			return nil
		}
	})
	j := &Job{program: program, Pipeline: p, labels: map[*flow.Stage]StageCounts{}}
	results.Record(operators.FlatMap(program.forOutput(j.applySteps(records), 0), func(block record.Block) (rows []string) {
		objects := block.NewJSONWriter(new(record.Arena), block.Rows)
		for i := range block.Rows {
			rows = append(rows, string(objects.Append(nil, i)))
		}
		return rows
	}))
}

// lastOfEachKey applies rows as a table would. It checks that the revisions of a key count up.
func lastOfEachKey(t *testing.T, rows, key []string) (last []string, revised int) {
	t.Helper()
	table, revisions := map[string]string{}, map[string]int{}
	for _, row := range rows {
		var fields map[string]json.RawMessage
		expect.NoError(t, json.Unmarshal([]byte(row), &fields))
		var parts []string
		for _, name := range key {
			parts = append(parts, string(fields[name]))
		}
		id := strings.Join(parts, ",")
		if string(fields[plan.DeletedField]) == "true" {
			delete(table, id)
			continue
		}
		number, err := strconv.Atoi(string(fields[plan.RevisionField]))
		if hidden := number - revisions[id]; err == nil && (hidden < 0 || hidden > 0 && !strings.Contains(t.Name(), "--where")) {
			t.Fatalf("after %d rows with its key comes %s", revisions[id], row)
		}
		revised += min(revisions[id], 1)
		revisions[id] = max(revisions[id], number) + 1
		delete(fields, plan.RevisionField)
		delete(fields, plan.DeletedField)
		text, _ := json.Marshal(fields)
		table[id] = string(text)
	}
	return slices.Sorted(maps.Values(table)), revised
}

// randomFiles returns files of sales in some minutes of 1999. They are nearly in order, or not at all.
func randomFiles(random *rand.Rand) (files []string) {
	start, disorder := time.Date(1999, 12, 31, 23, 0, 0, 0, time.UTC).Unix(), pick(random, 5, 60, 900)
	for n := range 20 {
		var file strings.Builder
		for range 1 + random.IntN(12) {
			fmt.Fprintf(&file, `{"t":%d,"id":%d,"shop":%s,"user":%d,"x":%s}`+"\n", start+int64(n*20+random.IntN(disorder)), random.Int64N(1<<50),
				pick(random, `"a"`, `"b"`, `"c"`, "null"), random.IntN(6), pick(random, "1", "2", "30", "-7", "null"))
		}
		files = append(files, file.String())
	}
	for range 4 {
		i, j := random.IntN(len(files)), random.IntN(len(files))
		files[i], files[j] = files[j], files[i]
	}
	return files
}

const (
	minutes   = "--window|1m|--time|t|--group-by|shop, user|--agg|n = count(), s = sum(x), low = min(x), users = count_distinct(id)"
	sessions  = "--session|25s|--time|t|--group-by|user|--agg|n = count(), s = sum(x), shops = count_distinct(shop)"
	sums      = "--group-by|shop, user|--agg|n = count(), s = sum(x)"
	toATable  = "|-o|table|--output-format|delta"
	perWindow = "|--group-by|window_start, shop|--agg|best = max(s), users = count()"
)

// revisable are pipelines in which every record counts, however late it is.
var revisable = []string{
	minutes,
	"--window|90s/20s|--time|t|--lateness|10s|--agg|n = count(), mean = avg(x / 3)|--select|window_end, n, mean",
	minutes + "|--where|n > 1",
	minutes + "|--where|s > 2|--select|minute = window_start, shop, user, s, _revision" + toATable,
	minutes + "|--top|2|--by|-s, user|--per|shop",
	minutes + "|--where|s < 3|--top|3|--by|-n, shop, user" + toATable,
	minutes + perWindow,
	minutes + perWindow + "|--top|1|--by|-best, shop|--group-by|shop|--agg|wins = count()" + toATable,
	minutes + "|--window|3m|--time|window_start|--group-by|shop|--agg|n = sum(n), mean = avg(s / 3), minutes = count()",
	minutes + "|--window|3m|--time|window_start|--group-by|n|--agg|minutes = count(), s = sum(s)" + toATable,
	minutes + "|--group-by|shop|--agg|n = sum(n), s = sum(s)",
	sessions + "|--select|window_start, window_end, user, n, s, shops, _revision" + toATable,
	sessions + "|--agg|sessions = count(), mean = avg(n)",
	sums + "|--select|shop, user, s, _revision",
	sums + "|--group-by|shop|--agg|users = count(), s = sum(s)",
	sums + "|--group-by|shop|--agg|best = max(s)",
	sums + "|--top|3|--by|-s, shop, user",
	sums + "|--where|s > 10" + toATable,
	"--top|3|--by|-x, id|--per|user|--select|user, rank, id, _revision",
	"--top|1|--by|-t, id|--per|user|--where|x > 1" + toATable,
	"--top|2|--by|-t, id|--per|odd = user % 2|--agg|s = sum(x)",
}

// For any order and pace of delivery, any crashes and any limit on memory, what run has last written for each key is
// what replay gives.
func TestRunEndsUpWithWhatReplayGives(t *testing.T) {
	t.Chdir(t.TempDir())
	for i, line := range revisable {
		run, err := compileFlags(t, Run, line)
		expect.NoError(t, err)
		replay, err := compileFlags(t, Replay, line)
		expect.NoError(t, err)
		key, err := run.resultKey()
		expect.NoError(t, err)
		t.Run(line, func(t *testing.T) {
			revised := 0
			for seed := range uint64(*seeds) {
				random := rand.New(rand.NewPCG(seed, uint64(i)))
				files := randomFiles(random)
				var all flowtest.Recorder[string]
				options := flow.Options{Workers: 3}
				if seed%2 == 1 && !strings.Contains(line, "--top") {
					options.MaxMemory = pick[int64](random, 1, 1, 20<<10, 60<<10)
				}
				p := flow.New(options)
				(&folder{files: files}).build(p, replay, &all)
				expect.NoError(t, p.Run(t.Context()))
				want, again := lastOfEachKey(t, all.Items(), key)
				got, n := lastOfEachKey(t, deliverWithCrashes(t, run, options, files, random), key)
				if revised += n; again > 0 || !slices.Equal(got, want) {
					t.Fatalf("seed %d: run has\n%s\nand replay, with %d repeats,\n%s", seed, strings.Join(got, "\n"), again, strings.Join(want, "\n"))
				}
			}
			if revised == 0 {
				t.Error("nothing was revised")
			}
		})
	}
}

var seeds = flag.Int("seeds", 2, "how many deliveries to try for each pipeline with revisions")

// deliverWithCrashes runs a program until some hours after the last file. It returns what that has written.
func deliverWithCrashes(t *testing.T, program *Program, options flow.Options, files []string, random *rand.Rand) []string {
	var results flowtest.Recorder[string]
	saved := &flowtest.State{Dir: t.TempDir()}
	synctest.Test(t, func(t *testing.T) {
		in := &folder{endless: true, arrived: make(chan struct{}, 1)}
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			err := flowtest.ErrCrash
			for errors.Is(err, flowtest.ErrCrash) {
				err = saved.Run(ctx, options, func(p *flow.Pipeline) { in.build(p, program, &results) })
			}
			done <- err
		}()
		for len(files) > 0 {
			if random.IntN(3) == 0 {
				saved.CrashAt(1 + random.IntN(8))
			}
			n := min(1+random.IntN(3), len(files))
			in.deliver(files[:n]...)
			files = files[n:]
			time.Sleep(pick(random, 0, time.Second, 3*time.Second, 3*time.Second, 70*time.Second, 40*24*time.Hour))
		}
		time.Sleep(3 * time.Hour)
		saved.CrashAt(0)
		stop()
		expect.NoError(t, <-done)
	})
	return results.Items()
}

func TestPlansThatCannotTakeRevisionsSaySo(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, want := range map[string]string{
		minutes:                             "",
		minutes + "|--where|shop == 'a'":    "",
		minutes + "|--late|reject":          "late records are rejected",
		minutes + "|--where|s > 2":          "because a revised result may no longer pass --where, and only a table",
		minutes + "|--where|n < 2":          "may no longer pass --where",
		minutes + "|--limit|5":              "because --limit cannot take a result back",
		minutes + "|--agg|most = max(n)":    "because --agg cannot take a result back",
		minutes + "|--top|1|--by|n|--per|s": "may leave its group in --top",
		sessions:                            "because a late record may merge two sessions",
		sessions + toATable:                 "",

		sessions + "|--late|revise":               "refused: --late revise cannot work, because a late record may merge",
		sums + "|--group-by|n|--agg|c = count()":  "refused: --agg: with state, it gives a result again",
		sums + "|--distinct|n|--agg|c = count()":  "refused: --agg: with state, it gives a result again whenever that changes, but --agg would count twice",
		minutes + "|--select|n|--top|1|--by|n":    "refused: --top: after a window it is per window",
		"--agg|n = count()|--keep-windows|1h":     "refused: --agg: windows need both",
		"--agg|n = count()|--session|0s|--time|t": "refused: --agg: a session's gap must be more than zero",
		minutes + "|--session|1m":                 "refused: --agg: give either --window or --session",
		"--top|0|--by|x":                          "refused: --top: give both",
	} {
		program, err := compileFlags(t, Run, line)
		got := fmt.Sprint("refused: ", err)
		if err == nil {
			got = strings.Join(program.steps[0].compiled.Notes, "; ")
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s:\ngot  %s\nwant %s", line, cmp.Or(got, "no note"), want)
		}
	}
}
