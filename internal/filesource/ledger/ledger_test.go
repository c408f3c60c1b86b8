package ledger

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestLedgerIsCompact(t *testing.T) {
	const table = "files"
	const count, limit = 100_000, 200
	dir := t.TempDir()
	store, err := checkpoint.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	sample := func(i int) Entry {
		return Entry{
			Key: fmt.Sprintf("/srv/data/inbox/day=2024-05-07/orders-%07d.csv", i), Version: uint64(i)<<32 | 1, ID: uint64(i+1) * 0x9e3779b97f4a7c15,
			Size: 1 << 20, Status: Done, Position: frame.Position{Offset: 1 << 20, Lines: 9001, Records: 9000},
			Fingerprint: frame.Fingerprint{Size: 1 << 20, All: 1, Lead: 2, Head: 3, Tail: 4, Marks: [2]uint32{5, 6}}, Dialect: "id,time,customer,status",
			Epoch: 3, Order: int64(i), Committed: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(),
		}
	}
	load := func() *Ledger {
		l, err := Load(t.Context(), store, table)
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	filled := load()
	for i := range count {
		filled.Put(sample(i))
	}
	if err := filled.SaveTo(t.Context(), store, table); err != nil {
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
	if got, _ := l.Get(sample(77).Key); got != sample(77) || len(l.WithID(got.ID)) != 1 {
		t.Errorf("got %+v", got)
	}
	l.Put(sample(77))
	if len(l.unsaved) != 1 {
		t.Errorf("one change saves %d keys", len(l.unsaved))
	}
}

func TestOnlyFinishedFilesThatHaveGoneAreDormant(t *testing.T) {
	store, err := checkpoint.Open(t.TempDir())
	expect.NoError(t, err)
	defer store.Close()
	l, err := Load(t.Context(), store, "files")
	expect.NoError(t, err)
	l.Put(Entry{Key: "/back", Status: Done, Gone: 1})
	l.Put(Entry{Key: "/gone", Status: Done, Gone: 1})
	l.Put(Entry{Key: "/just gone", Status: Done, Gone: 2})
	l.Put(Entry{Key: "/unfinished", Status: Partial, Gone: 1})
	l.Put(Entry{Key: "/unseen", Status: Done})
	l.NewListing()
	l.MarkDormant(time.UnixMilli(2))
	l.Put(Entry{Key: "/back", Status: Done})
	if got := l.Collect("", func(s Summary) bool { return s.Dormant }, nil); len(got) != 1 || got[0].Key != "/gone" {
		t.Errorf("dormant: %+v", got)
	}
}
