package files

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/frame"
)

func TestLedgerIsCompact(t *testing.T) {
	const count, limit = 100_000, 200
	dir := t.TempDir()
	store, err := checkpoint.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	sample := func(i int) entry {
		return entry{
			key: fmt.Sprintf("/srv/data/inbox/day=2024-05-07/orders-%07d.csv", i), stamp: uint64(i)<<32 | 1, id: uint64(i+1) * 0x9e3779b97f4a7c15,
			size: 1 << 20, status: done, Position: frame.Position{Offset: 1 << 20, Lines: 9001, Records: 9000},
			print: frame.Print{Size: 1 << 20, All: 1, Lead: 2, Head: 3, Tail: 4, Marks: [2]uint32{5, 6}}, dialect: "id,time,customer,status",
			epoch: 3, order: int64(i), committed: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(),
		}
	}
	load := func() *ledger {
		l, err := loadLedger(t.Context(), store, table)
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	filled := load()
	for i := range count {
		filled.put(sample(i))
	}
	if err := filled.saveTo(t.Context(), store, table); err != nil {
		t.Fatal(err)
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	l := load()
	inMemory := (heap() - before) / count
	saved, err := os.Stat(filepath.Join(dir, "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%d bytes a file in memory, %d on disk", inMemory, saved.Size()/count)
	if inMemory > limit || saved.Size()/count > limit {
		t.Error("that is too much")
	}
	if got, _ := l.get(sample(77).key); got != sample(77) || len(l.withID(got.id)) != 1 {
		t.Errorf("got %+v", got)
	}
	l.put(sample(77))
	if len(l.unsaved) != 1 {
		t.Errorf("one change saves %d keys", len(l.unsaved))
	}
}

func TestOriginal(t *testing.T) {
	for name, want := range map[string]string{
		"app.log": "app.log", "app.log.1": "app.log", "app.log.12.gz": "app.log", "app.1.log": "app.log", "syslog.2.zst": "syslog",
		"app.log-20240507": "app.log", "app.log.2024-05-07.gz": "app.log", "app-2024-05-07T10-00-00.000.log": "app.log",
		"0.log.20240507-101500": "0.log", "app.log-1715076000": "app.log", "part-00001.csv": "part-00001.csv", "a.csv.gz": "a.csv",
	} {
		if got := original("/var/" + name); got != "/var/"+want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
