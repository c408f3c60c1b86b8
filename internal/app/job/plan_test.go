package job

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// replayed runs a spec, with or without what its plan allows, and returns the finished job.
func replayed(t *testing.T, s *spec.Spec, optimised bool) *Job {
	t.Helper()
	program, err := Compile(s, Replay, zap.NewNop())
	expect.NoError(t, err)
	if !optimised {
		for i, step := range program.steps {
			program.steps[i].compiled.Step = plan.Step{State: step.compiled.State}
		}
		expect.NoError(t, program.planInput())
	}
	j, err := program.Build(Options{})
	expect.NoError(t, err)
	if err := j.Run(t.Context()); err != nil {
		t.Fatalf("%v: %v", s.Steps, err)
	}
	return j
}

// writeLakes writes the same records in four formats, each as FORMAT/day=N/a.FORMAT.
func writeLakes(t *testing.T, random *rand.Rand) {
	for day := 1; day <= 3; day++ {
		csv, jsonl := "id,k,price,user\n", ""
		for id := day * 20; id < day*20+20; id++ {
			k, price := pick(random, "a", "b", "c"), pick(random, "1.50", "20.00", "7.25", "null")
			user := fmt.Sprintf(`{"name":"u%d","tags":["x","y"]}`, random.IntN(3))
			csv += fmt.Sprintf("%d,%s,%s,\"%s\"\n", id, k, strings.TrimPrefix(price, "null"), strings.ReplaceAll(user, `"`, `""`))
			jsonl += fmt.Sprintf(`{"id":%d,"k":%q,"price":%s,"user":%s}`+"\n", id, k, price, user)
		}
		path := func(format string) string { return fmt.Sprintf("%s/day=%d/a.%[1]s", format, day) }
		for format, text := range map[string]string{"csv": csv, "jsonl": jsonl, "log": jsonl} {
			expect.NoError(t, os.MkdirAll(filepath.Dir(path(format)), 0o777))
			expect.NoError(t, os.WriteFile(path(format), []byte(text), 0o666))
		}
		replayed(t, &spec.Spec{Input: spec.Input{Paths: []string{path("jsonl")}}, Outputs: []spec.Output{{To: path("parquet")}}}, true)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomFilter(random *rand.Rand) spec.Step {
	term := func() string {
		operator := pick(random, "==", "!=", "<", "<=", ">", ">=")
		return pick(random,
			fmt.Sprint("id ", operator, " ", pick(random, 20, 39, 40, 59, 60, 70)), fmt.Sprint(pick(random, 39, 40, 60), operator, "id"),
			fmt.Sprint("day ", operator, " 2"), fmt.Sprint("day ", operator, " 2"), "price "+operator+" 7.25", "k "+operator+` "b"`,
			"price == nil", `(coupon ?? k) == "a"`, "id in 30..45")
	}
	return spec.Step{Kind: "where", Where: pick(random, term(), term(), term()+" and "+term(), term()+" or "+term(), "not ("+term()+")")}
}

func randomSteps(random *rand.Rand, format string) (steps []spec.Step) {
	if format == "log" {
		steps = append(steps, spec.Step{Kind: "parse", Parse: "json"})
	}
	for range random.IntN(3) {
		steps = append(steps, randomFilter(random))
	}
	if format == "csv" {
		steps = append(steps, spec.Step{Kind: "set", Set: "user = fromJSON(user)"})
	}
	for range random.IntN(3) {
		steps = append(steps, pick(random, randomFilter(random),
			spec.Step{Kind: "set", Set: pick[spec.List](random, "id = 100 - id", "day = day + 1", "user.name = upper(k)", "k = user.name")},
			spec.Step{Kind: "drop", Drop: "user.tags"},
			spec.Step{Kind: "explode", Explode: "tag = user.tags"},
			spec.Step{Kind: "distinct", Distinct: pick[spec.List](random, "k", "*", "user.name, price")},
			spec.Step{Kind: "sort", Sort: pick[spec.List](random, "-price", "k, -id")},
			spec.Step{Kind: "limit", Limit: 30}))
	}
	return append(steps, pick(random, randomFilter(random),
		spec.Step{Kind: "select", Select: pick[spec.List](random, "id", "user.name, day", "user, user.id = id", "n = price * id")},
		spec.Step{
			Kind: "agg", GroupBy: pick[spec.List](random, "", "k", "day, user.name"),
			Agg: pick[spec.List](random, "count()", "sum(price), max(id)", "first(id), last(k)"),
		}))
}

func TestOptimisationsChangeNoResult(t *testing.T) {
	t.Chdir(t.TempDir())
	random := rand.New(rand.NewPCG(1, 2))
	writeLakes(t, random)
	var skippedFolders, skippedRowGroups, pruned, interleaved bool
	for i := range 160 {
		format := []string{"csv", "jsonl", "parquet", "log"}[i%4]
		steps := randomSteps(random, format)
		var results [2]string
		var jobs [2]*Job
		for k := range results {
			to := fmt.Sprintf("out-%d-%d.jsonl", i, k)
			s := &spec.Spec{Workers: 3, Input: spec.Input{Paths: []string{format}}, Steps: slices.Clone(steps), Outputs: []spec.Output{{To: to}}}
			jobs[k] = replayed(t, s, k == 0)
			text, err := os.ReadFile(to)
			expect.NoError(t, err)
			results[k] = string(text)
		}
		if results[0] != results[1] {
			t.Errorf("%s %v: optimised\n%s\nunoptimised\n%s", format, steps, results[0], results[1])
		}
		skippedFolders = skippedFolders || !jobs[0].program.plan().Limits() && jobs[0].Snapshot().In < jobs[1].Snapshot().In
		skippedRowGroups = skippedRowGroups || jobs[0].decoder.SkippedRows.Load() > 0
		pruned = pruned || format == "parquet" && jobs[0].program.plan().Columns() != nil
		interleaved = interleaved || jobs[0].program.files.Interleave
	}
	if !skippedFolders || !skippedRowGroups || !pruned || !interleaved {
		t.Errorf("not every optimisation was tried: %v", []bool{skippedFolders, skippedRowGroups, pruned, interleaved})
	}
}
