package steps

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
)

func randomFiles(random *rand.Rand, most int) (map[string]string, *relation) {
	files, all := map[string]string{}, &relation{fields: []string{"a", "b", "q", "x", "t", "tags"}}
	variety := pick(random, 2, 20, most)
	for file := range 1 + random.IntN(4) {
		var text strings.Builder
		fmt.Fprintln(&text, strings.Join(all.fields, ","))
		for range random.IntN(most) {
			n := random.IntN(variety)
			cells := []string{
				pick(random, "", strconv.Itoa(n), "key", fmt.Sprint("a key that is longer than a sort entry ", n)),
				pick(random, "", strings.Repeat("w", n%20+1)),
				strconv.Itoa(random.IntN(6)),
				pick(random, "", "bad", strconv.Itoa(n-9), fmt.Sprintf("%d.%02d", n, random.IntN(100)), fmt.Sprintf("-%d.5", n),
					strconv.FormatInt(random.Int64(), 10), fmt.Sprintf("0.%018d", random.Int64N(1e18)), fmt.Sprintf("1%025d", n)),
				time.Date(2024, 1, 1, 0, 0, random.IntN(100), 0, time.UTC).Format(time.RFC3339),
				pick(random, "u", "u/v", "v/w/u"),
			}
			fmt.Fprintln(&text, strings.Join(cells, ","))
			row := row{}
			for i, field := range all.fields {
				row[field] = strconv.Quote(cells[i])
			}
			all.rows = append(all.rows, row)
		}
		files[fmt.Sprint(file, ".csv")] = text.String()
	}
	return files, all
}

// randomPipeline returns random steps, and reports whether the source may interleave files.
func randomPipeline(random *rand.Rand) (models []model, interleaves bool) {
	maybe := func(oneIn int, t model) bool {
		if random.IntN(oneIn) > 0 {
			return false
		}
		models = append(models, t)
		return true
	}
	keys := func() []string { return pick(random, []string{"a"}, []string{"a", "b"}, []string{"tags", "q"}) }
	limit := func() int { return pick(random, 1, 7, 60) }
	maybe(3, whereModel())
	maybe(3, explodeModel())
	maybe(3, lookupModel())
	inOrder := maybe(4, distinctModel(keys()...))
	inOrder = maybe(8, limitModel(limit())) || inOrder
	sorted := maybe(3, sortModel(pick(random, 0, limit()), pick(random, "a", "-a", "x", "-x", "q"), pick(random, "b", "-q")))
	window := pick(random, [2]int{}, [2]int{}, [2]int{10, 10}, [2]int{25, 10})
	if random.IntN(4) == 0 {
		return models, sorted && !inOrder
	}
	models = append(models, aggregateModel(window[0], window[1], pick(random, nil, keys(), keys())...))
	maybe(3, sortModel(pick(random, 0, limit()), pick(random, "-n", "s", "-f")))
	maybe(5, distinctModel("n"))
	return models, !inOrder
}

// interleave mixes the pieces of different files.
func interleave(random *rand.Rand, pieces []piece) (mixed []piece) {
	pieces = slices.Clone(pieces)
	for len(pieces) > 0 {
		file := pick(random, pieces...).at.File
		i := slices.IndexFunc(pieces, func(p piece) bool { return p.at.File == file })
		mixed = append(mixed, pieces[i])
		pieces = slices.Delete(pieces, i, i+1)
	}
	return mixed
}

// runCrashing runs with a barrier after every few pieces, until a run does not crash.
func (o *outcome) runCrashing(t *testing.T, random *rand.Rand, options flow.Options, pieces []piece, steps []Step) error {
	state := flowtest.State{Dir: t.TempDir()}
	rounds := flowtest.Rounds[piece]{Items: slices.Collect(slices.Chunk(pieces, len(pieces)/6+1))}
	run := func() error {
		return state.Run(t.Context(), options, func(p *flow.Pipeline) { o.build(rounds.Read(p), steps...) })
	}
	for range 4 {
		state.CrashAt(1 + random.IntN(9))
		if err := run(); err != nil && !errors.Is(err, flowtest.ErrCrash) {
			return err
		}
	}
	state.CrashAt(0)
	return errors.Join(run(), run()) // the second has nothing to add
}

func TestStepsAgreeWithTheReference(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		most, lines := 120, []int{1, 7, 1000}
		if seed%50 == 0 {
			most, lines = 6000, []int{300, 5000}
		}
		files, want := randomFiles(random, most)
		models, interleaves := randomPipeline(random)
		var names []string
		spills := seed%3 == 1 && most < 1000 && !slices.ContainsFunc(models, func(m model) bool { return strings.HasPrefix(m.name, "sort") || strings.HasPrefix(m.name, "lookup") })
		var steps []Step
		for _, model := range models {
			names, steps = append(names, model.name), append(steps, model.step)
			model.apply(want)
		}
		for _, mode := range []string{"in order", "interleaved", "crashing"} {
			var o outcome
			var err error
			options, pieces := flow.Options{Workers: pick(random, 1, 2, 5)}, cut(files, pick(random, lines...))
			if spills {
				options.MaxMemory = pick[int64](random, 1, 40<<10, 400<<10)
			}
			switch {
			case mode == "in order":
				err = o.run(t, options, pieces, steps...)
			case mode == "interleaved" && interleaves:
				err = o.run(t, options, interleave(random, pieces), steps...)
			case mode == "crashing" && seed%2 == 0:
				err = o.runCrashing(t, random, options, pieces, steps)
			default:
				continue
			}
			problem := difference(o.records.Items(), want.texts())
			if rejected := len(o.rejects.Items()); err != nil || problem != "" || rejected != want.rejected {
				t.Fatalf("seed %d, %s, %q: error %v, %d rejects, want %d\n%s", seed, mode, names, err, rejected, want.rejected, problem)
			}
		}
	}
}
