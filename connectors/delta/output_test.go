package delta_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/connectors/delta"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/s3test"
	"github.com/streamer/streamer/internal/testutil/tabletest"
	"github.com/streamer/streamer/operators"
)

// randomChanges returns rounds of changes to few keys, in no order.
func randomChanges(random *rand.Rand, rounds, keys int) (all [][]change) {
	for range rounds {
		round := make([]change, 1+random.IntN(12))
		for i := range round {
			round[i] = change{random.Int64N(int64(keys)), random.Int64N(200), string(rune('a' + random.IntN(3))), string("uuud"[random.IntN(4)])}
		}
		all = append(all, round)
	}
	return all
}

func TestUpsertsKeepEachKeysLatestRowThroughCrashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), tempDir(t)
		to := output{Path: dir + "/table", Key: []string{"id"}, DeleteWhen: isDelete, KeepVersions: -1, RollInterval: -1}
		if seed&1 != 0 {
			to.OrderBy = "lsn"
		}
		if seed&2 != 0 {
			to.PartitionBy = []string{"shop"}
		}
		if seed&4 != 0 {
			to.RollSize, to.RollInterval = 400, time.Hour
		}
		rounds, state := randomChanges(random, 16, 40), &flowtest.State{Dir: dir + "/state"}
		for done := 4; done <= len(rounds); done += 4 {
			state.CrashAt(1 + random.IntN(12))
			err := write(state, to, rounds[:done]...)
			if state.CrashAt(0); errors.Is(err, flowtest.ErrCrash) {
				err = write(state, to, rounds[:done]...)
			}
			err = errors.Join(err, holds(to, applied(to, slices.Concat(rounds[:done]...))))
			if err != nil {
				t.Fatalf("seed %d, after %d rounds: %v", seed, done, err)
			}
		}
	}
}

func TestUpsertRewritesOnlyTheFilesThatItTouches(t *testing.T) {
	t.Parallel()
	to := output{Path: tempDir(t), Key: []string{"id"}, OrderBy: "lsn"}
	for id := int64(0); id < 6; id += 2 {
		expect.NoError(t, write(nil, to, []change{{id, 5, "a", "c"}, {id + 1, 5, "a", "c"}}))
	}
	_, before, err := tabletest.LoadDelta(nil, to.Path)
	expect.NoError(t, err)
	expect.NoError(t, write(nil, to, []change{{0, 4, "a", "older"}, {5, 6, "a", "u"}}))
	_, after, err := tabletest.LoadDelta(nil, to.Path)
	expect.NoError(t, err)
	expect.Equal(t, []string{after[0].Path, after[1].Path}, []string{before[0].Path, before[1].Path})
	expect.NoError(t, holds(to, []change{{0, 5, "a", "c"}, {1, 5, "a", "c"}, {2, 5, "a", "c"}, {3, 5, "a", "c"}, {4, 5, "a", "c"}, {5, 6, "a", "u"}}))
}

func TestWritersShareATable(t *testing.T) {
	t.Parallel()
	const writers, commits = 4, 25
	for name, key := range map[string][]string{"appends": nil, "upserts": {"id"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := tempDir(t)
			to := output{Path: dir + "/table", Key: key, RollInterval: -1}
			if key != nil {
				to.OrderBy = "lsn"
			}
			var all []change
			var group errgroup.Group
			for w := range writers {
				var rounds [][]change
				for i := range commits {
					rounds = append(rounds, []change{{ID: int64(i * (w + 1) % 30), LSN: int64(i*writers + w)}})
				}
				all = append(all, slices.Concat(rounds...)...)
				group.Go(func() error {
					return writeAs(fmt.Sprint(w), &flowtest.State{Dir: fmt.Sprint(dir, "/", w)}, to, rounds...)
				})
			}
			expect.NoError(t, group.Wait())
			expect.NoError(t, holds(to, applied(to, all)))
		})
	}
}

func TestLostRepliesRepeatNothing(t *testing.T) {
	server := s3test.Fake(t)
	server.Setenv()
	store := s3.NewClient(s3.Config{}).Store()
	rounds := randomChanges(rand.New(rand.NewPCG(1, 0)), 12, 30)
	for name, to := range map[string]output{"appends": {}, "upserts": {Key: []string{"id"}, OrderBy: "lsn", DeleteWhen: isDelete}} {
		to.Path, to.Store, to.RollInterval = server.Bucket()+"/"+name, store, -1
		server.Inject(s3test.Flaky(7, 0.1))
		expect.NoError(t, write(&flowtest.State{Dir: tempDir(t)}, to, rounds...))
		expect.NoError(t, write(nil, to, numbered(100, 2)...))
		server.Inject(nil)
		all := applied(to, slices.Concat(slices.Concat(rounds, numbered(100, 2))...))
		expect.NoError(t, holds(to, all))
	}
}

// writeAround is an atomic write during which, once the table has been opened, something else happens.
func writeAround[T any](to delta.Output[T], rows []T, meanwhile func()) error {
	p, once := flow.New(flow.Options{}), sync.OnceFunc(meanwhile)
	delta.To(operators.Map(flowtest.Rounds[T]{Items: [][]T{rows}}.Read(p), func(row T) T { once(); return row }), to)
	return p.Run(context.Background())
}

func TestReplaceSwapsPartitionsUnlessRowsWereAddedToThem(t *testing.T) {
	t.Parallel()
	daemon := output{Path: tempDir(t), PartitionBy: []string{"shop"}}
	backfill := output{Path: daemon.Path, Replace: delta.ReplacePartitions}
	for id := range int64(9) {
		expect.NoError(t, write(nil, daemon, []change{{ID: id, Shop: "a"}}))
	}
	unkept := daemon
	unkept.Upkeep = delta.UpkeepOff
	expect.NoError(t, write(nil, unkept, []change{{ID: 9, Shop: "a"}, {ID: 10, Shop: "b"}}))

	// This write adds to another partition, and compacts the one that is being replaced.
	expect.NoError(t, writeAround(backfill, []change{{ID: 20, Shop: "a"}}, func() {
		expect.NoError(t, write(nil, daemon, []change{{ID: 11, Shop: "b"}}))
		_, files, _ := tabletest.LoadDelta(nil, daemon.Path)
		expect.Equal(t, len(files), 3)
	}))
	want := []change{{ID: 10, Shop: "b"}, {ID: 11, Shop: "b"}, {ID: 20, Shop: "a"}}
	expect.NoError(t, holds(daemon, want))

	stored := len(dataFiles(daemon.Path))
	err := writeAround(backfill, []change{{ID: 30, Shop: "b"}}, func() { expect.NoError(t, write(nil, daemon, []change{{ID: 12, Shop: "b"}})) })
	expect.Error(t, err, "nothing was replaced", "shop=b")
	expect.NoError(t, holds(daemon, append(want, change{ID: 12, Shop: "b"})))
	expect.Equal(t, len(dataFiles(daemon.Path)), stored+1)

	expect.NoError(t, write(nil, output{Path: daemon.Path, Replace: delta.ReplaceAll}, numbered(40, 1)...))
	expect.NoError(t, holds(daemon, numbered(40, 1)[0]))
}

func TestColumnThatAnotherWriterTypesMeanwhileLosesNoValue(t *testing.T) {
	t.Parallel()
	type texts struct {
		ID   int64  `parquet:"id"`
		Size string `parquet:"size"`
	}
	type numbers struct {
		ID      int64   `parquet:"id"`
		Size    *int64  `parquet:"size"`
		Rescued *string `parquet:"_rescued"`
	}
	type plain struct {
		ID   int64 `parquet:"id"`
		Size int64 `parquet:"size"`
	}
	dir := tempDir(t)
	expect.NoError(t, writeAround(delta.Output[texts]{Path: dir}, []texts{{1, "7"}, {2, "large"}}, func() {
		expect.NoError(t, write(nil, delta.Output[plain]{Path: dir}, []plain{{0, 5}}))
	}))
	rows, err := tabletest.ReadDelta[numbers](nil, dir)
	expect.NoError(t, err)
	expect.Equal(t, rows, []numbers{{0, new(int64(5)), nil}, {1, new(int64(7)), nil}, {2, nil, new(`{"size":"large"}`)}})
	expect.NoError(t, hasNoLitter(dir))
}

func TestStateAndTableMustMatch(t *testing.T) {
	t.Parallel()
	dir := tempDir(t)
	to, state := output{Path: dir + "/table"}, &flowtest.State{Dir: dir + "/state"}
	expect.NoError(t, write(state, to, numbered(0, 1)...))
	expect.NoError(t, os.CopyFS(dir+"/old state", os.DirFS(state.Dir)))
	expect.NoError(t, write(state, to, numbered(0, 2)...))

	expect.Error(t, write(&flowtest.State{Dir: dir + "/old state"}, to, numbered(0, 2)...), "old copy")
	expect.Error(t, write(&flowtest.State{Dir: dir + "/fresh"}, to, numbered(0, 2)...), "another state")
	expect.NoError(t, writeAs("other", &flowtest.State{Dir: dir + "/other"}, to, numbered(2, 1)...))
	expect.NoError(t, holds(to, slices.Concat(numbered(0, 3)...)))

	expect.NoError(t, os.Remove(fmt.Sprintf("%s/_delta_log/%020d.json", to.Path, 1)))
	expect.Error(t, write(state, to, numbered(0, 3)...), "00001.json is missing")
	expect.NoError(t, os.RemoveAll(to.Path))
	expect.Error(t, write(state, to, numbered(0, 3)...), "lacks commits")
}

func TestUnknownFeaturesAreRefusedByNameBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	features := func(reader, writer string) string {
		return `{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":[` + reader + `],"writerFeatures":[` + writer + `]}}`
	}
	for name, actions := range map[string][]string{
		"deletionVectors":      {features(`"deletionVectors"`, `"deletionVectors"`), metadata("", "")},
		"rowTracking":          {features("", `"rowTracking"`), metadata("", "")},
		"fromTheFuture":        {features(`"fromTheFuture"`, `"fromTheFuture"`), metadata("", "")},
		"version 8":            {`{"protocol":{"minReaderVersion":1,"minWriterVersion":8}}`, metadata("", "")},
		"columnMapping":        {lowestProtocol, metadata(`"delta.columnMapping.mode":"name"`, "")},
		"checkConstraints":     {lowestProtocol, metadata(`"delta.constraints.positive":"id > 0"`, "")},
		"invariants":           {lowestProtocol, metadata("", `"delta.invariants":"{}"`)},
		"generatedColumns":     {lowestProtocol, metadata("", `"delta.generationExpression":"lsn + 1"`)},
		"identityColumns":      {lowestProtocol, metadata("", `"delta.identity.start":1`)},
		"delta.appendOnly":     {lowestProtocol, metadata(`"delta.appendOnly":"true"`, "")},
		"changeDataFeed":       {lowestProtocol, metadata(`"delta.enableChangeDataFeed":"true"`, "")},
		"no protocol or no me": {lowestProtocol},
	} {
		dir := tempDir(t)
		commitByHand(t, dir, actions...)
		expect.Error(t, write(nil, output{Path: dir, Key: []string{"id"}}, numbered(0, 1)...), name)
		expect.Equal(t, len(dataFiles(dir)), 0)
	}
	// Features that are listed and not used, or that concern only updates, let rows be added.
	to := output{Path: tempDir(t)}
	commitByHand(t, to.Path, features(`"timestampNtz"`, `"timestampNtz","invariants","appendOnly"`), metadata(`"delta.appendOnly":"true"`, ""))
	expect.NoError(t, write(nil, to, numbered(0, 1)...))
	expect.NoError(t, holds(to, numbered(0, 1)[0]))
}
