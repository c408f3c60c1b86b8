package delta_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/streamer/streamer/connectors/delta"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/tabletest"
)

var commits = flag.Int("commits", 300, "how many small commits TestUpkeepKeepsATableSmall makes")

func TestUpkeepKeepsATableSmall(t *testing.T) {
	t.Parallel()
	dir := tempDir(t)
	to, state, rounds := output{Path: dir + "/table", RollInterval: -1}, &flowtest.State{Dir: dir + "/state"}, numbered(0, *commits)
	expect.NoError(t, write(state, to, rounds...))
	_, files, err := tabletest.LoadDelta(nil, to.Path)
	expect.NoError(t, err)

	// All versions are still kept, so the folder shows how often rows were written.
	written, digits := 0, len(fmt.Sprint(*commits))
	for _, path := range dataFiles(to.Path) {
		rows, err := parquet.ReadFile[change](path)
		expect.NoError(t, err)
		written += len(rows)
	}
	t.Logf("after %d commits: %d files, and each row was written %.1f times", *commits, len(files), float64(written)/float64(*commits))
	if len(files) > 9*digits || written > digits**commits {
		t.Error("that is too many")
	}

	to.KeepVersions = -1
	expect.NoError(t, write(state, to, rounds...))
	expect.NoError(t, hasNoLitter(to.Path))
	expect.NoError(t, holds(to, slices.Concat(rounds...)))
	if log, _ := os.ReadDir(to.Path + "/_delta_log"); len(log) > 103 {
		t.Errorf("the log has %d files", len(log))
	}
}

func TestUpkeepSparesWhatIsNotItsToRemove(t *testing.T) {
	t.Parallel()
	dir := tempDir(t)
	to, state := output{Path: dir + "/table", RollInterval: -1, KeepVersions: -1}, &flowtest.State{Dir: dir + "/state"}
	expect.NoError(t, write(state, to, numbered(0, 1)...))
	place := func(name string, age time.Duration) string {
		path := filepath.Join(to.Path, name)
		expect.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		expect.NoError(t, os.WriteFile(path, nil, 0o666))
		expect.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
		return path
	}
	const month = 30 * 24 * time.Hour
	spared := []string{
		place("part-00000-of-another-engine.parquet", month),
		place("part-anotherstate-0-3-1.parquet", month),
		place("part-runningnowxx-0-0-1.parquet", time.Hour),
		place("inner/part-anothertable-0-0-1.parquet", month),
		place("../outside.parquet", month),
	}
	abandoned := place("part-killedreplay-0-0-1.parquet", month)
	commitByHand(t, to.Path,
		`{"remove":{"path":"../outside.parquet","deletionTimestamp":1,"dataChange":false}}`,
		`{"remove":{"path":"file://`+spared[4]+`","deletionTimestamp":1,"dataChange":false}}`)
	expect.NoError(t, write(state, to, numbered(0, 12)...))
	for _, path := range spared {
		_, err := os.Stat(path)
		expect.NoError(t, err)
	}
	_, err := os.Stat(abandoned)
	expect.Error(t, err, "")
}

func TestUpkeepOfAnotherEnginesTableIsAskedForAndHonoursItsRetention(t *testing.T) {
	t.Parallel()
	dir := tempDir(t)
	to, state := output{Path: dir + "/table", RollInterval: -1}, &flowtest.State{Dir: dir + "/state"}
	commitByHand(t, to.Path, lowestProtocol, metadata(`"delta.deletedFileRetentionDuration":"interval 1 week 2 hours","delta.logRetentionDuration":"2 days"`, ""))
	liveFiles := func() int {
		expect.NoError(t, write(state, to, numbered(0, 12)...))
		_, files, err := tabletest.LoadDelta(nil, to.Path)
		expect.NoError(t, err)
		return len(files)
	}
	expect.Equal(t, liveFiles(), 12)
	to.Upkeep, to.KeepVersions = delta.UpkeepOn, -1
	expect.Equal(t, liveFiles(), 1)
	expect.Equal(t, len(dataFiles(to.Path)), 13)
	_, err := os.Stat(fmt.Sprintf("%s/_delta_log/%020d.json", to.Path, 0))
	expect.NoError(t, err)
}
