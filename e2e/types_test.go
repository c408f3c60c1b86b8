package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/natstest"
)

func TestClusterAgreesOnWhatASchemaSays(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.write("in/a.csv", "id,n\n1,2\n")
	f.write("schema.yaml", "fields: {id: int}")
	f.write("copy.yaml", "# The same fields.\nfields:\n  id: INT\n")
	start := func(more ...string) *process {
		f.args = append([]string{"run", "in", "-o", "out/", "--output-format", "jsonl", "--schema"}, more...)
		return f.join()
	}
	for _, file := range []string{"schema.yaml", "copy.yaml"} {
		worker := start(file)
		worker.logs("caught up")
		worker.stop()
	}
	f.write("schema.yaml", "fields: {id: int, n: int}")
	refused := start("schema.yaml")
	refused.exits(2)
	refused.logs("a different pipeline")

	f.write("in/b.csv", "id,n\n3,4\n")
	redefined := start("schema.yaml", "--redefine")
	redefined.logs("caught up")
	redefined.stop()
	equalLines(t, "the output", f.run("replay", "out", "--sort", "id").stdout.lines(), []string{`{"id":1,"n":"2"}`, `{"id":3,"n":4}`})
}

func TestClusterAgreesOnAutoTypes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	// The sample misses both files with the column, and they are in items of their own.
	const files = 1030
	for i := range files {
		f.write(fmt.Sprintf("in/%04d.csv", i), fmt.Sprintf("id,k\n%d,a\n", i))
	}
	f.write("in/0001.csv", "id,rare\n1,5\n1,5\n")
	f.write("in/1028.csv", "id,rare\n1028,5\n1028,x\n")
	f.args = []string{"replay", "in", "--types", "auto", "-o", "out/", "--output-format", "jsonl"}
	f.join().exits(0)
	output := strings.Join(f.lines("out/part-*"), "\n")
	if numbers, texts := strings.Count(output, `"rare":5`), strings.Count(output, `"rare":"5"`); numbers != 3 && texts != 3 {
		t.Errorf("the same cell is %d times a number and %d times text", numbers, texts)
	}
}

func TestInferReadsS3AndNATS(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.write("a.csv", "id,price\n1,2.50\n")
	objects, subject := f.bucket+"/orders/", f.url+"/orders"
	f.run("replay", "a.csv", "--types", "auto", "--output-format", "jsonl", "-o", objects, "-o", subject)
	for _, input := range []string{objects, subject} {
		printed := f.run("infer", input, "--format", "jsonl").stdout.lines()
		equalLines(t, "the schema of "+input, printed, []string{"# Inferred from 1 record.", "fields:", "  id: int", "  price: float"})
	}
}
