package steps

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
)

// tinyMemory holds only a few of the rows of scores.
const tinyMemory = 32 << 10

// scores returns two files, with different columns, in pieces of 50 rows.
func scores(rows int) []piece {
	random := rand.New(rand.NewPCG(1, 2))
	a, b := []string{"id,key,x,padding\n"}, []string(nil)
	for id := range rows / 2 {
		a = append(a, fmt.Sprintf("%d,k%d,%d,%s\n", id, random.IntN(rows/8), random.IntN(9), strings.Repeat("p", random.IntN(200))))
		b = append(b, fmt.Sprintf(`{"id":%d,"key":"k%d","x":%d}`+"\n", rows+id, random.IntN(rows/6), random.IntN(12)))
	}
	return cut(map[string]string{"a.csv": strings.Join(a, ""), "b.jsonl": strings.Join(b, "")}, 50)
}

func TestStepsThatKeepRecordsGiveTheSameFromDisk(t *testing.T) {
	pieces := scores(4000)
	var table strings.Builder
	for key := range 600 {
		fmt.Fprintf(&table, `{"key":"k%d","note":"%0100d","n%d":1}`+"\n", key, key, key/400)
	}
	for name, step := range map[string]Step{
		"sort":          must(Sort("-x, key", 0, locale)),
		"sort to limit": must(Sort("x", 7, locale)),
		"top":           must(Top(Ranking{N: 3, By: "-x", Per: "key"}, locale)),
		"top of all":    must(Top(Ranking{N: 300, By: "-x"}, locale)),
		"lookup":        must(Lookup(tableOf("t.jsonl", table.String()), "key", locale)),
	} {
		var want, got outcome
		for o, memory := range map[*outcome]int64{&want: 0, &got: tinyMemory} {
			if err := o.run(t, flow.Options{Workers: 3, MaxMemory: memory}, pieces, step); err != nil {
				t.Fatal(name, err)
			}
		}
		if problem := difference(got.records.Items(), want.records.Items()); problem != "" || len(want.records.Items()) < 7 {
			t.Error(name, problem)
		}
	}
}

func TestARepeatedKeyOfALookupIsFoundOnDisk(t *testing.T) {
	var table strings.Builder
	for key := range 1000 {
		fmt.Fprintf(&table, `{"key":"k%d","note":"%0100d"}`+"\n", key%999, key)
	}
	err := new(outcome).run(t, flow.Options{MaxMemory: tinyMemory}, scores(100), must(Lookup(tableOf("t.jsonl", table.String()), "key", locale)))
	if err == nil || !strings.Contains(err.Error(), "t.jsonl:1000: an earlier row has the same key") {
		t.Errorf("got %v", err)
	}
}

func TestTopAndSortSurviveEveryCrashOnDisk(t *testing.T) {
	rounds := slices.Collect(slices.Chunk(scores(900), 6))
	for name, step := range map[string]Step{
		"sort":        must(Sort("-x", 0, locale)),
		"top":         must(Top(Ranking{N: 2, By: "-x", Per: "key"}, locale)),
		"retractions": must(Top(Ranking{N: 2, By: "-x", Per: "key", Revising: Revising{Numbered: true, Retracts: true}}, locale)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := func(state *flowtest.State, o *outcome, memory int64) error {
				return state.Run(t.Context(), flow.Options{MaxMemory: memory}, func(p *flow.Pipeline) { o.build(flowtest.Rounds[piece]{Items: rounds}.Read(p), step) })
			}
			var want outcome
			if err := run(&flowtest.State{Dir: t.TempDir()}, &want, 0); err != nil {
				t.Fatal(err)
			}
			err := flowtest.EveryCrash(func(state *flowtest.State) error {
				var got outcome
				_ = run(state, &got, tinyMemory) // which may crash
				state.CrashAt(0)
				err := run(state, &got, tinyMemory)
				if problem := difference(got.records.Items(), want.records.Items()); problem != "" {
					t.Error(problem)
				}
				return err
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestASortResumesFromRowsOfFormat1(t *testing.T) {
	var rows []byte
	for _, x := range []int64{5, 1} {
		rows = varint.AppendSized(rows, record.NewInt(x).AppendOrderKey(nil, false))
		rows = varint.AppendSized(rows, record.NewCell(fmt.Sprint("0", x), 0).AppendStored(nil))
	}
	page := varint.AppendSized(append(varint.AppendSized([]byte{1, 0}, "\x03csv\x00\x01\x01x\x00"), 2), rows)
	rounds := slices.Collect(slices.Chunk(cut(map[string]string{"a.csv": "x\n5\n3\n"}, 1), 1))
	err := flowtest.EveryCrash(func(state *flowtest.State) error {
		store, delta := must(checkpoint.Open(state.Dir)), checkpoint.Delta{}
		delta.Put("stage/step", "page 0000000000000000", page)
		if err := errors.Join(store.Save(t.Context(), delta), store.Close()); err != nil {
			return err
		}
		var o outcome
		build := func(p *flow.Pipeline) {
			o.build(flowtest.Rounds[piece]{Items: rounds}.Read(p), must(Sort("x", 0, locale)))
		}
		_ = state.Run(t.Context(), flow.Options{}, build) // which may crash
		state.CrashAt(0)
		err := state.Run(t.Context(), flow.Options{}, build)
		o.expect(t, "{'x':'01'}\n{'x':'3'}\n{'x':'05'}\n{'x':'5'}")
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
