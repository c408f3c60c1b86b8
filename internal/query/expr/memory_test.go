package expr

import (
	"runtime"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/query/record"
)

func TestALongConditionReusesItsMemory(t *testing.T) {
	const rows, terms, valueSize = 10_000, 300, 32
	condition, err := Compile(strings.Repeat(`k == "a" or `, terms)+`k == "x"`, record.Locale{})
	if err != nil {
		t.Fatal(err)
	}
	var a record.Arena
	block := record.Block{Schema: record.NewSchema("k"), Columns: []record.Column{record.Constant{Value: record.NewCell("x", 0)}}, Rows: a.Sequence(rows)}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	holds, err := condition.Holds(&a, &block)
	runtime.ReadMemStats(&after)
	if err != nil || !holds.Bools[0] || !holds.Bools[rows-1] {
		t.Fatalf("the last term does not hold: %v", err)
	}
	if columns := (after.TotalAlloc - before.TotalAlloc) / (rows * valueSize); columns > terms/10 {
		t.Errorf("it took the memory of %d columns", columns)
	}
}
