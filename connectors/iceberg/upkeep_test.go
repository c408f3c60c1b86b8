package iceberg_test

import (
	"context"
	"flag"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/iceberg"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink/localdir"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/tabletest"
	"github.com/streamer/streamer/operators"
)

var commits = flag.Int("commits", 125, "how many small commits the tests of upkeep make")

// A lake has one table, and counts the work that is done on it.
type lake struct {
	*testing.T
	filestore.WritableStore
	dir     string
	server  *tabletest.Catalog
	catalog *iceberg.Catalog
	state   *flowtest.State
	rounds  [][]account

	reads, requests, replyBytes atomic.Int64
}

func newLake(t *testing.T) *lake {
	t.Parallel()
	dir := filepath.ToSlash(t.TempDir())
	l := &lake{T: t, WritableStore: localdir.New(disk.OS{}), dir: dir + "/bank.t", server: tabletest.NewCatalog(t, dir), state: &flowtest.State{Dir: dir + "/state"}}
	url := tabletest.Proxy(t, l.server.URL, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		reply := httptest.NewRecorder()
		next.ServeHTTP(reply, r)
		l.requests.Add(1)
		l.replyBytes.Add(int64(reply.Body.Len()))
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	})
	l.catalog = iceberg.NewCatalog(iceberg.Config{URL: url, Stores: []filestore.WritableStore{l}})
	return l
}

func (l *lake) Open(ctx context.Context, info filestore.Info) (filestore.Content, error) {
	l.reads.Add(1)
	return l.WritableStore.Open(ctx, info)
}

// write makes some commits of one row in one run, and returns how many files that has read.
func (l *lake) write(count int, keep time.Duration) (reads int64) {
	l.Helper()
	for range count {
		l.rounds = append(l.rounds, []account{{ID: int64(len(l.rounds))}})
	}
	expect.NoError(l, l.state.Run(l.Context(), flow.Options{}, func(p *flow.Pipeline) {
		iceberg.To(flowtest.Rounds[account]{Items: l.rounds}.Read(p), l.catalog, iceberg.Output[account]{Table: "bank/t", RollInterval: -1, KeepVersions: keep})
	}))
	reads = l.reads.Swap(0)
	l.Logf("%d commits up to number %d: %d files read, %d requests to the catalog, %d KiB of replies; %d data files and %d metadata files are stored",
		count, len(l.rounds), reads, l.requests.Swap(0), l.replyBytes.Swap(0)>>10, len(l.files("data")), len(l.files("metadata")))
	return reads
}

func (l *lake) files(folder string) []string {
	paths, _ := filepath.Glob(l.dir + "/" + folder + "/*")
	return paths
}

func (l *lake) hasAllRows() {
	l.Helper()
	count, err := operators.Count(l.Context(), iceberg.Read(flow.New(flow.Options{}), codec.Parquet[account](), l.catalog, "bank/t"))
	expect.NoError(l, err)
	expect.Equal(l.T, int(count), len(l.rounds))
}

func TestManySmallCommitsLeaveFewFiles(t *testing.T) {
	l := newLake(t)
	for range 5 {
		l.write(*commits/5, -1)
	}
	l.write(0, -1)
	if data, metadata := len(l.files("data")), len(l.files("metadata")); data > 40 || metadata > 40 {
		t.Errorf("the table has %d data files and %d metadata files", data, metadata)
	}
	l.hasAllRows()
}

func TestShortRunDoesNotReadEveryKeptSnapshot(t *testing.T) {
	l := newLake(t)
	l.write(*commits, 0)
	for range 8 { // these still look for what the long run may have left
		l.write(1, 0)
	}
	l.server.Edit("bank.t", func(m *tabletest.Metadata) {
		for i := range 3 {
			m.Snapshots[i]["timestamp-ms"], m.SnapshotLog[i]["timestamp-ms"] = 1, 1
		}
	})
	oldest := l.files("metadata")
	if reads := l.write(1, 0); reads > 100 {
		t.Errorf("the run read %d files", reads)
	}
	expired := 0
	for _, path := range oldest {
		if _, err := l.Stat(t.Context(), path); err != nil {
			expired++
		}
	}
	expect.Equal(t, expired, 2) // the manifest lists of the first two snapshots
	l.hasAllRows()
}
