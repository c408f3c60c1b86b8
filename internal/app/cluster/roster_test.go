package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// A fixture is a roster with its store and its input.
type fixture struct {
	*roster
	t          *testing.T
	store      checkpoint.Store
	state, dir string
	// laneSize, unless 0, replaces the roster's laneMembers.
	laneSize int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, state: t.TempDir(), dir: filepath.ToSlash(t.TempDir())}
	t.Cleanup(func() { _ = f.store.Close() })
	f.changeLeader()
	return f
}

// show adds a file that exists only for the roster.
func (d *fixture) show(path string, id, version uint64, size int64) {
	d.add([]filesource.Change{{AssignedFile: filesource.AssignedFile{Path: path, Version: version, Size: size}, ID: id}})
}

func (d *fixture) saveNewItems() []*item {
	items, err := d.advance(d.t.Context(), 0)
	expect.NoError(d.t, err)
	return items
}

func (d *fixture) list() {
	ctx := d.t.Context()
	expect.NoError(d.t, d.assigner.Run(ctx, func(found filesource.Findings) { expect.NoError(d.t, d.take(ctx, found)) }))
}

// drain finishes items until there are none, and returns the lanes of their files.
func (d *fixture) drain() map[string]int {
	lanes := map[string]int{}
	for d.saveNewItems(); len(d.items) > 0; d.saveNewItems() {
		items, _ := d.outstanding()
		for _, it := range items {
			for _, f := range it.Files {
				lanes[f.Path] = it.Lane
			}
			d.finish(report{Lane: it.Lane, Number: it.Number})
		}
	}
	return lanes
}

func (d *fixture) changeLeader() {
	if d.store != nil {
		expect.NoError(d.t, d.store.Close())
	}
	store, err := checkpoint.Open(d.state)
	expect.NoError(d.t, err)
	d.store = store
	// With so short a Poll, every Run makes a complete listing.
	d.roster = newRoster(0, filesource.NewAssigner(filesource.Input{Paths: []string{d.dir}, Poll: time.Nanosecond}, zap.NewNop()), d.store)
	d.laneMembers = cmp.Or(d.laneSize, d.laneMembers)
	expect.NoError(d.t, d.load(d.t.Context()))
}

const large = 64 << 20

func TestLargeFilesSpreadAndSmallOnesGather(t *testing.T) {
	for name, c := range map[string]struct {
		pattern      string
		count, items int
		size         int64
	}{
		"numbered": {"/in/part-%05d.csv", 8, 8, large},
		"dated":    {"/in/orders-2024-05-1%d.csv.gz", 8, 8, large},
		"small":    {"/in/%d.csv", 1500, 2, 100},
		"too many": {"/in/%d.csv", 2 * maxItems, maxItems, 1 << 30},
	} {
		d := newFixture(t)
		for i := range c.count {
			d.show(fmt.Sprintf(c.pattern, i), uint64(i+1), 1, c.size)
		}
		if items := d.saveNewItems(); len(items) != c.items {
			t.Errorf("%s: %d items, want %d", name, len(items), c.items)
		}
		if lanes := d.drain(); len(lanes) != c.count || d.waiting != (Backlog{}) || d.weight != 0 {
			t.Errorf("%s: %d files were assigned, and %v wait", name, len(lanes), d.waiting)
		}
	}
}

func TestRelativesFollowALogThroughAChangeOfLeader(t *testing.T) {
	d := newFixture(t)
	d.show("/in/a.log", 1, 1, large)
	d.show("/in/app.log", 2, 1, large)
	lane := d.drain()["/in/app.log"]
	d.show("/in/app.log", 3, 2, large)
	d.drain()
	d.changeLeader()
	d.show("/in/renamed", 2, 1, large)
	for i, name := range []string{"app.log.1", "app.log.2.gz", "app.log-20240507", "app-2024-05-07.log"} {
		d.show("/in/"+name, uint64(10+i), 1, large)
	}
	lanes := d.drain()
	for path, got := range lanes {
		if got != lane || len(lanes) != 5 {
			t.Errorf("%s, of %d, is in lane %d, and its log in %d", path, len(lanes), got, lane)
		}
	}
}

func TestEveryVersionIsAssignedInOneLaneWhateverHappens(t *testing.T) {
	for _, laneSize := range []int{2, 2000} { // small lanes are often shelved
		d := newFixture(t)
		d.laneSize = laneSize
		d.changeLeader()
		d.changeAtRandom()
	}
}

func (d *fixture) changeAtRandom() {
	t, random := d.t, rand.New(rand.NewPCG(1, 2))
	sizes, committed, lanes := map[string]int64{}, map[string]int64{}, map[string]int{}
	work := func(leave bool) {
		items, _ := d.outstanding()
		for _, it := range items[:min(len(items), 2)] {
			done := report{it.Lane, it.Number, map[string]time.Duration{}}
			for _, f := range it.Files {
				if lane := lanes[f.Path]; lane != 0 && lane != it.Lane {
					t.Fatalf("%s went from lane %d to %d", f.Path, lane, it.Lane)
				}
				lanes[f.Path] = it.Lane
				if leave && random.IntN(3) == 0 {
					done.Again[f.Path] = 0
					continue
				}
				committed[f.Path] = f.Size
				if f.Version == 0 {
					delete(lanes, f.Path)
				}
			}
			d.finish(done)
		}
		d.saveNewItems()
	}
	for step := range int64(600) {
		switch path := fmt.Sprint(d.dir, "/f", random.IntN(20)); random.IntN(8) {
		case 0, 1, 2:
			// Each version has a size of its own.
			sizes[path] = 6<<20 + step
			expect.NoError(t, errors.Join(os.WriteFile(d.dir+"/.new", nil, 0o666), os.Truncate(d.dir+"/.new", sizes[path]), os.Rename(d.dir+"/.new", path)))
		case 3:
			delete(sizes, path)
			expect.NoError(t, os.RemoveAll(path))
		case 4, 5:
			d.list()
		case 6:
			work(true)
		default:
			d.changeLeader()
		}
	}
	for range 40 {
		d.list()
		work(false)
	}
	for path := range committed {
		if committed[path] != sizes[path] {
			t.Errorf("%s has %d bytes, and %d was committed", path, sizes[path], committed[path])
		}
	}
	d.changeLeader()
	for path := range sizes {
		if d.assigner.ShelfOf(path) != 0 {
			delete(sizes, path)
		}
	}
	if len(d.files) != len(sizes) || len(d.items) > 0 {
		t.Errorf("the roster has %d files of %d, and %d items", len(d.files), len(sizes), len(d.items))
	}
}

func TestFullLanesLeaveMemoryAndComeBackWhenNeeded(t *testing.T) {
	d := newFixture(t)
	d.laneSize = 5
	d.changeLeader()
	path := func(i int) string { return fmt.Sprintf("%s/log-%02d.csv", d.dir, i) }
	for i := range 50 {
		expect.NoError(t, os.WriteFile(path(i), []byte("a"), 0o666))
	}
	expectShelved := func(when string, hot int) {
		t.Helper()
		for range 3 {
			d.list()
			if again := d.drain(); len(again) > 0 {
				t.Fatalf("%s, %v are assigned again", when, again)
			}
		}
		saved := 0
		expect.NoError(t, d.store.Scan(t.Context(), filesTable, func(string, []byte) error { saved++; return nil }))
		if len(d.files) != hot || saved != hot {
			t.Fatalf("%s, %d files are in memory and %d in the table, want %d", when, len(d.files), saved, hot)
		}
	}
	d.list()
	lanes := d.drain()
	expectShelved("at first", 0)
	d.changeLeader()
	expectShelved("under a new leader", 0)

	expect.NoError(t, errors.Join(os.WriteFile(path(3), []byte("ab"), 0o666), os.WriteFile(path(13)+".1", nil, 0o666)))
	expect.NoError(t, os.Link(path(23), d.dir+"/renamed"))
	d.list()
	now := d.drain()
	for changed, relative := range map[string]string{path(3): path(3), path(13) + ".1": path(13), d.dir + "/renamed": path(23)} {
		if now[changed] != lanes[relative] {
			t.Errorf("%s is in lane %d, and %s in %d", changed, now[changed], relative, lanes[relative])
		}
	}
	expectShelved("after changes", 0)

	expect.NoError(t, os.Remove(path(33)))
	for range 3 { // one finds the shelf, and the second after that the file
		d.list()
	}
	if gone := d.drain(); len(gone) != 1 || gone[path(33)] != lanes[path(33)] {
		t.Errorf("after a removal, %v are assigned", gone)
	}
	expectShelved("after a removal", 4)
}
