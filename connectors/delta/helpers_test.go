package delta_test

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/connectors/delta"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/tabletest"
)

// A change is a row, or with the operation "d" its delete.
type change struct {
	ID   int64  `parquet:"id"`
	LSN  int64  `parquet:"lsn"`
	Shop string `parquet:"shop"`
	Op   string `parquet:"op"`
}

type output = delta.Output[change]

func isDelete(c change) bool { return c.Op == "d" }

// tempDir prefers memory, since the tests sync very many files.
func tempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "streamer-test-")
	if err != nil {
		dir, err = filepath.EvalSymlinks(t.TempDir())
	}
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// write runs a pipeline that has a checkpoint after each round. Without a state it is atomic.
func write[T any](state *flowtest.State, to delta.Output[T], rounds ...[]T) error {
	return writeAs("", state, to, rounds...)
}

func writeAs[T any](name string, state *flowtest.State, to delta.Output[T], rounds ...[]T) error {
	build := func(p *flow.Pipeline) { delta.To(flowtest.Rounds[T]{Items: rounds}.Read(p), to) }
	if state != nil {
		return state.Run(context.Background(), flow.Options{Name: name}, build)
	}
	p := flow.New(flow.Options{Name: name})
	build(p)
	return p.Run(context.Background())
}

// numbered returns rounds of one new row each, from an id on.
func numbered(from, count int) (rounds [][]change) {
	for id := from; id < from+count; id++ {
		rounds = append(rounds, []change{{ID: int64(id), Shop: "a"}})
	}
	return rounds
}

// applied returns the rows that a table must have after some changes.
func applied(to output, changes []change) []change {
	if to.Key == nil {
		return changes
	}
	rows := map[int64]change{}
	for _, c := range changes {
		if old, known := rows[c.ID]; !known || to.OrderBy == "" || c.LSN >= old.LSN {
			rows[c.ID] = c
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(rows)), func(c change) bool { return to.DeleteWhen != nil && isDelete(c) })
}

// holds returns an error unless a table has just these rows.
func holds(to output, want []change) error {
	got, err := tabletest.ReadDelta[change](to.Store, to.Path)
	if err != nil {
		return err
	}
	inOrder := func(a, b change) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.LSN, b.LSN)) }
	got, want = slices.SortedFunc(slices.Values(got), inOrder), slices.SortedFunc(slices.Values(want), inOrder)
	if !slices.Equal(got, want) {
		return fmt.Errorf("the table has %d rows, and not %d:\n%.600s\n%.600s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}

// dataFiles returns the paths of the files in a local table, outside its log.
func dataFiles(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains(path, "_delta_log") {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// hasNoLitter returns an error if a local table's folder has a file that its newest version lacks.
func hasNoLitter(dir string) error {
	_, files, err := tabletest.LoadDelta(nil, dir)
	if stored := dataFiles(dir); err == nil && len(stored) != len(files) {
		return fmt.Errorf("the table has %d files, and its folder %q", len(files), stored)
	}
	return err
}

// commitByHand makes the next version of a local table, as another engine would.
func commitByHand(t *testing.T, dir string, actions ...string) {
	t.Helper()
	at, _, err := tabletest.LoadDelta(nil, dir)
	expect.NoError(t, err)
	expect.NoError(t, os.MkdirAll(dir+"/_delta_log", 0o777))
	expect.NoError(t, os.WriteFile(fmt.Sprintf("%s/_delta_log/%020d.json", dir, at.Version+1), []byte(strings.Join(actions, "\n")+"\n"), 0o666))
}

// metadata returns an action that gives a table the columns of a change. idMetadata is that of its first.
func metadata(configuration, idMetadata string) string {
	schema := `{"type":"struct","fields":[{"name":"id","type":"long","nullable":true,"metadata":{` + idMetadata + `}},` +
		`{"name":"lsn","type":"long","nullable":true,"metadata":{}},{"name":"shop","type":"string","nullable":true,"metadata":{}},` +
		`{"name":"op","type":"string","nullable":true,"metadata":{}}]}`
	return fmt.Sprintf(`{"metaData":{"id":"x","format":{"provider":"parquet","options":{}},"schemaString":%q,"partitionColumns":[],"configuration":{%s}}}`, schema, configuration)
}

const lowestProtocol = `{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}`
