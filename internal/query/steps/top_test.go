package steps

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
)

// The input mostly rises, so most rows enter the top and are pushed out again. They must not stay in memory.
func TestTopAgreesWithAStableSortInLittleMemory(t *testing.T) {
	type row struct{ id, key, x int }
	random, padding := rand.New(rand.NewPCG(1, 1)), strings.Repeat("x", 1000)
	var rows []row
	text := []string{"id,key,x,padding"}
	for id := range 32_000 {
		rows = append(rows, row{id, id % 3, id/40 + random.IntN(3)})
		text = append(text, fmt.Sprintf("%d,%d,%d,%s", id, id%3, rows[id].x, padding))
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(a.key-b.key, b.x-a.x) })
	var want strings.Builder
	for key := range 3 {
		first := slices.IndexFunc(rows, func(r row) bool { return r.key == key })
		for i, r := range rows[first : first+20] {
			fmt.Fprintf(&want, "{'id':'%d','rank':%d}\n", r.id, i+1)
		}
	}
	var o outcome
	pieces := cut(map[string]string{"a.csv": strings.Join(text, "\n") + "\n"}, 200)
	top := must(Top(Ranking{N: 20, By: "-x", Per: "key"}, locale))
	if err := o.run(t, flow.Options{Workers: 3, MaxMemory: 6 << 20}, pieces, top, must(Select("id, rank", locale))); err != nil {
		t.Fatal(err)
	}
	o.expect(t, want.String())
}

// The input rises, so each row goes to the front of a list that is nearly as long as the input. Inserting
// them one at a time would move 100 GB.
func TestTopOfManyRows(t *testing.T) {
	const rows, n = 100_000, 90_000
	var text, want strings.Builder
	text.WriteString("id,x\n")
	for id := range rows {
		fmt.Fprintf(&text, "%d,%d\n", id, id/2)
	}
	for rank := 1; rank <= n; rank++ {
		fmt.Fprintf(&want, "{'id':'%d','rank':%d}\n", (rows-rank)^1, rank) // of two equal rows, the earlier comes first
	}
	var o outcome
	top := must(Top(Ranking{N: n, By: "-x"}, locale))
	if err := o.run(t, flow.Options{}, cut(map[string]string{"a.csv": text.String()}, 999), top, must(Select("id, rank", locale))); err != nil {
		t.Fatal(err)
	}
	o.expect(t, want.String())
}
