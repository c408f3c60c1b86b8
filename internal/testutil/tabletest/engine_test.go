package tabletest

import (
	"slices"
	"testing"
)

func TestEnginesReadWhatTheyAppend(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *Engine{"python": Python, "spark": Spark} {
		t.Run(name, func(t *testing.T) {
			engine, table := start(t), Table{Name: t.TempDir()}
			want := []string{`{"id":1,"name":"é"}`, `{"id":2,"name":"b"}`}
			engine.Append(table, want[1])
			engine.Append(table, want[0])
			if got := engine.Rows(table); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
