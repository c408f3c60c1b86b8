package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/tabletest"
)

func TestTableIsReadAsItsEngineReadsIt(t *testing.T) {
	inLakes(t, func(t *testing.T, l *lake) {
		engine, table := l.engines[0], l.table("t")
		engine.Run(table, `
first = arrow(['{"n":1,"id":1,"user":{"a":1,"b":"x"},"old":"o"}', '{"n":2,"id":2,"user":{"a":2,"b":"y"},"old":"o"}', '{"n":null,"id":3}'])
second = arrow(['{"n":1,"id":4,"user":{"a":4,"b":"z"},"old":"o","new":true}'])
`+l.pick(`
engine.write(first, partition_by=["n"])
engine.write(second, schema_mode="merge")
table().delete("id = 2")
`, `
from pyiceberg.types import BooleanType, StringType
engine.write(first)
with table().update_spec() as spec:
    spec.add_identity("n")
with table().update_schema() as schema:
    schema.add_column("new", BooleanType())
engine.write(second)
table().delete("id = 2")
with table().update_schema() as schema:
    schema.rename_column("user.a", "renamed").delete_column("user.b").delete_column("old").rename_column("new", "newer")
with table().update_schema() as schema:
    schema.add_column("old", StringType()).move_first("newer")
`))
		equalLines(t, "the rows", l.read("t"), engine.Rows(table))
		equalLines(t, "one partition", l.read("t", "--where", "n == 1", "--select", "id"), []string{`{"id":1}`, `{"id":4}`})

		l.write("ids.csv", "id\n4\n2\n")
		looked := l.run("replay", "ids.csv", "--lookup", l.url("t"), "--on", "id", "--select", "id,n")
		equalLines(t, "the lookup", looked.stdout.lines(), []string{"id,n", "4,1", "2,"})
		for command, want := range map[string]string{"check": "a table of ", "infer": "user"} {
			if said := l.run(command, l.url("t")).stdout.String(); !strings.Contains(said, want) {
				t.Errorf("%s does not say %q:\n%s", command, want, said)
			}
		}
	}, deltaDir, deltaMinIO, icebergDir)
}

func TestRunFollowsAppendsSkipsCompactionsAndStopsAtADelete(t *testing.T) {
	inLakes(t, func(t *testing.T, l *lake) {
		var want []string
		add := func(count int) {
			for range count {
				want = append(want, fmt.Sprintf(`{"id":%d}`, len(want)))
				l.write("next.jsonl", want[len(want)-1]+"\n")
				l.run(l.to("t", "replay next.jsonl")...)
			}
		}
		follow := func() *process {
			p := l.start("run", l.url("t"), "--format", l.pick("delta", "parquet"), "--poll", "20ms", "-o", "out/", "--output-format", "jsonl", "--roll-interval", "10ms")
			p.logs("watching")
			return p
		}
		arrived := func(p *process) {
			p.await("the rows", func() bool { return len(l.lines("out/*.jsonl")) >= len(want) })
			equalLines(t, "the output", l.lines("out/*.jsonl"), want)
		}
		p := follow()
		p.logs("does not exist yet")
		add(3)
		arrived(p)
		add(2)
		p.kill()
		add(9) // these are compacted before they are read
		if l.compactions("t") == 0 {
			t.Error("nothing was compacted")
		}
		p = follow()
		want = append(want, `{"id":-1}`)
		l.engines[0].Append(l.table("t"), `{"id":-1}`)
		arrived(p)

		l.engines[0].Run(l.table("t"), `table().delete("id = 1")`)
		p.exits(1)
		p.logs("updates or deletes rows")
		equalLines(t, "the output", l.lines("out/*.jsonl"), want)
		equalLines(t, "a new replay", l.read("t"), slices.Sorted(slices.Values(slices.Delete(want, 1, 2))))
	}, deltaDir, icebergDir)
}

func TestReplayWithStateReadsEachRowOfATableOnce(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	var want []string
	add := func(table string) {
		want = append(want, fmt.Sprintf(`{"id":%d}`, len(want)))
		w.write("next.jsonl", want[len(want)-1]+"\n")
		w.run("replay", "next.jsonl", "-o", table, "--output-format", "delta")
	}
	read := func(table string, more ...string) *process {
		return w.start(append([]string{"replay", table, "--state", "state", "-o", "out/", "--output-format", "jsonl"}, more...)...)
	}
	for range 2 {
		add("t")
		read("t").exits(0)
		equalLines(t, "the output", w.lines("out/*.jsonl"), want)
	}

	// A file that cannot be read is not forgotten when the table moves on.
	add("t")
	files, _ := filepath.Glob(w.path("t/part-*"))
	for _, file := range files {
		expect.NoError(t, os.Rename(file, file+".away"))
	}
	failed := read("t")
	failed.exits(1)
	failed.logs("missing")
	for _, file := range files {
		expect.NoError(t, os.Rename(file+".away", file))
	}
	add("t")
	read("t").exits(0)
	equalLines(t, "the output", w.lines("out/*.jsonl"), want)

	refused := read("t", "--after", "delete")
	refused.exits(1)
	refused.logs("it is a table")

	expect.NoError(t, os.RemoveAll(w.path("t")))
	add("t")
	other := read("t")
	other.exits(1)
	other.logs("not the table that was read before")
}

func TestRunStartsAtTheEndOfATable(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("old.jsonl", `{"id":1}`+"\n")
	w.write("new.jsonl", `{"id":2}`+"\n")
	w.run("replay", "old.jsonl", "-o", "t", "--output-format", "delta")
	p := w.start("run", "t", "--start", "end", "--poll", "20ms", "--output-format", "jsonl")
	p.logs("caught up")
	w.run("replay", "new.jsonl", "-o", "t", "--output-format", "delta")
	p.await("the new row", func() bool { return len(p.stdout.lines()) > 0 })
	p.stop()
	equalLines(t, "the output", p.stdout.lines(), []string{`{"id":2}`})
}

func TestImportedFilesAndListsFollowRenames(t *testing.T) {
	inLakes(t, func(t *testing.T, l *lake) {
		l.engines[0].Run(l.table("t"), fmt.Sprintf(`
import pyarrow.parquet
data = arrow(['{"id":1,"items":[{"sku":"a","n":2,"note":"x"}]}'])
engine.write(data)
pyarrow.parquet.write_table(data, %[1]q)
table().add_files(["file://" + %[1]q])
with table().update_schema() as schema:
    schema.rename_column("id", "key").rename_column("items.element.n", "count").delete_column("items.element.note")
`, l.path("imported.parquet")))
		row := `{"key":1,"items":[{"sku":"a","count":2}]}`
		equalLines(t, "the rows", l.read("t"), []string{row, row})
		l.write("change.jsonl", `{"key":1,"items":[]}`+"\n")
		l.run(l.to("t", "replay change.jsonl --key key")...)
		equalLines(t, "the rows after an upsert", l.read("t"), []string{`{"key":1,"items":[]}`})
	}, icebergDir)
}

func TestSparksOwnFeatures(t *testing.T) {
	if !tabletest.HasSpark() {
		t.Skip("Spark is not installed")
	}
	inLakes(t, func(t *testing.T, l *lake) {
		spark := l.engines[1]
		sql := func(statements ...string) {
			for _, statement := range statements {
				spark.Run(l.table("t"), fmt.Sprintf(`engine.spark.sql(%q.replace("$T", name))`, statement))
			}
		}
		if l.catalog != "" {
			spark.Run(l.table("t"), `engine.spark.sql(f"CREATE NAMESPACE {engine.catalog}.db")`)
		}
		sql("CREATE TABLE $T (id BIGINT, p INT) USING "+l.pick(
			"delta PARTITIONED BY (p) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
			"iceberg PARTITIONED BY (p) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')"),
			"INSERT INTO $T VALUES (1, 7), (2, 7)", "ALTER TABLE $T RENAME COLUMN id TO k")
		want := []string{`{"k":1,"p":7}`, `{"k":2,"p":7}`}
		equalLines(t, "the rows", l.read("t"), want)
		if l.catalog == "" {
			return
		}

		// Appends, and the merging of manifests, must leave a delete file in force.
		sql("DELETE FROM $T WHERE k = 1")
		want = want[1:]
		for i := range 18 {
			want = append(want, fmt.Sprintf(`{"k":%d,"p":7}`, 30+i))
			l.write("next.jsonl", want[i+1]+"\n")
			l.run(l.to("t", "replay next.jsonl")...)
		}
		equalLines(t, "the rows", spark.Rows(l.table("t")), want)
		for _, args := range [][]string{{"replay", l.url("t")}, l.to("t", "replay next.jsonl --key k")} {
			refused := l.start(args...)
			<-refused.ended
			refused.logs("delete files")
		}
	}, deltaDir, icebergDir)
}
