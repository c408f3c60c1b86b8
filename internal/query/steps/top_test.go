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
