package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestReplayWidensColumnsForLaterRecords(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	var early strings.Builder
	for i := range 30_000 {
		fmt.Fprintf(&early, `{"id":%d,"price":10,"items":[{"kg":1}]}`+"\n", i)
	}
	w.write("in/1.jsonl", early.String())
	w.write("in/2.jsonl", `{"id":30000,"price":11.99,"items":[{"kg":0.5,"gift":true}],"coupon":"SAVE"}`+"\n")
	const want = `{"id":30000,"price":11.99,"items":[{"kg":0.5,"gift":true}],"coupon":"SAVE"}`
	writer := w.run("replay", "in", "--output-format", "parquet", "-o", "lake/", "-o", "one.parquet")
	if log := writer.stderr.String(); strings.Contains(log, "_rescued") || !strings.Contains(log, "30,001 records in") {
		t.Errorf("it said %s", log)
	}
	for _, output := range []string{"lake", "one.parquet"} {
		rows := w.run("replay", output, "--output-format", "jsonl").stdout.lines()
		if len(rows) != 30_001 || rows[0] != `{"id":0,"price":10,"items":[{"kg":1,"gift":null}],"coupon":null}` || rows[len(rows)-1] != want {
			t.Errorf("%s has %d rows, from %s to %s", output, len(rows), rows[0], rows[len(rows)-1])
		}
	}

	// Standard input cannot be read again, also where it is one of a list.
	w.run("replay", "in,-", "--format", "jsonl", "-o", "listed.parquet").logs("kept in _rescued")

	// Standard output has been seen, so then the input is read once.
	once := w.run("replay", "in", "-o", "-", "-o", "rescued.parquet")
	once.logs("kept in _rescued")
	if rows := once.stdout.lines(); len(rows) != 30_001 {
		t.Errorf("standard output has %d rows", len(rows))
	}
}
