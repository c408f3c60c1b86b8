package iceberg

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/tabletest"
)

// A fixture is a table with the columns id and part, partitioned by part.
type fixture struct {
	*testing.T
	table.Backend
	catalog *tabletest.Catalog
	dir     string
	// onCommit, if set, handles the next request that changes the table.
	onCommit atomic.Pointer[func(http.ResponseWriter, *http.Request, http.Handler)]
	url      string
}

func open(config Config) table.Backend {
	return NewCatalog(config).Opener(Name{[]string{"a", "b"}, "t"})(filesink.QuickRetrier(), zap.NewNop())
}

var definition = table.Definition{
	Columns: []table.Column{{Name: "id", Type: types.Of(types.Int64)}, {Name: "part", Type: types.Of(types.String)}}, PartitionBy: []string{"part"},
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	warehouse := filepath.ToSlash(t.TempDir())
	f := &fixture{T: t, catalog: tabletest.NewCatalog(t, "file://"+warehouse), dir: warehouse + "/a.b.t"}
	f.url = tabletest.Proxy(t, f.catalog.URL, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			if handle := f.onCommit.Swap(nil); handle != nil {
				(*handle)(w, r, next)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
	f.Backend = open(Config{URL: f.url})
	_, err := f.Reserve(t.Context(), f.load(), definition)
	expect.NoError(t, err)
	return f
}

func (f *fixture) load() *table.Snapshot {
	f.Helper()
	s, err := f.Load(f.Context())
	expect.NoError(f, err)
	return s
}

func (f *fixture) edit(edit func(*tabletest.Metadata)) { f.catalog.Edit("a.b.t", edit) }

func (f *fixture) files(names ...string) (files []table.File) {
	expect.NoError(f, os.MkdirAll(f.dir+"/data", 0o777))
	for _, name := range names {
		file := table.File{Path: f.dir + "/data/" + name, Size: 1, Rows: 1, Partition: []table.Value{{Value: record.NewText("p", 0)}}}
		expect.NoError(f, os.WriteFile(file.Path, []byte{0}, 0o666))
		files = append(files, file)
	}
	return files
}

// commit adds and removes the files of two lists of names, and returns the new version.
func (f *fixture) commit(operation table.Operation, add, remove string) int64 {
	f.Helper()
	expect.NoError(f, f.Commit(f.Context(), f.load(), table.Commit{Operation: operation, Add: f.files(strings.Fields(add)...), Remove: f.files(strings.Fields(remove)...)}))
	return f.load().Version
}

func namesOf(files []table.File) string {
	var names []string
	for _, file := range files {
		names = append(names, filepath.Base(file.Path))
	}
	return strings.Join(names, " ")
}

// live reads the table afresh.
func (f *fixture) live() string {
	f.Helper()
	s, err := open(Config{URL: f.url}).Load(f.Context())
	expect.NoError(f, err)
	files, err := s.Files(f.Context(), nil)
	expect.NoError(f, err)
	return namesOf(files)
}

func (f *fixture) stored(folder string) (names []string) {
	entries, _ := os.ReadDir(f.dir + "/" + folder)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func fails(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestManifestsStayFewAndFilesKeepTheirOrder(t *testing.T) {
	f := newFixture(t)
	var want []string
	for i := range 3*mergeCount + 2 {
		want = append(want, fmt.Sprint(1000-i))
		f.commit(table.Append, want[i], "")
	}
	equal(t, "files", f.live(), strings.Join(want, " "))
	list, err := f.load().Handle.(*version).currentList(t.Context())
	expect.NoError(t, err)
	if len(list) > 2*mergeCount { // of two sizes
		t.Errorf("the snapshot has %d manifests", len(list))
	}
	f.commit(table.Compact, "merged", strings.Join(want[1:], " "))
	equal(t, "files", f.live(), "1000 merged")
	equal(t, "total", f.load().Handle.(*version).current().Summary["total-records"], "2")
}

func TestConflictLeavesNothing(t *testing.T) {
	f := newFixture(t)
	stale := f.load()
	f.commit(table.Append, "a", "")
	err := f.Commit(t.Context(), stale, table.Commit{Add: f.files("b"), Writer: "w", Progress: 1})
	equal(t, "conflict", errors.Is(err, table.ErrConflict), true)
	equal(t, "files", f.live(), "a")
	equal(t, "progress", f.load().Progress["w"], 0)
	equal(t, "metadata files", len(f.stored("metadata")), 2)
}

func TestExpiredBaseIsAConflict(t *testing.T) {
	f := newFixture(t)
	f.commit(table.Append, "a", "")
	stale := f.load()
	f.commit(table.Append, "b", "")
	f.expire(0)
	equal(t, "conflict", errors.Is(f.Commit(t.Context(), stale, table.Commit{}), table.ErrConflict), true)
}

func TestCommitsToFormatVersion1AreNoticedAndRefused(t *testing.T) {
	f := newFixture(t)
	f.commit(table.Append, "a", "")
	f.commit(table.Append, "b", "")
	versions := map[int64]bool{}
	for i := range 2 {
		f.edit(func(m *tabletest.Metadata) {
			m.FormatVersion, m.Snapshots[i]["sequence-number"], m.Refs["main"]["snapshot-id"] = 1, 0, m.Snapshots[i]["snapshot-id"]
		})
		versions[f.load().Version] = true
	}
	equal(t, "versions", len(versions), 2)
	_, err := f.Changes(t.Context(), 0, f.load())
	fails(t, err, "format version 1")
}

func TestSequenceNumberTakenByAnotherBranchIsAConflict(t *testing.T) {
	f := newFixture(t)
	stale := f.load()
	f.edit(func(m *tabletest.Metadata) { m.LastSequenceNumber++ })
	equal(t, "conflict", errors.Is(f.Commit(t.Context(), stale, table.Commit{Add: f.files("a")}), table.ErrConflict), true)
}

func TestCommitWhoseReplyIsLostIsMadeOnce(t *testing.T) {
	f := newFixture(t)
	f.onCommit.Store(new(func(_ http.ResponseWriter, r *http.Request, next http.Handler) { tabletest.LoseReply(r, next) }))
	expect.NoError(t, f.Commit(t.Context(), f.load(), table.Commit{Add: f.files("a"), Writer: "w", Progress: 7}))
	equal(t, "files", f.live(), "a")
	equal(t, "progress", f.load().Progress["w"], 7)
}

func TestChanges(t *testing.T) {
	f := newFixture(t)
	changes := func(since int64) (text string) {
		found, err := f.Changes(t.Context(), since, f.load())
		for _, c := range found {
			text += fmt.Sprintf("%d:%s:%s ", c.Version, []string{"append", "compact", "overwrite"}[c.Operation], namesOf(c.Added))
		}
		if err != nil {
			return err.Error()
		}
		return text
	}
	f.commit(table.Append, "a b", "")
	f.commit(table.Compact, "c", "a b")
	f.commit(table.Overwrite, "d", "")
	f.commit(table.Overwrite, "", "c")
	equal(t, "all", changes(table.NoVersion), "1:append:a b 2:compact:c 3:append:d 4:overwrite: ")
	equal(t, "none", changes(4), "")
	f.edit(func(m *tabletest.Metadata) { m.Refs["main"]["snapshot-id"] = m.Snapshots[2]["snapshot-id"] })
	equal(t, "after a rollback", changes(4), "3:overwrite: ")
	f.commit(table.Append, "e", "")
	equal(t, "past a rollback", changes(4), "5:overwrite: 5:append:e ")
	equal(t, "before a rollback", changes(3), "5:append:e ")
	f.commit(table.Append, "f", "")
	f.expire(0)
	equal(t, "after expiry", changes(5), "6:append:f ")
	equal(t, "too far back", changes(3), table.ErrExpired.Error())
}

// expire first makes all commits an hour old.
func (f *fixture) expire(keep time.Duration) {
	f.Helper()
	f.age()
	expect.NoError(f, f.Expire(f.Context(), keep))
}

func (f *fixture) age() {
	f.edit(func(m *tabletest.Metadata) {
		for _, o := range slices.Concat(m.Snapshots, m.SnapshotLog) {
			o["timestamp-ms"] = o.Int("timestamp-ms") - time.Hour.Milliseconds()
		}
	})
}

func TestExpiryKeepsWhatTheTableAsksFor(t *testing.T) {
	property := func(name, value string) func(*tabletest.Metadata) {
		return func(m *tabletest.Metadata) { m.Properties[name] = value }
	}
	ref := func(kind string, snapshot, least int) func(*tabletest.Metadata) {
		return func(m *tabletest.Metadata) {
			m.Refs["r"] = tabletest.Object{"type": kind, "snapshot-id": m.Snapshots[snapshot]["snapshot-id"], "min-snapshots-to-keep": least}
		}
	}
	for name, c := range map[string]struct {
		edit func(*tabletest.Metadata)
		keep time.Duration
		want string
	}{
		"nothing":        {property("x", ""), time.Minute, "d foreign stays"},
		"keep":           {property("x", ""), 2 * time.Hour, "a b c d foreign stays"},
		"default":        {property("x", ""), -1, "a b c d foreign stays"},
		"gc":             {property("gc.enabled", "FALSE"), 0, "a b c d foreign stays"},
		"long retention": {property("history.expire.max-snapshot-age-ms", "7200000"), 0, "a b c d foreign stays"},
		"own retention":  {property("history.expire.max-snapshot-age-ms", "1000"), -1, "d foreign stays"},
		"count":          {property("history.expire.min-snapshots-to-keep", "2"), 0, "c d foreign stays"},
		"tag":            {ref("tag", 1, 0), 0, "b d foreign stays"},
		"branch":         {ref("branch", 1, 2), 0, "a b d foreign stays"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.files("foreign")
			f.commit(table.Append, "a stays", "")
			f.commit(table.Overwrite, "b", "a")
			f.commit(table.Compact, "c", "b")
			f.commit(table.Overwrite, "d", "c")
			f.edit(c.edit)
			f.expire(c.keep)
			equal(t, "data files", strings.Join(f.stored("data"), " "), c.want)
			equal(t, "live files", f.live(), "stays d")
			f.holdsOnlyWhatIsNeeded()
		})
	}
}

func (f *fixture) holdsOnlyWhatIsNeeded() {
	f.Helper()
	v, err := open(Config{URL: f.url}).(*backend).load(f.Context(), allSnapshots)
	expect.NoError(f, err)
	needed, err := v.needed(f.Context(), v.Snapshots)
	expect.NoError(f, err)
	for _, name := range f.stored("metadata") {
		equal(f, name+" is needed", needed[f.dir+"/metadata/"+name], true)
	}
	for path := range needed {
		_, err := os.Stat(path)
		equal(f, path+" is missing", errors.Is(err, fs.ErrNotExist), false)
	}
}

func TestSnapshotIsKeptFromWhenItWasSuperseded(t *testing.T) {
	f := newFixture(t)
	f.commit(table.Append, "a", "")
	f.age()
	f.commit(table.Overwrite, "b", "a")
	expect.NoError(t, f.Expire(t.Context(), time.Minute))
	equal(t, "data files", strings.Join(f.stored("data"), " "), "a b")
}

func TestLaterRunDeletesWhatAFailedOneLeft(t *testing.T) {
	f := newFixture(t)
	f.commit(table.Append, "a", "")
	f.onCommit.Store(new(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusTeapot) }))
	fails(t, f.Commit(t.Context(), f.load(), table.Commit{}), "418")
	f.commit(table.Overwrite, "b", "a")
	f.age()
	f.onCommit.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusTeapot)
	}))
	f.Backend.(*backend).swept.Store(true) // as if it were killed
	fails(t, f.Expire(t.Context(), 0), "418")
	equal(t, "data files", len(f.stored("data")), 2)
	f.Backend = open(Config{URL: f.url})
	f.expire(0)
	equal(t, "data files", strings.Join(f.stored("data"), " "), "b")
	f.holdsOnlyWhatIsNeeded()
}

func TestNoteOfALaterExpiryCostsNoLiveFile(t *testing.T) {
	f := newFixture(t)
	f.commit(table.Append, "a", "")
	slow := open(Config{URL: f.url}).(*backend)
	stale, err := slow.load(t.Context(), allSnapshots)
	expect.NoError(t, err)
	f.commit(table.Append, "b", "")
	f.commit(table.Append, "c", "")
	f.age()
	f.onCommit.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if err := slow.sweep(r.Context(), stale); err != nil {
			t.Error(err)
		}
		next.ServeHTTP(w, r)
	}))
	expect.NoError(t, f.Expire(t.Context(), 0))
	equal(t, "data files", strings.Join(f.stored("data"), " "), "a b c")
	equal(t, "live files", f.live(), "a b c")
	f.holdsOnlyWhatIsNeeded()
}

func TestExpirySparesAFileThatAnotherEngineHasAddedAgain(t *testing.T) {
	f := newFixture(t)
	f.commit(table.Append, "a", "")
	f.commit(table.Overwrite, "b", "a")
	f.commit(table.Append, "a", "")
	f.edit(func(m *tabletest.Metadata) {
		foreign := f.dir + "/metadata/snap-foreign.avro"
		expect.NoError(t, os.Rename(localPath(m.Snapshots[2]["manifest-list"].(string)), foreign))
		m.Snapshots[2]["manifest-list"], m.Properties["history.expire.min-snapshots-to-keep"] = foreign, "2"
	})
	f.expire(0)
	equal(t, "data files", strings.Join(f.stored("data"), " "), "a b")
	f.holdsOnlyWhatIsNeeded()
}

func TestUnreferenced(t *testing.T) {
	f := newFixture(t)
	f.commit(table.Append, "old", "")
	f.commit(table.Overwrite, "0", "old")
	for i := range parallelReads {
		f.commit(table.Append, fmt.Sprint(i+1), "")
	}
	at, paths := f.load(), []string{f.dir + "/data/old", f.dir + "/data/orphan", f.dir + "/data/3"}
	orphans, err := f.Unreferenced(t.Context(), at, paths)
	expect.NoError(t, err)
	expect.Equal(t, orphans, paths[1:2])

	// A table that was renamed leaves its files where they are.
	f.edit(func(m *tabletest.Metadata) { m.UUID, m.Snapshots, m.Refs, m.CurrentSnapshotID = "another", nil, nil, 0 })
	_, err = f.Unreferenced(t.Context(), at, paths)
	equal(t, "replaced", errors.Is(err, table.ErrReplaced), true)
}

func TestFeaturesAreRefusedByName(t *testing.T) {
	column := func(described string) func(*tabletest.Metadata) {
		return func(m *tabletest.Metadata) {
			m.Schemas[0]["fields"] = append(m.Schemas[0]["fields"].([]any), json.RawMessage(`{"id":9,"name":"x",`+described+`}`))
		}
	}
	for want, edit := range map[string]func(*tabletest.Metadata){
		"format version 1": func(m *tabletest.Metadata) { m.FormatVersion = 1 },
		"format version 3": func(m *tabletest.Metadata) { m.FormatVersion = 3 },
		"format version 4": func(m *tabletest.Metadata) { m.FormatVersion = 4 },
		"encrypted":        func(m *tabletest.Metadata) { m.Properties["encryption.key-id"] = "k" },
		"write.data.path":  func(m *tabletest.Metadata) { m.Properties["write.data.path"] = "s3://b/x" },
		"oss://":           func(m *tabletest.Metadata) { m.Location = "oss://b/t" },
		`"zorder"`:         func(m *tabletest.Metadata) { m.Specs[0]["fields"].([]any)[0].(map[string]any)["transform"] = "zorder" },
		"field id 0":       column(`"type":"int","id":0`),
		"uuid":             column(`"type":"uuid"`),
		`"variant"`:        column(`"type":"variant"`),
		"default value":    column(`"type":"int","initial-default":1`),
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			f.edit(edit)
			s, err := f.Load(t.Context())
			if err == nil {
				err = s.Unwritable
			}
			fails(t, err, want)
		})
	}
}

func TestParseName(t *testing.T) {
	for url, want := range map[string]string{
		"iceberg://db/t": "iceberg://db/t", "iceberg://db.t/": "iceberg://db/t", "iceberg://a/b/t": "iceberg://a.b/t", "a.b/t.x": "iceberg://a.b/t.x",
		"iceberg://t": "", "iceberg://db/..": "", "iceberg://../t": "", "iceberg://u:secret@host/db/t": "", "iceberg://db/t?x=1": "",
	} {
		if name, err := ParseName(url); want == "" {
			fails(t, err, "iceberg://NAMESPACE/TABLE")
		} else {
			equal(t, url, name.String(), want)
		}
	}
}
