package operators_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

// writeLines makes files with these numbers of lines, each of which starts with its index.
func writeLines(t *testing.T, counts ...int) (dir string, all []string) {
	dir = t.TempDir()
	for file, count := range counts {
		lines := make([]string, count)
		for i := range lines {
			lines[i] = fmt.Sprint(i, " of file ", file, strings.Repeat(".", 200))
		}
		expect.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(file, ".txt")), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
		all = append(all, lines...)
	}
	return dir, all
}

func TestNoLineOfAFileIsOverwritten(t *testing.T) {
	dir, want := writeLines(t, 40_000, 3, 1, 20_000)
	for _, workers := range []int{1, 4} {
		var kept []string
		lines := fs.Read(flow.New(flow.Options{Workers: workers}), codec.Lines(), dir)
		expect.NoError(t, op.ForEach(t.Context(), lines, func(line string) error {
			kept = append(kept, line)
			return nil
		}))
		expect.Equal(t, slices.Equal(kept, want), true)
	}
}

func TestIndexSurvivesACrashInMidFile(t *testing.T) {
	dir, want := writeLines(t, 8000, 2, 3000)
	resumedMidFile := false
	expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
		var output flowtest.Recorder[op.Indexed[string]]
		run := func() error {
			return state.Run(t.Context(), flow.Options{Workers: 1, Interval: time.Nanosecond}, func(p *flow.Pipeline) {
				output.Record(op.WithIndex(fs.Read(p, codec.Lines(), dir)))
			})
		}
		err := run()
		if errors.Is(err, flowtest.ErrCrash) {
			done := len(output.Items())
			resumedMidFile = resumedMidFile || done > 0 && done < 8000
			err = run()
		}
		got := output.Items()
		if err != nil || len(got) != len(want) {
			return errors.Join(err, fmt.Errorf("got %d lines", len(got)))
		}
		for i, line := range got {
			if line.Item != want[i] || !strings.HasPrefix(line.Item, fmt.Sprint(line.Index, " ")) {
				return fmt.Errorf("line %.20q has index %d", line.Item, line.Index)
			}
		}
		return nil
	}))
	expect.Equal(t, resumedMidFile, true)
}

func TestABadLineIsNamedUnlessTakeEndsBeforeIt(t *testing.T) {
	dir, want := writeLines(t, 3, 5)
	take := func(n int) flow.Stream[string] {
		return op.Take(op.TryMap(fs.Read(flow.New(flow.Options{}), codec.Lines(), dir), func(line string) (string, error) {
			if line == want[4] {
				return "", errBad
			}
			return line, nil
		}), n)
	}
	expect.Equal(t, collect(t, take(4)), want[:4])
	_, err := op.Count(t.Context(), take(5))
	expect.Error(t, err, "1.txt:2: bad item")
}
