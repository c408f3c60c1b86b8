package steps

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestDistinctOnDiskForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "k,x", must(Distinct("k", time.Hour, locale)), must(Select("x", locale)))
		d.feed("a,1 ,2")
		d.maxMemory = 1
		d.restart()
		time.Sleep(55 * time.Minute)
		d.feed("a,3 c,4")
		time.Sleep(6 * time.Minute)
		d.feed("a,5 a,6 c,7")
		d.restart()
		d.feed("a,8 c,9")
		d.feed(",10 ,11")
		d.expect(t, "{'x':'1'}\n{'x':'2'}\n{'x':'4'}\n{'x':'5'}\n{'x':'10'}")
		time.Sleep(2 * time.Hour)
		d.feed("")
		expect.Equal(t, d.savedBytes(), 0)
	})
}

func TestTotalsOnDiskGainAndLoseResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "k,x", agg("k", "n = count(), top = max(x)"))
		d.feed("a,9 b,2")
		d.maxMemory = 1
		for _, results := range []string{"n = count(), top = max(x)", "n = count()", "n = count(), top = max(x)"} {
			d.steps = []Step{agg("k", results)}
			d.restart()
			d.feed("c,1 b,1")
		}
		d.feed("a,3")
		d.expect(t, `
			{'k':'a','n':1,'top':9}
			{'k':'b','n':1,'top':2}
			{'k':'b','n':2,'top':2}
			{'k':'c','n':1,'top':1}
			{'k':'b','n':3}
			{'k':'c','n':2}
			{'k':'b','n':4,'top':1}
			{'k':'c','n':3,'top':1}
			{'k':'a','n':2,'top':3}`)
	})
}

func manyLines(n int) []piece {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "a line with the number %d\n", i%(n/2))
	}
	return cut(map[string]string{"a.txt": text.String()}, 500)
}

func TestOneGroupsValuesAreCountedOnDiskButNotCollected(t *testing.T) {
	options, pieces := flow.Options{MaxMemory: 1 << 20, Workers: 2}, manyLines(50_000)
	var o outcome
	expect.NoError(t, o.run(t, options, pieces, agg("", "n = count(), d = count_distinct(line)")))
	o.expect(t, "{'n':50000,'d':25000}")
	expect.Error(t, new(outcome).run(t, options, pieces, agg("", "all = collect(line)")), "cannot go to disk", "MaxMemory")
}

func TestManyGroupsAreSavedByAllWorkersAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rows strings.Builder
		for i := range 25_000 {
			fmt.Fprintf(&rows, "%d,%d ", i, i)
		}
		d := newDaemon(t, "k,x", agg("k", "n = count(), d = count_distinct(x)"), must(Where("n != 1 or d != 1", locale)))
		d.feed(rows.String())
		d.restart()
		d.feed("24999,24999 12500,1 0,0")
		d.expect(t, "{'k':'0','n':2,'d':1}\n{'k':'12500','n':2,'d':2}\n{'k':'24999','n':2,'d':1}")
	})
}
