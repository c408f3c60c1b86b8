//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

func TestClusterReplayEqualsOneProcess(t *testing.T) {
	t.Parallel()
	w, url := newWorkdir(t), natstest.Start(t).URL
	const files = 1030 // the last few go to a lane of their own
	for i := range files {
		var rows strings.Builder
		rows.WriteString("id,shop,item,price,at\n")
		for id := 3 * i; id < 3*i+3; id++ {
			shop := []string{"north", "south", "", "east", "north"}[id%5]
			fmt.Fprintf(&rows, "%d,%s,%d,%d.%02d,2024-03-%02dT%02d:%02d:00Z\n", id, shop, id*7%41, id*13%500, id%100, 1+id%9, id*5%24, id%60)
		}
		w.write(fmt.Sprintf("in/%04d.csv", i), rows.String())
	}
	w.write("items/a.csv", "item,weight\n1,1.5\n2,10\n2,20\n40,9\n,3\n")
	w.write("items/b.jsonl", `{"item":7,"weight":2}`+"\n")
	join := "--join items --on item --as other "
	for i, flags := range []string{
		"--group-by shop,item --agg n=count(),total=sum(price),most=max(price),days=count_distinct(at),mid=percentile(price,0.5)",
		"--where id<0 --agg n=count()",
		"--group-by id --agg all=collect(price),file=first(_file),line=first(_line)",
		"--group-by shop --agg n=count() --window 1d/6h --time at --timezone Asia/Tokyo --top 1 --by -n,shop",
		"--group-by item --agg n=count() --session 3h --time at",
		"--select shop,item --distinct * --group-by shop --agg n=count()",
		"--top 2 --by -price,id --per shop,item",
		"--group-by item --agg total=sum(price) --sort -total,item --limit 7",
		"--sort -id",
		"--limit 10 --agg n=count()",
		join + "--keep all",
		join + "--group-by shop --agg heavy=sum(other.weight)",
		join + "--top 1 --by -other.weight,id --per shop --select id,weight=other.weight",
		join + "--top 1 --by -other.weight,id --per shop",
		"--group-by item --agg n=count() --join items --on item --keep unmatched",
	} {
		args := append([]string{"replay", "in", "--output-format", "jsonl"}, strings.Fields(flags)...)
		out := fmt.Sprint("out", i, "/")
		shared := slices.Concat(args, []string{"-o", out, "--cluster", url, "--name", fmt.Sprint("n", i), "--partitions", "3"})
		workers := []*process{w.start(shared...), w.start(shared...)}
		want := w.run(args...).stdout.lines()
		for _, p := range workers {
			p.exits(0)
		}
		got := w.lines(out + "part-*")
		if !strings.Contains(flags, "--sort") {
			got, want = sorted(got), sorted(want)
		}
		if len(want) == 0 {
			t.Errorf("%s gives nothing", flags)
		}
		equalLines(t, flags, got, want)
	}
}

func TestClusterKeepsTotalsInATableAsWorkersComeAndGo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	totals := []string{"--types", "qty:int", "--distinct", "id", "--group-by", "item", "--agg", "orders = count(), units = sum(qty)"}
	f.args = slices.Concat([]string{"run", "in", "-o", "table", "--output-format", "delta", "--roll-interval", "100ms", "--partitions", "3"}, totals)
	rows := func(args ...string) []string {
		p := f.start(slices.Concat([]string{"replay"}, args, []string{"--sort", "item", "--output-format", "csv"})...)
		<-p.ended // there is no table at first
		return p.stdout.lines()
	}
	files := 0
	deliver := func() {
		f.orders -= min(f.orders, 10) // these come twice
		files++
		f.write(fmt.Sprintf("in/%d.csv", files), f.nextOrders(100))
		want := rows(append([]string{"in"}, totals...)...)
		f.await(fmt.Sprint(want), func() bool { return slices.Equal(rows("table"), want) })
	}
	first := f.join()
	deliver()
	f.join()
	f.await("a share for each", func() bool {
		workers := f.status().Cluster.Workers
		return len(workers) == 2 && len(workers[0].Partitions) > 0 && len(workers[1].Partitions) > 0
	})
	deliver()
	first.stop()
	deliver()
}

func TestClusterRejectsALateRecordWhole(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.args = strings.Fields("run in -o out/ --rejects bad/ --settle 0 --roll-interval 0 --group-by shop --agg n=count() --window 1h --time at --idle 1h --late reject")
	f.write("in/1.csv", "shop,at,note\na,2024-01-01T00:10:00Z,\nb,2024-01-01T00:20:00Z,\nc,2024-01-01T00:30:00Z,\n")
	f.write("in/2.csv", "shop,at,note\na,2024-01-01T01:10:00Z,\n") // which closes the window in every partition
	f.join()
	f.await("the window", func() bool { return len(slices.Compact(sorted(f.lines("out/part-*")))) == 4 })
	f.write("in/3.csv", "shop,at,note\na,2024-01-01T01:20:00Z,\nb,2024-01-01T00:40:00Z,unread\n")
	f.await("the reject", func() bool { return len(f.lines("bad/part-*")) > 0 })
	for _, text := range []string{"3.csv", `"line":3`, "late record", "b,2024-01-01T00:40:00Z,unread"} {
		if reject := f.lines("bad/part-*")[0]; !strings.Contains(reject, text) {
			t.Errorf("the reject lacks %s: %s", text, reject)
		}
	}
}

func TestClusterShufflesOnlyTheTotalOfAHotKey(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.write("in/a.csv", f.nextOrders(200_000))
	f.args = []string{"run", "in", "-o", "out/", "--roll-interval", "0", "--group-by", "hot = id > 1", "--agg", "n = count()"}
	f.join()
	f.await("the totals", func() bool { return slices.Contains(f.lines("out/part-*"), "true,199999") })
	stream, err := natstest.Connect(t, f.url).Stream(t.Context(), "streamer-shuffle-orders")
	expect.NoError(t, err)
	// Only small pieces are inside the entries of a log, and only a long log is purged.
	if state := stream.CachedInfo().State; state.Msgs != state.LastSeq || state.Bytes > 32<<10 {
		t.Errorf("the shuffle has had %d messages, and holds %d of %d bytes", state.LastSeq, state.Msgs, state.Bytes)
	}
}
